//! A small cluster, made from the JSON that an API server would send.

mod advice;
mod endpoints;
mod placement;
mod rules;
mod succession;
mod targets;

use std::sync::Arc;

use albatross_api::TargetGroupBindingSpec;
use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const CREATED: &str = "2023-11-14T22:13:20Z";

fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

fn merged(mut base: Value, extra: Value) -> Value {
    match (&mut base, extra) {
        (Value::Object(fields), Value::Object(extra)) => {
            for (key, value) in extra {
                let field = fields.entry(key).or_insert(Value::Null);
                *field = merged(field.take(), value);
            }
            base
        }
        (_, extra) => extra,
    }
}

fn spec(extra: Value) -> TargetGroupBindingSpec {
    decode(merged(json!({"targetGroupARN": "arn", "serviceRef": {"name": "web", "port": 80}}), extra))
}

fn port(extra: Value) -> ServicePort {
    decode(merged(json!({"port": 80, "nodePort": 30080}), extra))
}

fn status(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status}]}})
}

fn pod(name: &str, extra: Value) -> Pod {
    let base = json!({"metadata": {"name": name, "uid": name, "creationTimestamp": CREATED}, "spec": {"nodeName": "a"}});
    Pod::trim(decode(merged(merged(base, status("ContainersReady", "True")), extra)), "QUIC_ID")
}

fn node(name: &str, extra: Value) -> Node {
    let provider = format!("aws:///us-west-2a/i-{name}");
    let base =
        json!({"metadata": {"name": name, "creationTimestamp": CREATED}, "spec": {"providerID": provider}});
    Node::trim(decode(merged(merged(base, status("Ready", "True")), extra)), &Default::default())
}

fn member(pod: &str, ip: &str, conditions: Value) -> Value {
    json!({"addresses": [ip], "conditions": conditions, "targetRef": {"kind": "Pod", "name": pod}})
}

fn slice(members: Value, extra: Value) -> Slice {
    let base = json!({"metadata": {}, "addressType": "IPv4", "ports": [{"name": "", "port": 8080}], "endpoints": members});
    Slice::trim(decode(merged(base, extra)))
}

#[derive(Default)]
struct Scene {
    service: Option<ServiceSpec>,
    slices: Vec<Slice>,
    pods: Vec<Pod>,
    nodes: Vec<Node>,
}

impl Backends for Scene {
    fn service(&self) -> Option<&ServiceSpec> {
        self.service.as_ref()
    }

    fn slices(&self) -> Vec<Arc<Slice>> {
        self.slices.iter().cloned().map(Arc::new).collect()
    }

    fn pod(&self, namespace: &str, name: &str) -> Option<Arc<Pod>> {
        self.pods.iter().find(|pod| (&*pod.namespace, &*pod.name) == (namespace, name)).cloned().map(Arc::new)
    }

    fn node(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes().into_iter().find(|node| &*node.name == name)
    }

    fn nodes(&self) -> Vec<Arc<Node>> {
        self.nodes.iter().cloned().map(Arc::new).collect()
    }
}

fn shown<'a, T: ToString + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<String> {
    items.into_iter().map(ToString::to_string).collect()
}

fn target(text: &str) -> Target {
    Target::parse(text).unwrap()
}
