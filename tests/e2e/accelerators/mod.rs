//! Global Accelerator.

mod commands;
mod crashes;
mod endpoints;
mod identity;

use std::time::Duration;

use aws_sim::{Accelerator, Fault, Service};

use crate::harness::*;

pub const GATE: &str = "--feature-gates=GlobalAcceleratorController=true";
const EDGE: &str = "globalaccelerator/edge";

/// With upstream's IAM policy for accelerators.
fn setup() -> Setup {
    let gates = json!({"controllerConfig": {"featureGates": {"GlobalAcceleratorController": true}}});
    World::setup()
        .values(gates)
        .aws(|aws| (aws.allow_accelerators, aws.accelerator_deployment) = (true, Duration::from_millis(500)))
}

pub fn accelerator(name: &str, listeners: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": "aga.k8s.aws/v1beta1", "kind": "GlobalAccelerator", "metadata": metadata, "spec": {"listeners": listeners}})
}

/// A TCP listener with one group.
pub fn listener(port: u16, endpoints: Value) -> Value {
    json!({"protocol": "TCP", "portRanges": [{"fromPort": port, "toPort": port}], "endpointGroups": [{"endpoints": endpoints}]})
}

pub fn ingress(name: &str) -> Value {
    json!({"type": "Ingress", "name": name})
}

/// The accelerator `edge`, with port 80 to these endpoints.
fn edge(endpoints: Value) -> Value {
    accelerator("edge", json!([listener(80, endpoints)]))
}

impl World {
    /// Serves the app `web` by an Ingress, and returns its ALB's ARN.
    pub async fn alb_for(&self, ingress: Ingress) -> String {
        self.apply(App::new("web").namespace(text(&ingress.0["metadata"]["namespace"]))).await;
        self.apply(ingress.clone().annotation(NO_DRAINING.0, NO_DRAINING.1).path("/", "web")).await;
        self.load_balancer(&self.hostname(&name_of(&ingress.0)).await).arn
    }

    /// Waits for the `Ready` condition of the current generation to have a reason, and returns the status.
    pub async fn accelerator_is(&self, object: &str, reason: &str) -> Value {
        self.until(&format!("{object} to be {reason}"), async || {
            let mut object = self.object(object).await;
            let ready = items(&object["status"]["conditions"]).iter().find(|one| one["type"] == "Ready");
            let is_current = |one: &Value| {
                one["observedGeneration"].is_null()
                    || one["observedGeneration"] == object["metadata"]["generation"]
            };
            match ready.is_some_and(|one| one["reason"] == reason && is_current(one)) {
                true => Ok(object["status"].take()),
                false => Err(object["status"].to_string()),
            }
        })
        .await
    }

    fn only_accelerator(&self) -> Accelerator {
        let [only] = self.aws.snapshot().accelerators.try_into().unwrap();
        only
    }

    /// Waits until a TCP port leads to these endpoints and no others.
    async fn leads(&self, port: u16, arns: &[&String]) {
        self.until(&format!("port {port} to lead to {arns:?}"), async || {
            let all = self.aws.snapshot().accelerators;
            let found: Vec<_> = all.iter().flat_map(|one| one.route("TCP", port)).map(|(id, _)| id).collect();
            if found == arns { Ok(()) } else { Err(format!("it leads to {found:?}")) }
        })
        .await;
    }

    fn accelerator_writes_since(&self, mark: usize) -> Vec<String> {
        let writes =
            self.aws.writes_since(mark).into_iter().filter(|call| call.service == Service::GlobalAccelerator);
        writes.map(|call| call.action).collect()
    }
}
