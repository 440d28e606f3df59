//! Everything that the account holds.

pub(crate) mod accelerator;
mod acm;
mod dns;
pub(crate) mod ec2;
pub(crate) mod elb;
pub(crate) mod rule;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::time::Instant;

use ipnet::IpNet;

pub(crate) use self::accelerator::*;
pub(crate) use self::acm::*;
pub(crate) use self::dns::*;
pub(crate) use self::ec2::*;
pub(crate) use self::elb::*;
pub(crate) use self::rule::*;
use crate::error::{ApiError, Result};

pub const ACCOUNT_ID: &str = "123456789012";
/// The account's region, unless the call that makes its first resource is signed for another.
pub const REGION: &str = "us-west-2";

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub(crate) struct Role {
    pub external_id: Option<String>,
}

/// Maps are keyed by ARN or ID.
#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    pub region: String,
    /// Counted by kind, so that a scene gets the same IDs whatever a controller has made meanwhile.
    serials: BTreeMap<&'static str, u64>,

    pub load_balancers: BTreeMap<String, LoadBalancer>,
    /// DNS name to ARN.
    pub dns_names: HashMap<String, String>,
    pub target_groups: BTreeMap<String, TargetGroup>,
    /// ARN to name.
    pub trust_stores: BTreeMap<String, String>,
    /// Until when a deleted load balancer still holds a security group or a target group.
    pub lingering: HashMap<String, Instant>,

    pub vpcs: BTreeMap<String, Vpc>,
    /// Name to type.
    pub extra_zones: BTreeMap<String, String>,
    pub subnets: BTreeMap<String, Subnet>,
    pub route_tables: BTreeMap<String, RouteTable>,
    pub security_groups: BTreeMap<String, SecurityGroup>,
    pub instances: BTreeMap<String, Instance>,
    pub interfaces: BTreeMap<String, Interface>,
    /// For each VPC, the interface that holds an address or a prefix.
    pub holders: HashMap<String, HashMap<IpNet, String>>,
    pub prefix_lists: BTreeMap<String, PrefixList>,
    pub elastic_ips: BTreeSet<String>,

    pub certificates: BTreeMap<String, Certificate>,
    /// These only grow: deleting a certificate gives none of the yearly quota back.
    pub imports_this_year: usize,
    pub requests_this_year: usize,
    /// The certificate that each idempotency token made, and when.
    pub request_tokens: HashMap<String, (String, Instant)>,
    pub private_authorities: BTreeSet<String>,
    pub hosted_zones: BTreeMap<String, HostedZone>,

    pub accelerators: BTreeMap<String, Accelerator>,
    /// The ARN that each idempotency token of Global Accelerator made, and when.
    pub accelerator_tokens: HashMap<String, (String, Instant)>,

    /// ARN to name.
    pub web_acls: BTreeMap<String, String>,
    /// ID to name.
    pub classic_web_acls: BTreeMap<String, String>,
    pub shield_subscribed: bool,
    pub roles: BTreeMap<String, Role>,
    /// Target groups that only a role can see, and that role.
    pub reserved: HashMap<String, String>,
}

/// A number that looks random, and is the same in every run.
pub(crate) fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub(crate) fn uuid_from(bits: u64) -> String {
    let hex = format!("{bits:016x}{:016x}", digest(bits));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-")
}

impl Account {
    pub fn is_empty(&self) -> bool {
        self.serials.is_empty()
    }

    pub fn next_id(&mut self, kind: &'static str) -> u64 {
        let serial = self.serials.entry(kind).or_default();
        *serial += 1;
        digest((kind, *serial))
    }

    pub fn ec2_id(&mut self, kind: &'static str) -> String {
        format!("{kind}-{:017x}", self.next_id(kind))
    }

    pub fn uuid(&mut self, kind: &'static str) -> String {
        uuid_from(self.next_id(kind))
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{ACCOUNT_ID}:{resource}", self.region)
    }

    /// A new ARN of the form `kind/path/id`.
    pub fn elb_arn(&mut self, kind: &'static str, path: &str) -> String {
        let id = self.next_id(kind);
        self.arn("elasticloadbalancing", &format!("{kind}/{path}/{id:016x}"))
    }

    /// Whether any resource that a controller can create has this ARN or ID.
    pub fn has(&self, id: &str) -> bool {
        self.tags(id).is_some()
    }

    /// The tags of a resource that a controller can create.
    pub fn tags(&self, id: &str) -> Option<&Tags> {
        match elb_kind(id) {
            Some("loadbalancer") => self.load_balancers.get(id).map(|it| &it.tags),
            Some("targetgroup") => self.target_groups.get(id).map(|it| &it.tags),
            Some("listener") => self.listener(id).ok().map(|(_, it)| &it.tags),
            Some("listener-rule") => self
                .rule(id)
                .ok()
                .map(|(_, listener, rule)| rule.map_or(&listener.default_rule_tags, |it| &it.tags)),
            _ if is_certificate(id) => self.certificates.get(id).map(|it| &it.tags),
            _ => self.security_groups.get(id).map(|it| &it.tags),
        }
    }

    pub fn load_balancer(&self, arn: &str) -> Result<&LoadBalancer> {
        self.load_balancers.get(arn).ok_or_else(|| not_found("loadbalancer", arn))
    }

    pub fn load_balancer_mut(&mut self, arn: &str) -> Result<&mut LoadBalancer> {
        self.load_balancers.get_mut(arn).ok_or_else(|| not_found("loadbalancer", arn))
    }

