//! Stacks: the unit that is built, deployed and deleted as one.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::LoadBalancerType::{self, Application, Network};
use crate::tags::{self, Tags};

/// The namespace and name of a Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct ObjectName {
    pub namespace: String,
    pub name: String,
}

impl ObjectName {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The name of an object; an absent part is empty.
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default())
    }
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Who owns a stack. It displays as upstream's stack ID.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum StackId {
    /// The Ingresses that name this group.
    Group(String),
    /// A further ALB of a group, numbered from 2. Its finalizer, tags and labels are unknown to upstream, which
    /// would otherwise delete it for having no member.
    Overflow(String, u16),
    /// An Ingress that names no group.
    Ingress(ObjectName),
    Service(ObjectName),
    /// The Ingresses of this IngressClass, whose rules go on listeners that someone else owns. Its
    /// finalizer, tags and labels are unknown to upstream, which therefore leaves it alone.
    Existing(String),
    /// A Gateway with its routes. Tags and finalizers differ by the type of its load balancer.
    Gateway(LoadBalancerType, ObjectName),
}

const INGRESS_PREFIX: &str = "ingress.k8s.aws";
const SERVICE_PREFIX: &str = "service.k8s.aws";
const EXISTING_PREFIX: &str = "listener.albatross";
const OVERFLOW_PREFIX: &str = "overflow.albatross";
/// Keeps a class apart from a group of the same name.
const EXISTING_ID_PREFIX: &str = "class:";
const GROUP_FINALIZER_PREFIX: &str = "group.ingress.k8s.aws/";
const INGRESS_FINALIZER: &str = "ingress.k8s.aws/resources";
const SERVICE_FINALIZER: &str = "service.k8s.aws/resources";

/// The tag prefix and the finalizer of a Gateway's stack.
const fn gateway_marks(kind: LoadBalancerType) -> (&'static str, &'static str) {
    match kind {
        Application => ("gateway.k8s.aws.alb", "gateway.k8s.aws/alb"),
        Network => ("gateway.k8s.aws.nlb", "gateway.k8s.aws/nlb"),
    }
}

impl StackId {
    /// The ALB of a group that has this number. The first is 1.
    pub fn of_group(name: &str, number: u16) -> Self {
        if number > 1 { Self::Overflow(name.to_owned(), number) } else { Self::Group(name.to_owned()) }
    }

    /// The name of its group, and its number there.
    pub fn group(&self) -> Option<(&str, u16)> {
        match self {
            Self::Group(name) => Some((name, 1)),
            Self::Overflow(name, number) => Some((name, *number)),
            Self::Ingress(_) | Self::Service(_) | Self::Existing(_) | Self::Gateway(..) => None,
        }
    }

    /// Its number, if it is an ALB of this group.
    pub fn number_in(&self, group: &str) -> Option<u16> {
        self.group().filter(|(name, _)| *name == group).map(|(_, number)| number)
    }

    pub fn is_in_group_of(&self, other: &Self) -> bool {
        other.group().is_some_and(|(name, _)| self.number_in(name).is_some())
    }

    /// Only the one spelling of a number counts, so that no two finalizers stand for the same stack.
    fn overflow(name: &str, number: &str) -> Option<Self> {
        let parsed =
            number.parse().ok().filter(|parsed: &u16| *parsed > 1 && parsed.to_string() == number)?;
        Some(Self::Overflow(name.to_owned(), parsed))
    }

