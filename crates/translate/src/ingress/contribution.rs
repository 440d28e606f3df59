//! What one Ingress brings to its group. This is stored data: see [`Contribution::FORMAT`].

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::{ServiceRef, TargetType};
use albatross_model::{
    Action, Attributes, Condition, HealthCheck, IpAddressType, MutualAuthentication, Protocol, Redirect,
    Scheme, Tags, TargetGroup, TargetGroupToken, Transform,
};
use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct whose fields are stored under fixed names, and left out while they are empty.
macro_rules! record {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident as $stored:literal: $type:ty,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        $visibility struct $name {$(
            $(#[$field_meta])*
            #[serde(rename = $stored, skip_serializing_if = "is_default")]
            pub(super) $field: $type,
        )+}
    };
}

record! {
    /// One Ingress, built alone. Every name in it is looked up already, so it stays usable when the
    /// Ingress is broken or its Services are gone. It holds no secret, no `--default-tags` and no ID
    /// of the backend security group.
    pub struct Contribution {
        ingress as "ingress": String,
        order as "order": i32,
        /// In a group, the name of its IngressClassParams, or empty if it has none. Unset if not known.
        params as "params": Option<String>,
        alb as "alb": AlbSettings,
        class as "class": ClassSettings,
        frontend_nlb as "nlb": NlbSettings,
        tags as "tags": Tags,
        ports as "ports": BTreeMap<u16, Port>,
        certificates as "certs": Vec<String>,
        /// It asks for a Secret to be imported, so its namespace may answer HTTP challenges.
        imports as "imports": bool,
        /// One of its Secrets has no certificate yet, so its HTTPS ports may stay closed.
        awaits_secret as "awaitsSecret": bool,
        ssl_policy as "sslPolicy": Option<String>,
        cidrs as "cidrs": BTreeSet<IpNet>,
        prefix_lists as "prefixLists": BTreeSet<String>,
        /// In the order of precedence. Each goes on every port.
        routes as "rules": Vec<Route>,
        default_backend as "default": Option<Backend>,
        /// By resource ID. Boxed, since a map has room for eleven values even if it holds one.
        targets as "targets": BTreeMap<String, Box<Targets>>,
        /// Where hosts have owners: for each of its hosts that another namespace served first, a number that is
        /// above that namespace's. A host that is not listed has 0.
        arrivals as "arrivals": BTreeMap<String, u32>,
    }
}

impl Contribution {
    /// Goes up whenever a stored contribution would be misread.
    pub const FORMAT: u32 = 1;

    pub(super) fn namespace(&self) -> &str {
        self.ingress.split('/').next().unwrap_or_default()
    }

    /// Its place in its group.
    pub(super) fn rank(&self) -> (i32, &str) {
        (self.order, &self.ingress)
    }

    /// Whether its CIDRs or prefix lists keep anyone out.
    pub(super) fn restricts_sources(&self) -> bool {
        narrows(&self.cidrs) || !self.prefix_lists.is_empty()
    }

    pub(super) fn backends(&self) -> impl Iterator<Item = &Backend> {
        self.routes.iter().map(|route| &route.backend).chain(&self.default_backend)
    }

    /// Its own target groups and those that it names by ARN, with repeats.
    pub(super) fn target_groups(&self) -> impl Iterator<Item = &TargetGroupToken> {
        self.backends().flat_map(|backend| &backend.action).flat_map(Action::target_groups)
    }
}

/// Whether the CIDRs leave out some addresses of a family that they name.
pub(super) fn narrows(cidrs: &BTreeSet<IpNet>) -> bool {
    let open: Vec<_> = cidrs.iter().filter(|cidr| cidr.prefix_len() == 0).collect();
    cidrs.iter().any(|cidr| !open.iter().any(|all| all.contains(cidr)))
}

record! {
    /// Settings of the ALB, on which the members that have them must agree.
    pub(super) struct AlbSettings {
        name as "name": Option<String>,
        scheme as "scheme": Option<Scheme>,
        ip_address_type as "ipType": Option<IpAddressType>,
        subnet_ids as "subnets": Option<Vec<String>>,
        subnet_tags as "subnetTags": Option<BTreeMap<String, Vec<String>>>,
        security_group_ids as "sgs": Option<Vec<String>>,
        manage_backend_rules as "backendRules": Option<bool>,
        customer_owned_pool as "coipPool": Option<String>,
        ipam_pool as "ipamPool": Option<String>,
        attributes as "attrs": Attributes,
        capacity as "capacity": Option<i32>,
        ssl_redirect as "sslRedirect": Option<u16>,
        /// Empty detaches, as with the next two.
        web_acl as "waf": Option<String>,
        /// The ARN of the ACL that was given by name.
        named_web_acl as "wafByName": Option<String>,
        classic_web_acl as "wafClassic": Option<String>,
        shield as "shield": Option<bool>,
    }
}

