//! Reads the agent's configuration. Upstream's RBAC allows no watch, so each answer is kept for a moment.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use albatross_api::{ALBTargetControlConfig, AgentSpec};
use albatross_runtime::error_chain;
use kube::{Api, Client};
use parking_lot::Mutex;

pub(super) const NAME: &str = "aws-load-balancer-controller-alb-target-control-agent-config";
const KEPT_FOR: Duration = Duration::from_secs(2);

pub struct Configs {
    client: Client,
    /// By namespace. A read that failed is not kept.
    recent: Mutex<HashMap<String, (Instant, Option<AgentSpec>)>>,
}

impl Configs {
    pub fn new(client: Client) -> Self {
        Self { client, recent: Mutex::default() }
    }

    /// That of the namespace, or else that of `kube-system`.
    pub(super) async fn find(&self, namespace: &str) -> Result<Option<AgentSpec>, String> {
        match self.read(namespace).await? {
            None => self.read("kube-system").await,
            own => Ok(own),
        }
    }

    async fn read(&self, namespace: &str) -> Result<Option<AgentSpec>, String> {
        self.recent.lock().retain(|_, (at, _)| at.elapsed() < KEPT_FOR);
        if let Some((_, known)) = self.recent.lock().get(namespace) {
            return Ok(known.clone());
        }
        let api = Api::<ALBTargetControlConfig>::namespaced(self.client.clone(), namespace);
        let spec = match api.get(NAME).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            read => Some(read.map_err(|error| error_chain(&error))?.spec),
        };
        self.recent.lock().insert(namespace.to_owned(), (Instant::now(), spec.clone()));
        Ok(spec)
    }
}
