//! Kubernetes objects read from files, folders and standard input, as kubectl would read them.
//!
//! Each object remembers where its fields were written, so that a problem can show the text at fault.

mod defaults;
mod diagnostic;
mod documents;
mod node;
mod object;
mod source;
pub mod workload;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_api::accelerator::GlobalAccelerator;
use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::ObjectName;
use k8s_openapi::api::core::v1::{Namespace, Secret, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use self::diagnostic::{Diagnostic, Gravity, Problems, gravest, report};
pub use self::node::Step;
use self::node::{Node, Value};
use self::object::Written;
pub use self::object::{Key, Kind};
use self::source::{Place, Source};
use self::workload::Workload;

/// The objects that models are built from, with the API server's defaults. Other kinds are dropped.
#[derive(Debug, Default)]
pub struct Manifests {
    pub ingresses: BTreeMap<ObjectName, Arc<Ingress>>,
    pub services: BTreeMap<ObjectName, Arc<Service>>,
    pub secrets: BTreeMap<ObjectName, Arc<Secret>>,
    pub classes: BTreeMap<String, Arc<IngressClass>>,
    pub class_params: BTreeMap<String, Arc<IngressClassParams>>,
    pub namespaces: BTreeMap<String, Arc<Namespace>>,
    pub gateway_objects: BTreeMap<(GatewayKind, ObjectName), Arc<GatewayObject>>,
    pub accelerators: BTreeMap<ObjectName, Arc<GlobalAccelerator>>,
    pub workloads: Vec<Workload>,
    /// Objects that the API server would refuse. They are kept as they were meant.
    pub refused: BTreeSet<Key>,
    written: BTreeMap<Key, Written>,
}

impl Manifests {
    /// Reads files, folders and `-`. Objects that name no namespace go into `namespace`.
    pub fn load(paths: &[PathBuf], namespace: &str) -> (Self, Vec<Diagnostic>) {
        let mut loader = Loader { namespace, manifests: Self::default(), diagnostics: Vec::new() };
        for source in paths.iter().flat_map(|path| source::read_all(path)) {
            match source {
                Ok(source) => loader.add_source(&source),
                Err(diagnostic) => loader.diagnostics.push(diagnostic),
            }
        }
        (loader.manifests, loader.diagnostics)
    }

    /// Every object that was read, even if it is refused.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.written.keys()
    }

    pub fn has(&self, object: &Key) -> bool {
        self.written.contains_key(object)
    }

    /// Points a diagnostic at a field of an object, if that object was read from a file.
    pub fn locate(&self, diagnostic: Diagnostic, object: &Key, path: &[Step]) -> Diagnostic {
        let diagnostic = diagnostic.about(object);
        match self.written.get(object) {
            Some(written) if path.is_empty() => diagnostic.at(written.place(&Step::path("metadata.name"))),
            Some(written) => diagnostic.at(written.place(path)),
            None => diagnostic,
        }
    }
}

/// Reads a file of one YAML or JSON document, under the same limits and with the same kind of errors.
pub fn read_document<T: DeserializeOwned>(path: &Path, subject: &str) -> Result<T, Diagnostic> {
    let source = Source::read(path, false)?;
    let nodes = documents::parse(&source).into_iter().collect::<Result<Vec<_>, _>>()?;
    let [node] = <[Node; 1]>::try_from(nodes).map_err(|nodes| {
        Diagnostic::unreadable(format!("{subject}: {} holds {} documents, not one", source.name, nodes.len()))
    })?;
    let json = node.to_json();
    Written { source, node, secret: false }.decode(&json, subject)
}

struct Loader<'a> {
    namespace: &'a str,
    manifests: Manifests,
    diagnostics: Vec<Diagnostic>,
}

/// A document, or an item of a list, with its `apiVersion` and `kind`.
struct Item<'a> {
    node: &'a Node,
    api_version: Option<&'a str>,
    kind: Option<&'a str>,
}

impl Item<'_> {
    fn is_manifest(&self) -> bool {
        self.kind.is_some() || ["apiVersion", "metadata"].iter().any(|key| self.node.get(key).is_some())
    }

    fn is_secret(&self) -> bool {
        self.kind.and_then(|spelling| Kind::meant(spelling, "v1")) == Some(Kind::Secret)
    }
}

