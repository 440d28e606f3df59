//! One Kubernetes object in a document: its kind, its fields, and what the API server would say of them.

use std::sync::Arc;

use albatross_api::gateway::GatewayKind;
use albatross_model::ObjectName;
use albatross_translate::{ObjectKind, ObjectRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;
use serde_path_to_error::Segment;

use super::node::{Node, Step, Value};
use super::{Diagnostic, Gravity, Place, Source};

/// The kinds that models are built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Ingress,
    IngressClass,
    IngressClassParams,
    GlobalAccelerator,
    Namespace,
    Secret,
    Service,
    Gateway(GatewayKind),
}

impl Kind {
    const ALL: [Self; 7] = [
        Self::GlobalAccelerator,
        Self::Ingress,
        Self::IngressClass,
        Self::IngressClassParams,
        Self::Namespace,
        Self::Secret,
        Self::Service,
    ];

    /// The kind that is spelt so, or that a slip or two in its own API group would make of this.
    pub(super) fn meant(spelling: &str, api_version: &str) -> Option<Self> {
        let all = Self::ALL.into_iter().chain(GatewayKind::ALL.iter().copied().map(Self::Gateway));
        let slips = |kind: Self| {
            let name = kind.to_string();
            if name.eq_ignore_ascii_case(spelling) {
                return Some((0, kind));
            }
            let may_be_near = api_version == kind.api_version() && spelling.len() <= 2 * name.len();
            Some((
                may_be_near
                    .then(|| strsim::damerau_levenshtein(spelling, &name))
                    .filter(|slips| *slips <= 2)?,
                kind,
            ))
        };
        all.filter(|kind| !kind.is_namesake(api_version)).filter_map(slips).min().map(|(_, kind)| kind)
    }

    /// Whether an object can be written in this version. Gateway API's kinds have the same fields in several.
    pub(super) fn is_served_as(self, api_version: &str) -> bool {
        let (Self::Gateway(_), Some((group, version))) = (self, api_version.split_once('/')) else {
            return api_version == self.api_version();
        };
        self.api_version().split('/').next() == Some(group)
            && ["v1", "v1beta1", "v1alpha2", "v1alpha3"].contains(&version)
    }

    pub(super) fn api_version(self) -> &'static str {
        match self {
            Self::Ingress | Self::IngressClass => "networking.k8s.io/v1",
            Self::IngressClassParams => "elbv2.k8s.aws/v1beta1",
            Self::GlobalAccelerator => "aga.k8s.aws/v1beta1",
            Self::Namespace | Self::Secret | Self::Service => "v1",
            Self::Gateway(kind) => kind.api_version(),
        }
    }

    pub(super) fn is_namespaced(self) -> bool {
        match self {
            Self::Gateway(kind) => kind.is_namespaced(),
            _ => matches!(self, Self::Ingress | Self::Secret | Self::Service | Self::GlobalAccelerator),
        }
    }

    /// Whether `api_version` is that of another project's kind of the same name, such as Knative's Service.
    fn is_namesake(self, api_version: &str) -> bool {
        let group = |api_version: &str| api_version.split_once('/').map(|(group, _)| group.to_owned());
        group(api_version)
            .is_some_and(|theirs| theirs.contains('.') && Some(theirs) != group(self.api_version()))
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Gateway(kind) => write!(f, "{kind}"),
            _ => write!(f, "{self:?}"),
        }
    }
}

/// Names an object. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub name: ObjectName,
}

impl Key {
    pub fn of(object: &ObjectRef) -> Self {
        let kind = match object.kind {
            ObjectKind::Ingress => Kind::Ingress,
            ObjectKind::Service => Kind::Service,
            ObjectKind::IngressClass => Kind::IngressClass,
            ObjectKind::IngressClassParams => Kind::IngressClassParams,
            ObjectKind::GlobalAccelerator => Kind::GlobalAccelerator,
            ObjectKind::Gateway(kind) => Kind::Gateway(kind),
        };
        Self { kind, name: object.name.clone() }
    }

    /// Unset for the kinds that a builder reports no problem on.
    pub fn object_ref(&self) -> Option<ObjectRef> {
        let kind = match self.kind {
            Kind::Ingress => ObjectKind::Ingress,
            Kind::Service => ObjectKind::Service,
            Kind::IngressClass => ObjectKind::IngressClass,
            Kind::IngressClassParams => ObjectKind::IngressClassParams,
            Kind::GlobalAccelerator => ObjectKind::GlobalAccelerator,
            Kind::Gateway(kind) => ObjectKind::Gateway(kind),
            Kind::Namespace | Kind::Secret => return None,
        };
        Some(ObjectRef { kind, name: self.name.clone() })
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.kind.is_namespaced() {
            write!(f, "{} {}", self.kind, self.name)
        } else {
            write!(f, "{} {}", self.kind, self.name.name)
        }
    }
}

/// A value as it was written.
#[derive(Clone, Debug)]
pub struct Written {
    pub source: Arc<Source>,
    pub node: Node,
    /// It is a Secret, or shares a line with one.
    pub secret: bool,
}

impl Written {
    /// Where the path leads, or as near as it was written.
    pub fn place(&self, path: &[Step]) -> Place {
        self.place_of(self.node.locate(path))
    }

    pub(super) fn place_of(&self, span: std::ops::Range<usize>) -> Place {
        Place { source: self.source.clone(), span, secret: self.secret }
    }