/// The name within a web ACL's ARN, or all of the text if it is no such ARN.
pub(super) fn web_acl_name(arn: &str) -> &str {
    arn.split_once("/webacl/").and_then(|(_, rest)| rest.split('/').next()).unwrap_or(arn)
}

record! {
    /// Settings of the class that override the whole group's, if this member is its first.
    pub(super) struct ClassSettings {
        attributes as "attrs": Attributes,
        capacity as "capacity": Option<i32>,
        ipam_pool as "ipamPool": Option<String>,
    }
}

record! {
    /// Settings of the NLB in front of the ALB.
    pub(super) struct NlbSettings {
        enabled as "on": Option<bool>,
        scheme as "scheme": Option<Scheme>,
        subnet_ids as "subnets": Option<Vec<String>>,
        allocations as "eips": Option<Vec<String>>,
        security_group_ids as "sgs": Option<Vec<String>>,
        attributes as "attrs": Option<Attributes>,
        tags as "tags": Option<Tags>,
        /// From the NLB's port to the ALB's. Unset maps each of the member's ports to itself.
        port_mapping as "ports": Option<BTreeMap<u16, u16>>,
        /// Only the fields that the member sets.
        health_check as "health": HealthCheck,
    }
}

record! {
    pub(super) struct Port {
        is_https as "https": bool,
        mutual_authentication as "mtls": Option<MutualAuthentication>,
        attributes as "attrs": Attributes,
        /// These override the others', if this member is the first on the port.
        class_attributes as "classAttrs": Attributes,
    }
}

impl Port {
    pub fn protocol(&self) -> Protocol {
        if self.is_https { Protocol::Https } else { Protocol::Http }
    }
}

record! {
    /// One path of the Ingress.
    pub(super) struct Route {
        /// Its index in `spec.rules`, and in that entry's `paths`.
        position as "at": (usize, usize),
        conditions as "if": Vec<Condition>,
        transforms as "rewrite": Vec<Transform>,
        backend as "then": Backend,
        passes as "passes": Passes,
        /// It takes only ACME's HTTP challenges, to a Service that gets nothing else from this Ingress.
        is_challenge as "acme": bool,
    }
}

/// Whose wider forwards a route may move ahead of, where they would take all of its requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Passes {
    #[default]
    Nobody,
    /// Its own Ingress's, as the Ingress API gives the most specific path precedence.
    Ingress,
    /// Those of its namespace and `group.order`, as it protects something.
    Namespace,
}

pub(super) fn path_field((rule, path): (usize, usize)) -> String {
    format!("spec.rules[{rule}].http.paths[{path}]")
}

record! {
    pub(super) struct Backend {
        /// Authentication, for HTTPS listeners only. It holds no credentials.
        guard as "guard": Option<Action>,
        secret as "secret": Option<SecretVersion>,
        /// Unset only while the member is refused.
        action as "do": Option<Action>,
        /// What HTTP listeners do in place of `action`, since they cannot run the guard.
        on_http as "http": Option<Action>,
    }
}

impl Backend {
    /// What is done in the end with a request to a listener of this protocol.
    pub fn action_on(&self, protocol: Protocol) -> Option<&Action> {
        self.on_http.as_ref().filter(|_| protocol == Protocol::Http).or(self.action.as_ref())
    }

    pub fn forwards(&self) -> bool {
        matches!(self.action, Some(Action::Forward { .. }))
    }

    /// Whether it answers with an error of its own.
    pub fn denies(&self) -> bool {
        matches!(&self.action, Some(Action::FixedResponse { config }) if !config.status_code.starts_with('2'))
    }

    pub fn https_redirect(&self) -> Option<&Redirect> {
        match &self.action {
            Some(Action::Redirect { config }) if config.protocol.as_deref() == Some("HTTPS") => Some(config),
            _ => None,
        }
    }
}

record! {
    /// The Secret that an OIDC guard takes its credentials from.
    pub(super) struct SecretVersion {
        name as "name": String,
        version as "version": String,
    }
}

/// A target group, and what its binding needs besides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Targets {
    #[serde(rename = "group")]
    pub group: TargetGroup,
    #[serde(rename = "type")]
    pub target_type: TargetType,
    #[serde(rename = "service")]
    pub service: ServiceRef,
    /// The Service has both address families, so either will do.
    #[serde(rename = "dualStack", default, skip_serializing_if = "is_default")]
    pub is_dual_stack: bool,
    /// The ports to open on the backends.
    #[serde(rename = "open")]
    pub backend_ports: Vec<IntOrString>,
    #[serde(rename = "nodes", default, skip_serializing_if = "is_default")]
    pub node_labels: Option<BTreeMap<String, String>>,
    #[serde(rename = "multiCluster", default, skip_serializing_if = "is_default")]
    pub is_multi_cluster: bool,
}
