//! Stand-ins for what only a cluster or an AWS account could say. Each one that is used gets a note.

mod network;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetType;
use albatross_build::Snapshot;
use albatross_build::ingress::{CLASS_ANNOTATION, CONTROLLER};
use albatross_model::facts::{Answer, IssuedCertificate, Query, SecretData};
use albatross_model::{Hidden, ObjectName, Settings, StackId, names};
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass, IngressClassSpec};
use kube::ResourceExt;

pub use self::network::Wishes;
use super::offline::Stack;
use crate::manifests::{Diagnostic, Gravity, Manifests};

const UID: &str = "00000000-0000-0000-0000-000000000000";
const FIRST_NODE_PORT: i32 = 30000;
const ALB_ANNOTATION_PREFIX: &str = "alb.ingress.kubernetes.io/";
/// The IngressClass that the chart installs.
const CHART_CLASS: &str = "alb";

pub struct Placeholders<'a> {
    settings: &'a Settings,
    region: String,
    /// The fields of the cloud file that were stood in for.
    cloud_fields: BTreeSet<&'static str>,
    backend_group: bool,
    secrets: BTreeSet<ObjectName>,
    without_uid: BTreeSet<ObjectName>,
    without_node_ports: BTreeSet<ObjectName>,
}

impl<'a> Placeholders<'a> {
    pub fn new(settings: &'a Settings, region: Option<&str>) -> Self {
        Self {
            settings,
            region: region.unwrap_or("us-east-1").to_owned(),
            cloud_fields: BTreeSet::new(),
            backend_group: false,
            secrets: BTreeSet::new(),
            without_uid: BTreeSet::new(),
            without_node_ports: BTreeSet::new(),
        }
    }

    /// The objects as they would be once stored: Services with UIDs and node ports, in namespaces that exist.
    pub fn complete(&mut self, manifests: &Manifests) -> Snapshot {
        let mut services = manifests.services.clone();
        for (name, service) in &mut services {
            let Service { metadata, spec, .. } = Arc::make_mut(service);
            if metadata.uid.as_deref().is_none_or(str::is_empty) {
                metadata.uid = Some(UID.to_owned());
                self.without_uid.insert(name.clone());
            }
            if spec.as_mut().is_some_and(allocate_node_ports) {
                self.without_node_ports.insert(name.clone());
            }
        }
        let bare = manifests.ingresses.keys().map(|ingress| {
            let name = &ingress.namespace;
            (name.clone(), BTreeMap::from([("kubernetes.io/metadata.name".to_owned(), name.clone())]))
        });
        let given =
            manifests.namespaces.iter().map(|(name, namespace)| (name.clone(), namespace.labels().clone()));
        Snapshot {
            ingress_classes: manifests.classes.clone(),
            class_params: manifests.class_params.clone(),
            namespace_labels: bare.chain(given).collect(),
            services,
        }
    }

    /// An application's manifests rarely hold the IngressClass that they name. If the Ingress is plainly
    /// meant for us, one without params is added.
    pub fn assume_class(&self, ingress: &Ingress, objects: &mut Snapshot) -> Option<Diagnostic> {
        let name = missing_class(ingress, objects).filter(|name| self.looks_ours(ingress, name))?;
        let spec = IngressClassSpec { controller: Some(CONTROLLER.to_owned()), parameters: None };
        let mut class = IngressClass { spec: Some(spec), ..IngressClass::default() };
        class.metadata.name = Some(name.to_owned());
        objects.ingress_classes.insert(name.to_owned(), Arc::new(class));
        let message =
            format!("IngressClass {name} is not in the input: taken to be this controller's, with no params");
        Some(
            Diagnostic::new(Gravity::Note, message)
                .fix("pass it, and its IngressClassParams if it has any, with -f"),
        )
    }

    /// Whether the Ingress names a class that is not in the input and is, by all signs, another controller's.
    pub fn is_of_foreign_class(&self, ingress: &Ingress, objects: &Snapshot) -> bool {
        missing_class(ingress, objects).is_some_and(|name| !self.looks_ours(ingress, name))
    }

    fn looks_ours(&self, ingress: &Ingress, class: &str) -> bool {
        [CHART_CLASS, &self.settings.ingress_class].contains(&class)
            || ingress.annotations().keys().any(|key| key.starts_with(ALB_ANNOTATION_PREFIX))
    }

    pub fn vpc_id(&mut self) -> String {
        self.cloud_fields.insert("vpcID");
        "vpc-placeholder".to_owned()
    }