/// Opens lists. The items of an `IngressList` need not repeat their kind.
fn flatten<'a>(node: &'a Node, list: Option<&'a Node>, into: &mut Vec<Item<'a>>) {
    let kind_of_list = list.and_then(|list| list.text("kind")?.strip_suffix("List"));
    let kind_of_list = kind_of_list.filter(|kind| !kind.is_empty());
    let kind = node.text("kind").or(kind_of_list);
    let api_version =
        node.text("apiVersion").or(kind_of_list.and(list).and_then(|list| list.text("apiVersion")));
    match (&node.value, node.get("items")) {
        (Value::List(items), _) => items.iter().for_each(|item| flatten(item, None, into)),
        (_, Some(items)) if kind.is_some_and(|kind| kind.ends_with("List")) => {
            items.items().iter().for_each(|item| flatten(item, Some(node), into));
        }
        (Value::Scalar(scalar), _) if scalar.is_null() => {}
        _ => into.push(Item { node, api_version, kind }),
    }
}

impl Loader<'_> {
    fn add_source(&mut self, source: &Arc<Source>) {
        let mut documents = Vec::new();
        for parsed in documents::parse(source) {
            match parsed {
                Ok(node) => documents.push(node),
                Err(diagnostic) => self.diagnostics.push(diagnostic),
            }
        }
        let mut items = Vec::new();
        documents.iter().for_each(|node| flatten(node, None, &mut items));

        let secrets = items.iter().filter(|item| item.is_secret());
        let secret_lines: Vec<_> = secrets.map(|item| source.lines_around(&item.node.extent())).collect();
        let touches_secret = |span: Range<usize>| {
            secret_lines.iter().any(|lines| lines.start < span.end && span.start < lines.end)
        };
        let has_manifest = items.iter().any(Item::is_manifest);
        for item in &items {
            let place = |secret| Place { source: source.clone(), span: item.node.span.clone(), secret };
            if item.is_manifest() {
                self.add_item(item, source, touches_secret(item.node.extent()));
            } else if has_manifest || source.found_in_folder {
                // Such as a values file, or what `helm template` prints as it pulls a chart.
                let message = "skipped: this is no Kubernetes object, as it has no apiVersion or kind";
                self.diagnostics.push(Diagnostic::new(Gravity::Note, message).at(place(true)));
            } else {
                let message = "this is no Kubernetes manifest: it has no apiVersion or kind";
                self.diagnostics.push(Diagnostic::unreadable(message).at(place(true)));
                return;
            }
        }
    }

    fn add_item(&mut self, item: &Item, source: &Arc<Source>, secret: bool) {
        let unreadable = |message: String, path: &str, secret: bool| {
            let span = item.node.locate(&Step::path(path));
            Diagnostic::unreadable(message).at(Place { source: source.clone(), span, secret })
        };
        let Some(spelling) = item.kind else {
            // With no kind to go by it may be a Secret. A Chart.yaml is such a document too.
            let mut diagnostic = unreadable("this object has no kind".to_owned(), "", true);
            if source.found_in_folder && item.node.get("metadata").is_none() {
                diagnostic.gravity = Gravity::Note;
                diagnostic.message.insert_str(0, "skipped: ");
            }
            return self.diagnostics.push(diagnostic);
        };
        let api_version = item.api_version.unwrap_or_default();
        let metadata = |field| item.node.get("metadata")?.text(field).filter(|text| !text.is_empty());
        let Some(kind) = Kind::meant(spelling, api_version) else {
            let name = ObjectName::new(
                metadata("namespace").unwrap_or(self.namespace),
                metadata("name").unwrap_or_default(),
            );
            return self.manifests.workloads.extend(Workload::read(spelling, name, item.node));
        };
        let (wanted, name) = (kind.api_version(), metadata("name"));
        let diagnostic = if spelling != kind.to_string() {
            unreadable(format!("there is no kind {spelling}"), "kind", secret).fix(format!("write {kind}"))
        } else if !kind.is_served_as(api_version) {
            let message =
                format!("{kind} {}: apiVersion {api_version:?} is not served", name.unwrap_or_default());
            unreadable(message, "apiVersion", secret).fix(format!("write the object in the form of {wanted}"))
        } else if let Some(name) = name {
            let namespace =
                if kind.is_namespaced() { metadata("namespace").unwrap_or(self.namespace) } else { "" };
            let written = Written { source: source.clone(), node: item.node.clone(), secret };
            return self.add_object(Key { kind, name: ObjectName::new(namespace, name) }, written);
        } else {
            unreadable(
                format!("this {kind} has no metadata.name, or it is not a string"),
                "metadata.name",
                secret,
            )
            .fix("give it a name, in quotes if YAML could take it for a number or a boolean")
        };
        self.diagnostics.push(diagnostic);
    }

    fn add_object(&mut self, key: Key, written: Written) {
        self.manifests.refused.remove(&key);
        let (name, earlier_diagnostics) = (key.name.clone(), self.diagnostics.len());
        let stored = match key.kind {
            Kind::Ingress => self.decode(&key, &written, |_| {}).map(|ingress| {
                self.manifests.ingresses.insert(name, ingress);
            }),
            Kind::Service => self.decode(&key, &written, defaults::service).map(|service| {
                self.manifests.services.insert(name, service);
            }),
            Kind::Secret => self.decode(&key, &written, defaults::secret).map(|secret| {
                self.manifests.secrets.insert(name, secret);
            }),
            Kind::IngressClass => self.decode(&key, &written, |_| {}).map(|class| {
                self.manifests.classes.insert(name.name, class);
            }),
            Kind::IngressClassParams => self.decode(&key, &written, |_| {}).map(|params| {
                self.manifests.class_params.insert(name.name, params);
            }),
            Kind::GlobalAccelerator => self.decode(&key, &written, |_| {}).map(|accelerator| {
                self.manifests.accelerators.insert(name, accelerator);
            }),
            Kind::Namespace => self.decode(&key, &written, defaults::namespace).map(|namespace| {
                self.manifests.namespaces.insert(name.name, namespace);
            }),
            Kind::Gateway(kind) => {
                let json = self.stored_form(&key, &written);
                written.decode_with(&json, &key.to_string(), |from| GatewayObject::read(kind, from)).map(
                    |object| {
                        self.check(&key, &written, &object);
                        self.manifests.gateway_objects.insert((kind, name), Arc::new(object));
                    },
                )
            }
        };
        let own = self.diagnostics.split_off(earlier_diagnostics);
        self.diagnostics.extend(own.into_iter().map(|diagnostic| diagnostic.about(&key)));
        if let Err(diagnostic) = stored {
            return self.diagnostics.push(diagnostic.about(&key));
        }
        let name_path = Step::path("metadata.name");
        let place = written.place(&name_path);
        if let Some(earlier) = self.manifests.written.insert(key.clone(), written) {
            let (line, _) = earlier.place(&name_path).position();
            let message = format!("{key} replaces the one at {}:{line}", earlier.source.name);
            self.diagnostics.push(Diagnostic::new(Gravity::Warning, message).at(place));
        }
    }

    fn decode<T: Serialize + DeserializeOwned>(
        &mut self,
        key: &Key,
        written: &Written,
        fill_defaults: fn(&mut T),
    ) -> Result<Arc<T>, Diagnostic> {
        let mut object = written.decode(&self.stored_form(key, written), &key.to_string())?;
        self.check(key, written, &object);
        fill_defaults(&mut object);
        Ok(Arc::new(object))
    }

    fn check(&mut self, key: &Key, written: &Written, object: &impl Serialize) {
        self.diagnostics.extend(written.invalid_names(key));
        self.diagnostics.extend(written.lost_fields(key, object));
    }

    /// The object's JSON, with the metadata that it would have in the cluster.
    fn stored_form(&mut self, key: &Key, written: &Written) -> serde_json::Value {
        let mut json = written.node.to_json();
        let unquoted = written.require_text_metadata(key, &mut json);
        if !unquoted.is_empty() {
            self.manifests.refused.insert(key.clone());
            self.diagnostics.extend(unquoted);
        }
        if let Some(metadata) = json.get_mut("metadata").and_then(|metadata| metadata.as_object_mut()) {
            let namespace = metadata.entry("namespace").or_insert(json!(""));
            if namespace == "" {
                *namespace = json!(key.name.namespace);
            }
        }
        if let (Kind::IngressClassParams, Some(fields)) = (key.kind, json.as_object_mut()) {
            fields.entry("spec").or_insert(json!({}));
        }
        json
    }
}
