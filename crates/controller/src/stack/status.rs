//! The addresses that owners show in their status. No I/O.

use std::collections::BTreeSet;

use albatross_build::service;
use albatross_model::observed::LiveLoadBalancer;
use albatross_model::{FRONTEND_NLB_ID, LOAD_BALANCER_ID, Model, Observed};
use k8s_openapi::api::networking::v1::Ingress;
use serde_json::{Value, json};

use super::owner::Object;

/// The load balancer that clients should use. During a replacement that is the old one, until the new
/// one is active.
pub(crate) fn serving<'a>(model: &Model, live: &'a Observed, id: &'a str) -> Option<&'a LiveLoadBalancer> {
    let wanted = model.load_balancers.get(id)?;
    live.load_balancers_with_id(&model.id, id).max_by_key(|live| {
        (!live.provisioning, !live.listeners.is_empty(), live.spec.scheme == wanted.scheme)
    })
}

/// The value of `status.loadBalancer.ingress`, if it has to be written.
pub(crate) fn addresses(object: &Object, model: &Model, live: &Observed) -> Option<Value> {
    let main = serving(model, live, LOAD_BALANCER_ID)?;
    match object {
        Object::Service(object) => {
            service::status(object, &main.dns_name).map(|status| json!(status.ingress))
        }
        Object::Ingress(object) => {
            let ports = model.listeners_of(LOAD_BALANCER_ID).into_iter().map(|(_, one)| i32::from(one.port));
            let frontend = serving(model, live, FRONTEND_NLB_ID).map(|nlb| (nlb, BTreeSet::new()));
            let wanted = [(main, ports.collect())].into_iter().chain(frontend);
            let wanted: Vec<_> = wanted.map(|(live, ports)| (live.dns_name.to_lowercase(), ports)).collect();
            (shown(object) != wanted).then(|| wanted.iter().map(entry).collect())
        }
    }
}

fn shown(ingress: &Ingress) -> Vec<(String, BTreeSet<i32>)> {
    let entries = ingress.status.iter().flat_map(|status| &status.load_balancer).flat_map(|all| &all.ingress);
    let ports = |ports: &Option<Vec<k8s_openapi::api::networking::v1::IngressPortStatus>>| {
        ports.iter().flatten().map(|status| status.port).collect()
    };
    entries.flatten().map(|entry| (entry.hostname.clone().unwrap_or_default(), ports(&entry.ports))).collect()
}

fn entry((hostname, ports): &(String, BTreeSet<i32>)) -> Value {
    let ports: Vec<_> = ports.iter().map(|port| json!({"port": port, "protocol": ""})).collect();
    if ports.is_empty() {
        json!({"hostname": hostname})
    } else {
        json!({"hostname": hostname, "ports": ports})
    }
}
