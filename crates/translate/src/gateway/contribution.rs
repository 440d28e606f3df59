//! What each member brings to a Gateway's stack. This is stored data, and holds no secret.

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::gateway::{GatewaySpec, ListenerSpec, LoadBalancerSpec, TargetGroupSpec};
use albatross_api::{ServiceRef, TargetType};
use albatross_model::{Action, Condition, ObjectName, Protocol, Tags, TargetGroup, Transform};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::Controller;
use crate::ingress::matching::canonical;

/// One version of a member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Contribution(pub(super) Version);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Version {
    Gateway(Box<GatewayVersion>),
    Listeners(Vec<ListenerSpec>),
    Route(RouteVersion),
}

impl Contribution {
    pub(super) fn gateway(&self) -> Option<&GatewayVersion> {
        if let Version::Gateway(version) = &self.0 { Some(version) } else { None }
    }

    pub(super) fn listeners(&self) -> Option<&[ListenerSpec]> {
        match &self.0 {
            Version::Gateway(version) => Some(&version.spec.listeners),
            Version::Listeners(listeners) => Some(listeners),
            Version::Route(_) => None,
        }
    }

    pub(super) fn route(&self) -> Option<&RouteVersion> {
        if let Version::Route(version) = &self.0 { Some(version) } else { None }
    }
}

/// A Gateway's spec, with copies of the configuration that it names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct GatewayVersion {
    pub controller: Controller,
    pub spec: GatewaySpec,
    /// The class's and the Gateway's own, the one that wins first.
    pub configurations: Vec<(ObjectName, LoadBalancerSpec)>,
    /// Their default TargetGroupConfigurations, in the same order.
    pub defaults: Vec<(ObjectName, TargetGroupSpec)>,
    /// The `--watch-namespace` that it was built under.
    pub watched: Option<String>,
}

/// A route with every name looked up, so that it stays usable when the route or what it names is broken.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RouteVersion {
    /// The keys of the listeners that it is attached to.
    pub listeners: BTreeSet<String>,
    pub ports: BTreeMap<u16, RoutePort>,
    /// By resource ID.
    pub targets: BTreeMap<String, Box<Targets>>,
}

impl RouteVersion {
    pub fn rules(&self) -> impl Iterator<Item = &RouteRule> {
        self.ports.values().flat_map(|port| &port.rules)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RoutePort {
    pub protocol: Protocol,
    /// On an NLB there is one, with no conditions, or none if no backend is usable.
    pub rules: Vec<RouteRule>,
    /// Those that were found in ACM, or imported, for its hosts.
    pub certificates: BTreeSet<String>,
    /// The Secret that each imported one came from, by ARN. It needs a grant for as long as it is served.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, ObjectName>,
    /// Those that it had, and whose grant has gone.
    #[serde(skip)]
    pub revoked: BTreeSet<String>,
}

impl RoutePort {
    pub fn new(protocol: Protocol) -> Self {
        let (rules, certificates, secrets, revoked) = Default::default();
        Self { protocol, rules, certificates, secrets, revoked }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RouteRule {
    pub hosts: Hosts,
    pub precedence: Precedence,
    /// The index of the route's rule, and of the match within that.
    pub position: (usize, usize),
    pub conditions: Vec<Condition>,
    pub transforms: Vec<Transform>,
    pub actions: Vec<Action>,
    pub tags: Tags,
    /// The name and version of the Secret that an OIDC action takes its credentials from.
    pub secret: Option<(String, String)>,
}

impl RouteRule {
    /// Whether both are for the same requests, wherever those come from.
    pub fn has_match_of(&self, other: &Self) -> bool {
        let is_of_match = |one: &&Condition| !matches!(one, Condition::SourceIp { .. });
        let [own, others] = [self, other].map(|rule| canonical(&rule.conditions));
        own.iter().filter(is_of_match).eq(others.iter().filter(is_of_match))
    }
}

/// Unset means any host.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Hosts {
    /// The hostname of the rule's listener, where listeners are isolated from each other.
    pub listener: Option<String>,
    pub route: Option<String>,
}

/// How specific a match is. The greater comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Precedence {
    pub path: PathKind,
    /// Of the path, or of the gRPC service and method.
    pub lengths: (usize, usize),
    pub has_method: bool,
    pub headers: usize,
    pub query_parameters: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum PathKind {
    #[default]
    Any,
    /// Where upstream puts a regular expression.
    LateRegex,
    Prefix,
    Regex,
    Exact,
}

/// A target group, and what fills it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Targets {
    pub group: TargetGroup,
    /// Unset for a live group with no binding, whose targets stay as they are.
    pub backend: Option<Backend>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Backend {
    Service(ServiceBackend),
    Gateway { name: ObjectName, arn: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ServiceBackend {
    pub namespace: String,
    pub service: ServiceRef,
    pub target_type: TargetType,
    pub traffic_port: IntOrString,
    pub node_selector: Option<LabelSelector>,
    pub is_multi_cluster: bool,
}

impl Backend {
    /// Its group and kind, as a ReferenceGrant names them, and its name.
    pub fn object(&self) -> ((&'static str, &'static str), ObjectName) {
        match self {
            Self::Service(one) => (("", "Service"), ObjectName::new(&one.namespace, &one.service.name)),
            Self::Gateway { name, .. } => ((albatross_api::gateway::API_GROUP, "Gateway"), name.clone()),
        }
    }
}
