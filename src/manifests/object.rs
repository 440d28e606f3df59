//! One Kubernetes object in a document: its kind, its fields, and what the API server would say of them.

use std::sync::Arc;

use albatross_model::ObjectName;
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
    Namespace,
    Secret,
    Service,
}

impl Kind {
    const ALL: [Self; 6] = [
        Self::Ingress,
        Self::IngressClass,
        Self::IngressClassParams,
        Self::Namespace,
        Self::Secret,
        Self::Service,
    ];

    /// The kind that is spelt so, or that a slip or two in its own API group would make of this.
    pub(super) fn meant(spelling: &str, api_version: &str) -> Option<Self> {
        Self::ALL.into_iter().filter(|kind| !kind.is_namesake(api_version)).find(|kind| {
            let name = kind.to_string();
            let is_near =
                spelling.len() <= 2 * name.len() && strsim::damerau_levenshtein(spelling, &name) <= 2;
            name.eq_ignore_ascii_case(spelling) || (api_version == kind.api_version() && is_near)
        })
    }

    pub(super) fn api_version(self) -> &'static str {
        match self {
            Self::Ingress | Self::IngressClass => "networking.k8s.io/v1",
            Self::IngressClassParams => "elbv2.k8s.aws/v1beta1",
            Self::Namespace | Self::Secret | Self::Service => "v1",
        }
    }

    pub(super) fn is_namespaced(self) -> bool {
        matches!(self, Self::Ingress | Self::Secret | Self::Service)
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
        std::fmt::Debug::fmt(self, f)
    }
}

/// Names an object. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    pub name: ObjectName,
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
        serde_path_to_error::deserialize(json).map_err(|error| {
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
