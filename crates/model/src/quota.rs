//! The quotas that bound one load balancer.

use std::collections::{BTreeMap, BTreeSet};

use crate::observed::LiveLoadBalancer;
use crate::{Action, LoadBalancerType, Permission, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quota {
    /// Of an ALB, over all its listeners.
    Rules,
    Listeners(LoadBalancerType),
    /// Beside the listeners' default ones.
    Certificates(LoadBalancerType),
    /// Of one security group, for each address family.
    InboundRules,
    /// Of an ALB. AWS does not raise it.
    TargetGroups,
    /// Of an ALB, over all its target groups.
    Targets,
}

impl Quota {
    pub const OF_AN_ALB: [Self; 6] = [
        Self::Rules,
        Self::TargetGroups,
        Self::Targets,
        Self::Certificates(LoadBalancerType::Application),
        Self::Listeners(LoadBalancerType::Application),
        Self::InboundRules,
    ];

    /// The part of a quota that is to stay unused while there is a choice: room for growth, and for the rules and
    /// target groups that a change needs for a while.
    pub const fn less_headroom(limit: usize) -> usize {
        limit - limit.div_ceil(5)
    }

    /// Its name in metrics and reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::Rules => "rules",
            Self::Listeners(_) => "listeners",
            Self::Certificates(_) => "certificates",
            Self::InboundRules => "inbound_rules",
            Self::TargetGroups => "target_groups",
            Self::Targets => "targets",
        }
    }

    /// Its name in DescribeAccountLimits. EC2 has no such call.
    pub fn name(self) -> Option<String> {
        let (what, kind) = match self {
            Self::Rules => ("rules", LoadBalancerType::Application),
            Self::Listeners(kind) => ("listeners", kind),
            Self::Certificates(kind) => ("certificates", kind),
            Self::Targets => ("targets", LoadBalancerType::Application),
            Self::InboundRules | Self::TargetGroups => return None,
        };
        Some(format!("{what}-per-{kind}-load-balancer"))
    }

    /// What a new account has.
    pub const fn by_default(self) -> usize {
        match self {
            Self::Rules | Self::TargetGroups => 100,
            Self::Targets => 1000,
            Self::Listeners(_) => 50,
            Self::Certificates(_) => 25,
            Self::InboundRules => 60,
        }
    }

    /// What it counts.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Rules => "rules",
            Self::Listeners(_) => "listeners",
            Self::Certificates(_) => "certificates beside the default ones",
            Self::InboundRules => "inbound rules of one address family",
            Self::TargetGroups => "target groups",
            Self::Targets => "targets",
        }
    }

    /// How much of it a load balancer takes. Unset while that is unread, and for what is no part of one.
    pub fn used_by(self, live: &LiveLoadBalancer) -> Option<usize> {
        let listeners = live.listeners.iter();
        match self {
            Self::Listeners(kind) | Self::Certificates(kind) if kind != live.spec.kind => Some(0),
            Self::Rules => Some(listeners.map(|one| one.rules.len()).sum()),
            Self::Listeners(_) => Some(listeners.len()),
            Self::Certificates(_) => (listeners.filter(|one| one.spec.protocol.is_encrypted()))
                .map(|one| {
                    let default = one.spec.certificates.first().map(|first| &first.arn);
                    Some(one.sni_certificates.as_ref()?.iter().filter(|arn| Some(*arn) != default).count())
                })
                .sum(),
            Self::TargetGroups => {
                let actions = listeners.flat_map(|one| {
                    one.rules.iter().flat_map(|rule| &rule.spec.actions).chain(&one.spec.default_actions)
                });
                Some(actions.flat_map(Action::target_groups).collect::<BTreeSet<_>>().len())
            }
            Self::InboundRules | Self::Targets => None,
        }
    }
}

/// What is known of the account's quotas.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quotas {
    /// As AWS lists them, by name.
    pub read: BTreeMap<String, usize>,
    /// How much a load balancer had when AWS refused it more.
    pub learnt: BTreeMap<Quota, usize>,
}

/// A quota's value, by how it is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Read(usize),
    Learnt(usize),
    Assumed(usize),
}

impl Limit {
    pub fn value(self) -> usize {
        let (Self::Read(value) | Self::Learnt(value) | Self::Assumed(value)) = self;
        value
    }
}

impl Quotas {
    pub fn limit(&self, quota: Quota) -> Limit {
        if quota == Quota::TargetGroups {
            return Limit::Read(quota.by_default());
        }
        let read = quota.name().and_then(|name| self.read.get(&name)).copied().map(Limit::Read);
        read.or(self.learnt.get(&quota).copied().map(Limit::Learnt))
            .unwrap_or(Limit::Assumed(quota.by_default()))
    }
}

/// The least that these take of [`Quota::InboundRules`], for IPv4 and for IPv6. A prefix list takes more,
/// of a family that only AWS knows, and is not counted.
pub fn inbound_rules<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> [usize; 2] {
    permissions.into_iter().fold([0, 0], |[v4, v6], permission| match permission.source {
        Source::Cidr(ipnet::IpNet::V4(_)) => [v4 + 1, v6],
        Source::Cidr(ipnet::IpNet::V6(_)) => [v4, v6 + 1],
        Source::Group(_) => [v4 + 1, v6 + 1],
        Source::PrefixList(_) => [v4, v6],
    })
}
