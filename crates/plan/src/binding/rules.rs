//! The rules that let load balancers into the security groups of their targets.
//!
//! Many bindings share a group, and their wants are merged into a few rules. So a rule can be added
//! as soon as one binding is known to need it, and removed only when all are known not to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use albatross_api::{Networking, NetworkingPeer, NetworkingPort, NetworkingProtocol};
use albatross_model::Source;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Pod;

/// The description of the rules that bindings own.
pub const MARKER: &str = "elbv2.k8s.aws/targetGroupBinding=shared";

/// Whether a rule of this description belongs to bindings.
pub fn is_marked(description: &str) -> bool {
    description.split(',').any(|pair| pair.rsplit(char::is_whitespace).next() == Some(MARKER))
}

/// A source and a protocol. Rules are merged, and held back, only within one of these.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flow {
    pub source: Source,
    pub protocol: NetworkingProtocol,
}

/// One inbound TCP or UDP rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    pub flow: Flow,
    pub from_port: u16,
    pub to_port: u16,
}

impl Rule {
    /// Whether everything that `other` lets in is let in by this rule.
    pub fn covers(&self, other: &Self) -> bool {
        self.from_port <= other.from_port && other.to_port <= self.to_port && self.flow == other.flow
    }

    fn widen(&mut self, other: &Self) {
        self.from_port = self.from_port.min(other.from_port);
        self.to_port = self.to_port.max(other.to_port);
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} {}-{} from ", self.flow.protocol, self.from_port, self.to_port)?;
        match &self.flow.source {
            Source::Cidr(cidr) => cidr.fmt(to),
            Source::Group(id) | Source::PrefixList(id) => id.fmt(to),
        }
    }
}

/// A mistake in `spec.networking`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NetworkingError {
    #[error("spec.networking: a peer has neither ipBlock nor securityGroup; set one")]
    EmptyPeer,
    #[error("spec.networking: {0:?} is not a CIDR; write it like 10.0.0.0/16")]
    Cidr(String),
    #[error("spec.networking: {0} is not a port; use 1 to 65535, or leave it out for all ports")]
    Port(i32),
    #[error("spec.networking: port {0:?} is a name, which instance targets cannot have; use its number")]
    NamedNodePort(String),
    #[error(
        "spec.networking: Pod {pod:?} has no container port named {name:?}; declare it or use its number"
    )]
    UnknownName { pod: Box<str>, name: String },
}

fn flow(peer: &NetworkingPeer, port: &NetworkingPort) -> Result<Flow, NetworkingError> {
    let source = match (&peer.security_group, &peer.ip_block) {
        (Some(group), _) => Source::Group(group.group_id.clone()),
        (None, Some(block)) => {
            let cidr: ipnet::IpNet =
                block.cidr.parse().map_err(|_| NetworkingError::Cidr(block.cidr.clone()))?;
            Source::Cidr(cidr.trunc())
        }
        (None, None) => return Err(NetworkingError::EmptyPeer),
    };
    Ok(Flow { source, protocol: port.protocol.unwrap_or_default() })
}

fn pairs(networking: &Networking) -> impl Iterator<Item = (&NetworkingPeer, &NetworkingPort)> {
    networking.ingress.iter().flat_map(|rule| itertools::iproduct!(&rule.from, &rule.ports))
}

/// Every flow for which the binding could want a rule, whatever its endpoints turn out to be.
pub fn flows(networking: &Networking) -> impl Iterator<Item = Flow> {
    pairs(networking).filter_map(|(peer, port)| flow(peer, port).ok())
}

/// The rules that one endpoint needs: a Pod's, or with `None` a node's.
pub fn for_endpoint(
    networking: &Networking,
    pod: Option<&Pod>,
) -> impl Iterator<Item = Result<Rule, NetworkingError>> {
    pairs(networking).map(move |(peer, port)| {
        let number = match (&port.port, pod) {
            (None, _) => None,
            (Some(IntOrString::Int(number)), _) => {
                Some(u16::try_from(*number).map_err(|_| NetworkingError::Port(*number))?)
            }
            (Some(IntOrString::String(name)), None) => {
                return Err(NetworkingError::NamedNodePort(name.clone()));
            }
            (Some(IntOrString::String(name)), Some(pod)) => {
                Some(pod.port_named(name).ok_or_else(|| NetworkingError::UnknownName {
                    pod: pod.name.clone(),
                    name: name.clone(),
                })?)
            }
        };
        let (from_port, to_port) = number.map_or((0, u16::MAX), |number| (number, number));
        Ok(Rule { flow: flow(peer, port)?, from_port, to_port })
    })
}

/// What one binding, or all of them, want of one security group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wants {
    /// To be authorized.
    pub needed: BTreeSet<Rule>,
    /// Not worth authorizing, but not to be taken away yet: traffic may still be on its way.
    pub kept: BTreeSet<Rule>,
}

/// The TCP and UDP rules of a security group, each with whether it belongs to bindings.
pub type LiveRules = BTreeMap<Rule, bool>;

/// Whether some live rule lets in all that `want` asks for.
pub fn is_covered(want: &Rule, live: &LiveRules) -> bool {
    live.keys().any(|rule| rule.covers(want))
}

/// The calls to make on one security group, in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleChanges {
    pub authorize: Vec<Rule>,
    pub revoke: Vec<Rule>,
    /// Whether there may be more to do once the unknown flows are known.
    pub deferred: bool,
}

/// The calls that give a group the rules that are wanted.
///
/// `unknown` holds the flows of bindings whose wants are not known in full. With `ranges`, the ports
/// wanted by one source group become a single rule, from the lowest to the highest.
pub fn changes(wants: &Wants, unknown: &BTreeSet<Flow>, live: &LiveRules, ranges: bool) -> RuleChanges {
    let merges = |rule: &Rule| ranges && matches!(rule.flow.source, Source::Group(_));
    let mut desired: Vec<Rule> = Vec::new();
    for want in &wants.needed {
        let want = match merges(want) && want.to_port == 0 {
            true => Rule { to_port: u16::MAX, ..want.clone() },
            false => want.clone(),
        };
        match desired.last_mut() {
            Some(range) if merges(&want) && range.flow == want.flow => range.widen(&want),
            _ => desired.push(want),
        }
    }

    let stranded: Vec<_> =
        wants.kept.iter().filter(|kept| !desired.iter().any(|rule| rule.covers(kept))).collect();
    let surplus =
        live.iter().filter(|&(rule, &ours)| ours && !desired.contains(rule)).map(|(rule, _)| rule.clone());
    let (spared, revoke): (Vec<_>, Vec<_>) = surplus
        .partition(|rule| unknown.contains(&rule.flow) || stranded.iter().any(|kept| rule.covers(kept)));

    let mut authorize = Vec::new();
    for mut rule in desired.into_iter().filter(|rule| !live.contains_key(rule)) {
        let partial = unknown.contains(&rule.flow);
        // With only some wants known the range would come out too narrow, so any cover will do.
        let is_served = |want: &Rule| match partial {
            true => is_covered(want, live),
            false => spared.iter().any(|spared| spared.covers(want)),
        };
        if wants.needed.iter().filter(|want| rule.covers(want)).all(is_served) {
            continue;
        }
        if partial && merges(&rule) {
            let flow = rule.flow.clone();
            spared.iter().filter(|spared| spared.flow == flow).for_each(|spared| rule.widen(spared));
        }
        authorize.push(rule);
    }
    let is_unknown = |rule: &Rule| unknown.contains(&rule.flow);
    let deferred = spared.iter().chain(&wants.needed).any(is_unknown);
    RuleChanges { authorize, revoke, deferred }
}