    fn prefix(&self) -> &'static str {
        match self {
            Self::Group(_) | Self::Ingress(_) => INGRESS_PREFIX,
            Self::Overflow(..) => OVERFLOW_PREFIX,
            Self::Service(_) => SERVICE_PREFIX,
            Self::Existing(_) => EXISTING_PREFIX,
            Self::Gateway(kind, _) => gateway_marks(*kind).0,
        }
    }

    /// The one object that owns the stack. Unset if objects of any namespace may share it.
    pub fn sole_owner(&self) -> Option<&ObjectName> {
        match self {
            Self::Ingress(owner) | Self::Service(owner) | Self::Gateway(_, owner) => Some(owner),
            Self::Group(_) | Self::Overflow(..) | Self::Existing(_) => None,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.sole_owner().is_none()
    }

    /// Whether its load balancer is its own, and so goes with its last owner.
    pub fn owns_load_balancer(&self) -> bool {
        match self {
            Self::Group(_) | Self::Overflow(..) | Self::Ingress(_) | Self::Service(_) | Self::Gateway(..) => {
                true
            }
            Self::Existing(_) => false,
        }
    }

    /// Whether objects can be its members through its owner, as routes are through a Gateway.
    pub fn has_dependents(&self) -> bool {
        matches!(self, Self::Gateway(..))
    }

    /// Whether certificates can be imported or issued for it.
    pub fn takes_managed_certificates(&self) -> bool {
        match self {
            Self::Group(_) | Self::Overflow(..) | Self::Ingress(_) | Self::Gateway(..) => true,
            Self::Service(_) | Self::Existing(_) => false,
        }
    }

    /// Whether users can choose the names of its target groups.
    pub fn takes_chosen_names(&self) -> bool {
        matches!(self, Self::Gateway(..))
    }

    /// The stacks whose finalizers an object holds.
    pub fn held_by(object: &ObjectMeta) -> impl Iterator<Item = Self> {
        let name = ObjectName::of(object);
        object.finalizers.iter().flatten().filter_map(move |finalizer| Self::from_finalizer(finalizer, &name))
    }

    /// The finalizer that this stack's owners hold.
    pub fn finalizer(&self) -> String {
        match self {
            Self::Group(name) => format!("{GROUP_FINALIZER_PREFIX}{name}"),
            Self::Overflow(name, number) => format!("{number}.{OVERFLOW_PREFIX}/{name}"),
            Self::Ingress(_) => INGRESS_FINALIZER.to_owned(),
            Self::Service(_) => SERVICE_FINALIZER.to_owned(),
            Self::Existing(class) => format!("{EXISTING_PREFIX}/{class}"),
            Self::Gateway(kind, _) => gateway_marks(*kind).1.to_owned(),
        }
    }

    /// The stack that a finalizer on `object` stands for, if it is one of ours.
    fn from_finalizer(finalizer: &str, object: &ObjectName) -> Option<Self> {
        if let Some((EXISTING_PREFIX, class)) = finalizer.split_once('/') {
            return Some(Self::Existing(class.to_owned()));
        }
        if let Some((domain, name)) = finalizer.split_once('/')
            && let Some((number, OVERFLOW_PREFIX)) = domain.split_once('.')
        {
            return Self::overflow(name, number);
        }
        match finalizer {
            _ if finalizer == gateway_marks(Application).1 => {
                Some(Self::Gateway(Application, object.clone()))
            }
            _ if finalizer == gateway_marks(Network).1 => Some(Self::Gateway(Network, object.clone())),
            INGRESS_FINALIZER => Some(Self::Ingress(object.clone())),
            SERVICE_FINALIZER => Some(Self::Service(object.clone())),
            _ => finalizer.strip_prefix(GROUP_FINALIZER_PREFIX).map(|name| Self::Group(name.to_owned())),
        }
    }

    /// The tags by which a resource of this stack is found again.
    pub fn tracking_tags(&self, cluster: &str, resource_id: &str) -> Tags {
        Tags::from([
            (tags::CLUSTER.to_owned(), cluster.to_owned()),
            (format!("{}/stack", self.prefix()), self.to_string()),
            (self.resource_tag_key(), resource_id.to_owned()),
        ])
    }

    /// The key of the tag that holds a resource's ID within this stack.
    pub fn resource_tag_key(&self) -> String {
        format!("{}/resource", self.prefix())
    }

    /// The stack of `cluster` that a resource with these tags belongs to.
    pub fn from_tags(tags: &Tags, cluster: &str) -> Option<Self> {
        if !tags::is_of_cluster(tags, cluster) {
            return None;
        }
        let stack = |prefix: &str| tags.get(&format!("{prefix}/stack"));
        if let Some(id) = stack(EXISTING_PREFIX) {
            return Some(Self::Existing(id.strip_prefix(EXISTING_ID_PREFIX)?.to_owned()));
        }
        if let Some(id) = stack(OVERFLOW_PREFIX) {
            return id.split_once('@').and_then(|(name, number)| Self::overflow(name, number));
        }
        if let Some(id) = stack(INGRESS_PREFIX) {
            return Some(match id.split_once('/') {
                Some((namespace, name)) => Self::Ingress(ObjectName::new(namespace, name)),
                None => Self::Group(id.clone()),
            });
        }
        Self::of_service_or_gateway(|prefix| {
            let (namespace, name) = stack(prefix)?.split_once('/')?;
            Some(ObjectName::new(namespace, name))
        })
    }

    /// `object` finds the name that is written under a tag or label prefix.
    fn of_service_or_gateway(object: impl Fn(&str) -> Option<ObjectName>) -> Option<Self> {
        let gateway = |kind| Some(Self::Gateway(kind, object(gateway_marks(kind).0)?));
        object(SERVICE_PREFIX)
            .map(Self::Service)
            .or_else(|| gateway(Application))
            .or_else(|| gateway(Network))
    }

    /// The labels of this stack's TargetGroupBindings.
    pub fn binding_labels(&self) -> BTreeMap<String, String> {
        let label = |key: &str, value: &str| (format!("{}/{key}", self.prefix()), value.to_owned());
        match self {
            Self::Group(name) | Self::Existing(name) => [label("stack", name)].into(),
            Self::Overflow(name, number) => {
                [label("group", name), label("number", &number.to_string())].into()
            }
            Self::Ingress(object) | Self::Service(object) | Self::Gateway(_, object) => {
                [label("stack-namespace", &object.namespace), label("stack-name", &object.name)].into()
            }
        }
    }

    /// Whether the key of a label or an annotation means something to this controller or to upstream.
    pub fn is_reserved_key(key: &str) -> bool {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        domain.contains(".k8s.aws") || domain.ends_with("albatross")
    }

    /// The stack that a TargetGroupBinding with these labels belongs to.
    pub fn from_binding_labels(labels: &BTreeMap<String, String>) -> Option<Self> {
        let label = |prefix: &str, key: &str| labels.get(&format!("{prefix}/{key}"));
        let object = |prefix: &str| {
            Some(ObjectName::new(label(prefix, "stack-namespace")?, label(prefix, "stack-name")?))
        };
        (label(INGRESS_PREFIX, "stack").cloned().map(Self::Group))
            .or_else(|| object(INGRESS_PREFIX).map(Self::Ingress))
            .or_else(|| Self::of_service_or_gateway(object))
            .or_else(|| label(EXISTING_PREFIX, "stack").cloned().map(Self::Existing))
            .or_else(|| Self::overflow(label(OVERFLOW_PREFIX, "group")?, label(OVERFLOW_PREFIX, "number")?))
    }
}

