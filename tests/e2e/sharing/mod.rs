//! One group for many teams: overflow onto more ALBs, and the terms of sharing.

mod commands;
mod crowd;
mod histories;
mod moves;
mod overflow;
mod settings;
mod tenancy;

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sim::Policy;

use crate::harness::*;

const CONSENT: &str = "albatross/allow-replacement";
const CLASS: &str = "ingressclass/teams";

/// An ALB holds 5 rules, of which newcomers get 4.
pub fn small_albs() -> Setup {
    World::setup()
        .arg(NO_CLIENT_LIMITS)
        .aws(|aws| (aws.policy, aws.quotas.rules_per_load_balancer) = (Policy::AllowAll, 5))
}

fn host(name: &str) -> String {
    format!("{name}.example.com")
}

fn url(name: &str, path: &str) -> String {
    format!("http://{}{path}", host(name))
}

/// A member with no rule yet.
fn member(name: &str) -> Ingress {
    Ingress::new(name).class("teams").without("scheme").annotation(NO_DRAINING.0, NO_DRAINING.1)
}

/// A member with the paths `/0`, `/1` and so on, under a host of its name.
pub fn site(name: &str, paths: usize) -> Ingress {
    (0..paths).fold(member(name), |all, path| all.rule(&host(name), "Prefix", &format!("/{path}"), "web"))
}

impl World {
    /// Makes the class `teams`, which names the group `edge`, and the app `web`.
    pub async fn teams(&self, terms: &[(&str, &str)]) {
        self.class("teams", json!({"group": {"name": "edge"}})).await;
        for (name, value) in terms {
            self.term(name, value).await;
        }
        self.apps(&["web"]).await;
    }

    async fn term(&self, name: &str, value: &str) {
        self.annotate(CLASS, &format!("albatross/{name}"), Some(value)).await;
    }

    async fn team(&self, namespace: &str) {
        self.namespace(namespace).await;
        self.apply(App::new("web").namespace(namespace)).await;
    }

    /// Applies a member, and returns its address once it is applied.
    pub async fn join(&self, ingress: Ingress) -> String {
        self.apply(&ingress).await;
        self.until("it to be applied", async || {
            let (object, name) = (self.object(&name_of(&ingress.0)).await, name_of(&ingress.0));
            let status = current_status(&object);
            if status["state"] == "Applied" { Ok(()) } else { Err(format!("{name} shows {status}")) }
        })
        .await;
        self.hostname(&name_of(&ingress.0)).await
    }

    async fn albs(&self, count: usize) {
        self.until(&format!("{count} ALBs"), async || {
            let found = self.aws.snapshot().load_balancers.len();
            if found == count { Ok(()) } else { Err(format!("there are {found}")) }
        })
        .await;
    }

    /// Writes an Ingress anew without its finalizers, as `kubectl replace` does.
    async fn drop_finalizers(&self, object: &str) {
        self.patch(object, json!({"metadata": {"finalizers": null}})).await;
    }
}

/// The state that an Ingress shows for its current version, or null.
fn current_status(ingress: &Value) -> Value {
    let typed: k8s_openapi::api::networking::v1::Ingress = serde_json::from_value(ingress.clone()).unwrap();
    json!(albatross_api::status::HasStatus::current_status(&typed))
}

fn address(ingress: &Value) -> Option<&str> {
    ingress["status"]["loadBalancer"]["ingress"][0]["hostname"].as_str()
}
