//! Gives a new Pod a readiness gate for each target group that it will join.

use std::sync::Arc;

use albatross_api::{LONGEST_GATE_NAME, READINESS_GATE_PREFIX, TargetGroupBinding};
use albatross_model::Settings;
use albatross_translate::Objects;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::review::{Admitted, Request, Verdict};

/// Gates of version 1 of the controller, which nothing would ever open.
const LEGACY_GATE_PREFIX: &str = "target-health.alb.ingress.k8s.aws";

pub fn mutate(
    request: &Request,
    settings: &Settings,
    bindings: &[Arc<TargetGroupBinding>],
    objects: &dyn Objects,
) -> Verdict {
    let mut admitted = Admitted::default();
    if !settings.enable_pod_readiness_gate_inject || !request.is_create() {
        return Ok(admitted);
    }
    let names =
        super::selecting(request, bindings, objects).into_iter().map(|(binding, _)| binding.name_any());
    let (names, too_long): (Vec<String>, Vec<String>) =
        names.partition(|name| name.len() <= LONGEST_GATE_NAME);
    admitted.warnings.extend(too_long.iter().map(|name| {
        format!("TargetGroupBinding {name} gives no readiness gate: its name is over {LONGEST_GATE_NAME} characters; shorten it")
    }));
    if names.is_empty() {
        return Ok(admitted);
    }
    let given = request.object["spec"]["readinessGates"].as_array().cloned().unwrap_or_default();
    let is_legacy = |gate: &Value| {
        gate["conditionType"].as_str().is_some_and(|name| name.starts_with(LEGACY_GATE_PREFIX))
    };
    let mut gates: Vec<Value> = given.iter().filter(|gate| !is_legacy(gate)).cloned().collect();
    for condition in names.iter().map(|name| format!("{READINESS_GATE_PREFIX}{name}")) {
        if !gates.iter().any(|gate| gate["conditionType"] == condition) {
            gates.push(json!({"conditionType": condition}));
        }
    }
    if gates != given {
        admitted.set("readinessGates", gates);
    }
    Ok(admitted)
}

#[cfg(test)]
mod tests {
    use albatross_model::ObjectName;
    use albatross_translate::Snapshot;
    use serde_json::from_value;

    use super::*;
    use crate::hooks::fixtures::create;

    fn review(settings: &Settings, gates: &[&str]) -> Admitted {
        let mut objects = Snapshot::default();
        for (name, selector) in
            [("web", json!({"app": "web"})), ("db", json!({"app": "db"})), ("manual", json!({}))]
        {
            let service = from_value(json!({"spec": {"selector": selector}})).unwrap();
            objects.services.insert(ObjectName::new("shop", name), Arc::new(service));
        }
        let long = "x".repeat(64);
        let bindings = [
            ("pods", "ip", "web"),
            ("nodes", "instance", "web"),
            ("other", "ip", "db"),
            ("selects-nothing", "ip", "manual"),
            ("dangling", "ip", "absent"),
            (&long, "ip", "web"),
        ]
        .map(|(name, kind, service)| {
            let spec = json!({"targetType": kind, "serviceRef": {"name": service, "port": 80}});
            Arc::new(TargetGroupBinding::new(name, from_value(spec).unwrap()))
        });
        let gates: Vec<Value> = gates.iter().map(|gate| json!({"conditionType": gate})).collect();
        let pod =
            json!({"metadata": {"labels": {"app": "web", "tier": "a"}}, "spec": {"readinessGates": gates}});
        mutate(&create(pod), settings, &bindings, &objects).unwrap()
    }

    #[test]
    fn a_pod_gets_one_gate_per_ip_binding_that_selects_it_and_loses_legacy_gates() {
        let admitted = review(&Settings::default(), &["own", "target-health.alb.ingress.k8s.aws/old"]);
        let gates = json!([{"conditionType": "own"}, {"conditionType": "target-health.elbv2.k8s.aws/pods"}]);
        assert_eq!(admitted.patch, [json!({"op": "add", "path": "/spec/readinessGates", "value": gates})]);
        assert!(admitted.warnings.concat().contains("over 63 characters"));
    }

    #[test]
    fn nothing_is_patched_when_the_gate_is_there_or_injection_is_off() {
        assert!(review(&Settings::default(), &["target-health.elbv2.k8s.aws/pods"]).patch.is_empty());
        let off = Settings { enable_pod_readiness_gate_inject: false, ..Settings::default() };
        assert_eq!(review(&off, &[]), Admitted::default());
    }
}
