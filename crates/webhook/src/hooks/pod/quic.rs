//! Gives containers the server ID by which an NLB routes QUIC connections.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::{annotation, items};
use crate::review::{Admitted, Request};

const CONTAINERS: &str = "service.beta.kubernetes.io/aws-load-balancer-quic-enabled-containers";

/// Nothing decodes an ID, so it is eight random bytes, and replicas share no state.
pub fn mutate(request: &Request, variable: &str) -> Admitted {
    let mut admitted = Admitted::default();
    let Some(listed) = annotation(request, CONTAINERS).filter(|_| request.is_create()) else {
        return admitted;
    };
    let mut names: std::collections::BTreeSet<_> =
        listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    for field in ["containers", "initContainers"] {
        for (index, container) in items(&request.object["spec"][field]).iter().enumerate() {
            let is_listed = container["name"].as_str().is_some_and(|name| names.remove(name));
            if is_listed && !items(&container["env"]).iter().any(|one| one["name"] == variable) {
                let id =
                    json!({"name": variable, "value": BASE64_STANDARD.encode(rand::random::<[u8; 8]>())});
                admitted.append(&request.object, &format!("/spec/{field}/{index}/env"), id);
            }
        }
    }
    admitted.warnings.extend(
        names.iter().map(|name| format!("{CONTAINERS}: the Pod has no container {name:?}; correct the name")),
    );
    admitted
}