    /// An answer under which the object that asks can be built.
    pub fn answer(&mut self, query: &Query, wishes: &Wishes) -> Answer {
        let arn = |service: &str, resource: String| {
            format!("arn:aws:{service}:{}:000000000000:{resource}", self.region)
        };
        let one = |id: String| Answer::Ids(vec![id]);
        let (field, answer) = match query {
            Query::Subnets => ("subnets", Answer::Subnets(wishes.subnets().into())),
            Query::PublicSubnets => ("subnets", Answer::Ids(Vec::new())),
            Query::VpcCidrs => ("vpcCIDRs", Answer::Cidrs(network::vpc_cidrs())),
            Query::SecurityGroupWithId(id) => ("securityGroups", one(id.clone())),
            Query::SecurityGroupsNamed(name) => {
                ("securityGroups", one(format!("sg-placeholder-{}", names::hash(&[name]))))
            }
            Query::Certificates => {
                let arn = arn("acm", "certificate/placeholder".to_owned());
                (
                    "certificates",
                    Answer::Certificates([IssuedCertificate { arn, names: wishes.hosts.clone() }].into()),
                )
            }
            Query::TrustStoreNamed(name) => {
                ("trustStores", one(arn("elasticloadbalancing", format!("truststore/{name}/placeholder"))))
            }
            Query::TargetGroupNamed(name) => {
                ("targetGroups", one(arn("elasticloadbalancing", format!("targetgroup/{name}/placeholder"))))
            }
            Query::WebAclNamed(name) => {
                ("webACLs", one(arn("wafv2", format!("regional/webacl/{name}/placeholder"))))
            }
            Query::BackendSecurityGroup => {
                self.backend_group = true;
                return one("sg-placeholder-backend".to_owned());
            }
            Query::Secret(name) => {
                self.secrets.insert(name.clone());
                return Answer::Secret(Some(SecretData {
                    version: String::new(),
                    labels: self.settings.required_secrets_label.clone().into_iter().collect(),
                    data: ["clientID", "clientSecret"]
                        .map(|key| (key.to_owned(), Hidden::new("placeholder")))
                        .into(),
                }));
            }
        };
        self.cloud_fields.insert(field);
        answer
    }

    /// One note for each kind of placeholder that these stacks hold.
    pub fn notes(&self, stacks: &[Stack]) -> Vec<Diagnostic> {
        let (mut uids, mut node_ports) = (BTreeSet::new(), BTreeSet::new());
        for model in stacks.iter().map(|stack| &stack.model) {
            if let StackId::Service(name) = &model.id {
                uids.extend(self.without_uid.get(name));
            }
            for binding in model.bindings.values() {
                let service = ObjectName::new(&binding.metadata.namespace, &binding.spec.service_ref.name);
                uids.extend(self.without_uid.get(&service));
                if binding.spec.target_type == TargetType::Instance {
                    node_ports.extend(self.without_node_ports.get(&service));
                }
            }
        }
        let fields = Vec::from_iter(self.cloud_fields.iter().copied()).join(", ");
        let notes = [
            (!fields.is_empty()).then(|| format!("placeholders stand in for facts that --cloud would give: {fields}")),
            (self.backend_group).then(|| {
                "a placeholder stands in for the backend security group; --backend-security-group names it".to_owned()
            }),
            listing(self.secrets.iter()).map(|names| format!("placeholders stand in for Secrets not in the input: {names}")),
            listing(uids.into_iter())
                .map(|names| format!("a placeholder UID, which generated names depend on, stands in for Services: {names}")),
            listing(node_ports.into_iter()).map(|names| format!("placeholder node ports stand in for Services: {names}")),
            (self.settings.cluster_name.is_empty())
                .then(|| "without --cluster-name, generated names differ from a cluster's".to_owned()),
        ];
        let notes = notes.into_iter().flatten().filter(|_| !stacks.is_empty());
        notes.map(|message| Diagnostic::new(Gravity::Note, message)).collect()
    }
}

/// The first few names, and how many more there are.
fn listing<'a>(names: impl ExactSizeIterator<Item = &'a ObjectName>) -> Option<String> {
    const SHOWN: usize = 5;
    let more = names.len().saturating_sub(SHOWN);
    let mut shown: Vec<_> = names.take(SHOWN).map(ToString::to_string).collect();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    (!shown.is_empty()).then(|| shown.join(", "))
}

fn missing_class<'a>(ingress: &'a Ingress, objects: &Snapshot) -> Option<&'a str> {
    let name = ingress.spec.as_ref()?.ingress_class_name.as_deref()?;
    (!ingress.annotations().contains_key(CLASS_ANNOTATION) && !objects.ingress_classes.contains_key(name))
        .then_some(name)
}

/// Gives the Service the node ports that the API server would, and says whether it lacked any. Entries
/// of one number share a node port.
pub fn allocate_node_ports(spec: &mut ServiceSpec) -> bool {
    let is_load_balancer = spec.type_.as_deref() == Some("LoadBalancer");
    let allocates = spec.type_.as_deref() == Some("NodePort")
        || (is_load_balancer && spec.allocate_load_balancer_node_ports != Some(false));
    let is_set = |port: &Option<i32>| port.is_some_and(|number| number != 0);
    let ports = spec.ports.get_or_insert_default();
    let mut by_number: BTreeMap<_, _> =
        ports.iter().filter(|port| is_set(&port.node_port)).map(|port| (port.port, port.node_port)).collect();
    let taken: BTreeSet<_> =
        ports.iter().map(|port| port.node_port).chain([spec.health_check_node_port]).collect();
    let mut free = (FIRST_NODE_PORT..).map(Some).filter(|number| !taken.contains(number));

    let mut lacked = false;
    for port in ports.iter_mut().filter(|port| allocates && !is_set(&port.node_port)) {
        port.node_port = *by_number.entry(port.port).or_insert_with(|| free.next().flatten());
        lacked = true;
    }
    if is_load_balancer
        && spec.external_traffic_policy.as_deref() == Some("Local")
        && !is_set(&spec.health_check_node_port)
    {
        spec.health_check_node_port = free.next().flatten();
        lacked = true;
    }
    lacked
}