    pub fn load_balancer_at(&self, dns_name: &str) -> Option<&LoadBalancer> {
        self.load_balancers.get(self.dns_names.get(dns_name)?)
    }

    pub fn target_group(&self, arn: &str) -> Result<&TargetGroup> {
        self.target_groups.get(arn).ok_or_else(|| not_found("targetgroup", arn))
    }

    pub fn target_group_mut(&mut self, arn: &str) -> Result<&mut TargetGroup> {
        self.target_groups.get_mut(arn).ok_or_else(|| not_found("targetgroup", arn))
    }

    pub fn listener(&self, arn: &str) -> Result<(&LoadBalancer, &Listener)> {
        self.load_balancers
            .get(&balancer_of(arn))
            .and_then(|balancer| Some((balancer, balancer.listeners.iter().find(|it| it.arn == arn)?)))
            .ok_or_else(|| not_found("listener", arn))
    }

    pub fn listener_mut(&mut self, arn: &str) -> Result<&mut Listener> {
        self.load_balancers
            .get_mut(&balancer_of(arn))
            .and_then(|balancer| balancer.listeners.iter_mut().find(|it| it.arn == arn))
            .ok_or_else(|| not_found("listener", arn))
    }

    /// The rule is `None` for a listener's default rule.
    pub fn rule(&self, arn: &str) -> Result<(&LoadBalancer, &Listener, Option<&Rule>)> {
        let missing = || not_found("listener-rule", arn);
        let (balancer, listener) = self.listener(&listener_of(arn)).map_err(|_| missing())?;
        match listener.rules.iter().find(|rule| rule.arn == arn) {
            None if arn != listener.default_rule_arn() => Err(missing()),
            rule => Ok((balancer, listener, rule)),
        }
    }

    pub fn rule_mut(&mut self, arn: &str) -> Result<&mut Rule> {
        let listener = self.listener_mut(&listener_of(arn)).ok();
        listener
            .and_then(|listener| listener.rules.iter_mut().find(|rule| rule.arn == arn))
            .ok_or_else(|| not_found("listener-rule", arn))
    }

    /// The interface that holds an address, singly or in a delegated prefix.
    pub fn interface_with(&self, vpc_id: &str, address: IpAddr) -> Option<&Interface> {
        let holders = self.holders.get(vpc_id)?;
        let prefix = IpNet::new(address, if address.is_ipv4() { 28 } else { 80 }).ok()?.trunc();
        self.interfaces.get(holders.get(&address.into()).or_else(|| holders.get(&prefix))?)
    }

    /// The type of a zone, if it exists.
    pub fn zone_type(&self, zone: &str) -> Option<&str> {
        match zone.strip_prefix(&self.region) {
            Some("a" | "b" | "c" | "d" | "e" | "f") => Some("availability-zone"),
            _ => self.extra_zones.get(zone).map(String::as_str),
        }
    }
}

/// The resource type in an ELBv2 ARN, such as `listener`.
pub(crate) fn elb_kind(arn: &str) -> Option<&str> {
    let resource = arn.strip_prefix("arn:aws:elasticloadbalancing:")?.splitn(3, ':').nth(2)?;
    Some(resource.split_once('/')?.0)
}

fn parent(arn: &str, kind: &str, parent_kind: &str) -> String {
    arn.rsplit_once('/').unwrap_or_default().0.replacen(kind, parent_kind, 1)
}

pub(crate) fn balancer_of(listener_arn: &str) -> String {
    parent(listener_arn, ":listener/", ":loadbalancer/")
}

pub(crate) fn listener_of(rule_arn: &str) -> String {
    parent(rule_arn, ":listener-rule/", ":listener/")
}

/// The error for a missing ELBv2 resource of this type, or for text that is not such an ARN.
pub(crate) fn not_found(kind: &str, arn: &str) -> ApiError {
    let (code, noun) = match kind {
        "loadbalancer" => ("LoadBalancerNotFound", "load balancer"),
        "targetgroup" => ("TargetGroupNotFound", "target group"),
        "listener" => ("ListenerNotFound", "listener"),
        "listener-rule" => ("RuleNotFound", "rule"),
        "truststore" => ("TrustStoreNotFound", "trust store"),
        _ => return ApiError::new("ValidationError", format!("'{arn}' is not a valid ARN")),
    };
    if elb_kind(arn) == Some(kind) {
        ApiError::new(code, format!("The {noun} '{arn}' was not found"))
    } else {
        ApiError::new("ValidationError", format!("'{arn}' is not a valid {noun} ARN"))
    }
}

/// The error for a missing EC2 resource.
pub(crate) fn ec2_not_found(id: &str) -> ApiError {
    let (code, noun) = match id.split_once('-').unwrap_or_default().0 {
        "vpc" => ("InvalidVpcID.NotFound", "vpc ID"),
        "subnet" => ("InvalidSubnetID.NotFound", "subnet ID"),
        "sg" => ("InvalidGroup.NotFound", "security group"),
        "i" => ("InvalidInstanceID.NotFound", "instance ID"),
        "eni" => ("InvalidNetworkInterfaceID.NotFound", "networkInterface ID"),
        "rtb" => ("InvalidRouteTableID.NotFound", "routeTable ID"),
        "pl" => ("InvalidPrefixListID.NotFound", "prefix list ID"),
        _ => return ApiError::new("InvalidID", format!("The ID '{id}' is not valid")),
    };
    ApiError::new(code, format!("The {noun} '{id}' does not exist"))
}