impl fmt::Display for StackId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(name) => f.write_str(name),
            Self::Overflow(name, number) => write!(f, "{name}@{number}"),
            Self::Existing(class) => write!(f, "{EXISTING_ID_PREFIX}{class}"),
            Self::Ingress(object) | Self::Service(object) | Self::Gateway(_, object) => object.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_recovered_from_its_tags_its_labels_and_its_finalizer() {
        let object = ObjectName::new("shop", "web");
        for stack in [
            StackId::Group("edge".into()),
            StackId::Overflow("edge.eu".into(), 12),
            StackId::Existing("edge".into()),
            StackId::Ingress(object.clone()),
            StackId::Service(object.clone()),
            StackId::Gateway(Application, object.clone()),
            StackId::Gateway(Network, object.clone()),
        ] {
            let tags = stack.tracking_tags("prod", "LoadBalancer");
            assert_eq!(StackId::from_tags(&tags, "prod").as_ref(), Some(&stack));
            assert_eq!(StackId::from_tags(&tags, "staging"), None);
            assert_eq!(StackId::from_binding_labels(&stack.binding_labels()).as_ref(), Some(&stack));
            assert_eq!(StackId::from_finalizer(&stack.finalizer(), &object).as_ref(), Some(&stack));
        }
    }

    #[test]
    fn a_further_alb_has_one_finalizer() {
        assert_eq!(StackId::of_group("edge", 2).finalizer(), "2.overflow.albatross/edge");
        for number in ["0", "1", "02", "+2", "65536", ""] {
            let finalizer = format!("{number}.overflow.albatross/edge");
            assert_eq!(StackId::from_finalizer(&finalizer, &ObjectName::new("a", "b")), None, "{number}");
        }
    }

    #[test]
    fn the_first_controllers_cluster_tag_also_marks_a_resource_as_ours() {
        let tags = Tags::from([
            ("ingress.k8s.aws/cluster".into(), "prod".into()),
            ("ingress.k8s.aws/stack".into(), "shop/web".into()),
        ]);
        assert_eq!(StackId::from_tags(&tags, "prod"), Some(StackId::Ingress(ObjectName::new("shop", "web"))));
    }
}
