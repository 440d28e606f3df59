//! Finds the features that the cluster relies on and that only upstream has.

use std::fmt;

use albatross_model::{Gate, Settings};
use albatross_runtime::Key;
use itertools::Itertools;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};

const GATEWAY_API: &str = "gateway.networking.k8s.io";
const GATEWAY_CONTROLLERS: [(Gate, &str); 2] =
    [(Gate::ALBGatewayAPI, "gateway.k8s.aws/alb"), (Gate::NLBGatewayAPI, "gateway.k8s.aws/nlb")];
const ISSUE_CERTIFICATE: &str = "alb.ingress.kubernetes.io/create-acm-cert";
const QUIC_NAMESPACES: &str = "elbv2.k8s.aws/quic-server-id-inject=enabled";
const AGENT_NAMESPACES: &str = "elbv2.k8s.aws/alb-target-control-agent-injection=enabled";
const AGENT_PODS: &str = "elbv2.k8s.aws/alb-target-control-agent-inject=true";
const PAGE_SIZE: u32 = 250;
const NAMED_USERS: usize = 3;

/// A feature that albatross lacks, and the objects that use it.
#[derive(Debug)]
pub struct Unsupported {
    pub feature: &'static str,
    /// Each as `Kind namespace/name`.
    pub users: Vec<String>,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.users.iter().take(NAMED_USERS).join(", ");
        write!(f, "albatross has no {}, which is used by {named}", self.feature)?;
        match self.users.len().saturating_sub(NAMED_USERS) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

/// What upstream, given these settings, would be serving that albatross would not. It only reads.
pub async fn find(client: &Client, settings: &Settings) -> kube::Result<Vec<Unsupported>> {
    let search = Search { client, namespace: settings.watch_namespace.as_deref() };
    let is_on = |gate| settings.gates.is_on(gate);
    let mut found = vec![
        ("Gateway API", gateways(&search, settings).await?),
        ("QUIC server ID injection", search.namespaces(QUIC_NAMESPACES).await?),
    ];
    if is_on(Gate::GlobalAcceleratorController) {
        let accelerators = GroupVersionKind::gvk("aga.k8s.aws", "v1beta1", "GlobalAccelerator");
        found.push(("Global Accelerator", search.users(accelerators, "", |_| true).await?));
    }
    if is_on(Gate::EnableCertificateManagement) {
        let asks = |ingress: &DynamicObject| {
            let value = ingress.annotations().get(ISSUE_CERTIFICATE).map(|value| value.to_lowercase());
            matches!(value.as_deref(), Some("true" | "t" | "1"))
        };
        let ingresses = GroupVersionKind::gvk("networking.k8s.io", "v1", "Ingress");
        found.push(("ACM certificate issuance", search.users(ingresses, "", asks).await?));
    }
    if is_on(Gate::ALBTargetControlAgent) {
        let mut users = search.namespaces(AGENT_NAMESPACES).await?;
        users.extend(search.users(GroupVersionKind::gvk("", "v1", "Pod"), AGENT_PODS, |_| true).await?);
        found.push(("target control agent injection", users));
    }
    let in_use = found.into_iter().filter(|(_, users)| !users.is_empty());
    Ok(in_use.map(|(feature, users)| Unsupported { feature, users }).collect())
}

async fn gateways(search: &Search<'_>, settings: &Settings) -> kube::Result<Vec<String>> {
    let is_upstreams = |class: &DynamicObject| {
        let mut serving = GATEWAY_CONTROLLERS.iter().filter(|(gate, _)| settings.gates.is_on(*gate));
        serving.any(|(_, controller)| class.data["spec"]["controllerName"] == *controller)
    };
    let classes = GroupVersionKind::gvk(GATEWAY_API, "v1", "GatewayClass");
    let classes = search.whole_cluster().keys(&classes, "", is_upstreams).await?;
    if classes.is_empty() {
        return Ok(Vec::new());
    }
    let is_served = |gateway: &DynamicObject| {
        classes.iter().any(|class| gateway.data["spec"]["gatewayClassName"] == class.name)
    };
    search.users(GroupVersionKind::gvk(GATEWAY_API, "v1", "Gateway"), "", is_served).await
}

struct Search<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
}

impl Search<'_> {
    fn whole_cluster(&self) -> Self {
        Self { client: self.client, namespace: None }
    }

    async fn namespaces(&self, labels: &str) -> kube::Result<Vec<String>> {
        let is_watched = |object: &DynamicObject| self.namespace.is_none_or(|name| object.name_any() == name);
        self.whole_cluster().users(GroupVersionKind::gvk("", "v1", "Namespace"), labels, is_watched).await
    }

    async fn users(
        &self,
        kind: GroupVersionKind,
        labels: &str,
        is_user: impl Fn(&DynamicObject) -> bool,
    ) -> kube::Result<Vec<String>> {
        Ok(self
            .keys(&kind, labels, is_user)
            .await?
            .iter()
            .map(|key| format!("{} {key}", kind.kind))
            .collect())
    }

    async fn keys(
        &self,
        kind: &GroupVersionKind,
        labels: &str,
        keep: impl Fn(&DynamicObject) -> bool,
    ) -> kube::Result<Vec<Key>> {
        let (client, resource) = (self.client.clone(), ApiResource::from_gvk(kind));
        let api: Api<DynamicObject> = match self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let (mut params, mut keys) = (ListParams::default().labels(labels).limit(PAGE_SIZE), Vec::new());
        loop {
            let page = match api.list(&params).await {
                // Without the CRD, or the right to read it, upstream could not be serving it either.
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => return Ok(keys),
                page => page?,
            };
            keys.extend(
                page.items.iter().filter(|object| keep(object)).map(|object| Key::of(&object.metadata)),
            );
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(keys);
            }
        }
    }
}