    /// Reads `json`, which was made from this value, as a `T`. An error is `subject`'s.
    pub fn decode<T: DeserializeOwned>(&self, json: &Json, subject: &str) -> Result<T, Diagnostic> {
        self.decode_with(json, subject, |from| T::deserialize(from))
    }

    /// As [`Self::decode`], for a value that needs more than its type to be read.
    pub(super) fn decode_with<'j, T>(
        &self,
        json: &'j Json,
        subject: &str,
        read: impl FnOnce(serde_path_to_error::Deserializer<'_, '_, &'j Json>) -> serde_json::Result<T>,
    ) -> Result<T, Diagnostic> {
        let mut track = serde_path_to_error::Track::new();
        read(serde_path_to_error::Deserializer::new(json, &mut track)).map_err(|error| {
            let error = serde_path_to_error::Error::new(track.path(), error);
            let steps = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(Step::Index(*index)),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(Step::Key(key.clone())),
                Segment::Unknown => None,
            });
            // serde quotes the value that it refuses.
            let cause =
                if self.secret { "the value is invalid".to_owned() } else { error.inner().to_string() };
            let field =
                if error.path().iter().len() == 0 { String::new() } else { format!("{}: ", error.path()) };
            Diagnostic::unreadable(format!("{subject}: {field}{cause}"))
                .at(self.place(&steps.collect::<Vec<_>>()))
        })
    }

    /// Refuses each annotation or label that YAML reads as something other than text. In `json` it is
    /// put as it was meant, so that the object's other problems show in the same run.
    pub(super) fn require_text_metadata(&self, key: &Key, json: &mut Json) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for (field, noun) in [("annotations", "annotation"), ("labels", "label")] {
            let Some(map) = self.node.get("metadata").and_then(|metadata| metadata.get(field)) else {
                continue;
            };
            for entry in map.entries() {
                let written = self.source.text.get(entry.node.span.clone()).unwrap_or_default();
                let (what, meant) = match &entry.node.value {
                    Value::Scalar(Json::String(_)) => continue,
                    Value::Scalar(Json::Null) => (None, String::new()),
                    Value::Scalar(Json::Bool(_)) => (Some("an unquoted boolean"), written.to_owned()),
                    Value::Scalar(_) => (Some("an unquoted number"), written.to_owned()),
                    Value::List(_) => (Some("an unquoted list"), entry.node.to_json().to_string()),
                    Value::Map(_) => (Some("an unquoted mapping"), entry.node.to_json().to_string()),
                };
                if let Some(what) = what {
                    let message = format!(
                        "{key}: {noun} {}: the value is {what}, and Kubernetes takes only strings here",
                        entry.key
                    );
                    let fix =
                        if self.secret { "quote it".to_owned() } else { format!("quote it: '{meant}'") };
                    let place = self.place_of(map.locate(&[Step::Key(entry.key.clone())]));
                    found.push(Diagnostic::new(Gravity::Refused, message).at(place).fix(fix));
                }
                if let Some(Json::Object(map)) = json.pointer_mut(&format!("/metadata/{field}")) {
                    map.insert(entry.key.clone(), meant.into());
                }
            }
        }
        found
    }

    /// Warns of a name or a namespace that the API server would not store.
    pub(super) fn invalid_names(&self, key: &Key) -> Vec<Diagnostic> {
        let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
        let names = [("metadata.name", &key.name.name), ("metadata.namespace", &key.name.namespace)];
        (names.into_iter().filter(|(_, name)| !name.chars().all(is_allowed)))
            .map(|(field, _)| {
                Diagnostic::new(Gravity::Warning, format!("{key}: {field}: Kubernetes would refuse it"))
                    .at(self.place(&Step::path(field)))
                    .fix("use lower-case letters, digits and hyphens")
            })
            .collect()
    }

    /// Warns of each field that was written twice, or that `object`'s type does not have.
    pub(super) fn lost_fields(&self, key: &Key, object: &impl Serialize) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let kept = serde_json::to_value(object).unwrap_or_default();
        self.find_lost(&self.node, &kept, &format!("{key}: "), &mut found);
        found
    }

    fn find_lost(&self, node: &Node, kept: &Json, path: &str, found: &mut Vec<Diagnostic>) {
        for (index, (item, kept)) in
            node.items().iter().zip(kept.as_array().into_iter().flatten()).enumerate()
        {
            self.find_lost(item, kept, &format!("{}[{index}].", path.trim_end_matches('.')), found);
        }
        let mut seen = std::collections::BTreeSet::new();
        for entry in node.entries().iter().rev() {
            let field = format!("{path}{}", entry.key);
            let warn = |cause: &str, fix: &str| {
                let place = self.place_of(entry.key_span.clone());
                Diagnostic::new(Gravity::Warning, format!("{field} {cause}")).at(place).fix(fix)
            };
            if !seen.insert(&entry.key) {
                found.push(warn("is given again below, and only the last counts", "remove one of them"));
            } else if entry.key == "status" && std::ptr::eq(node, &self.node) {
                // The cluster wrote it, perhaps in a newer form, and no model depends on it.
            } else if let Some(kept) = kept.get(&entry.key) {
                self.find_lost(&entry.node, kept, &format!("{field}."), found);
            } else if !is_empty(&entry.node) {
                found
                    .push(warn("is not a known field, and is ignored", "check its spelling and indentation"));
            }
        }
    }
}

/// Whether a type may leave the value out when it is written back.
fn is_empty(node: &Node) -> bool {
    match &node.value {
        Value::Scalar(scalar) => scalar.is_null() || scalar == "",
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty(),
    }
}
