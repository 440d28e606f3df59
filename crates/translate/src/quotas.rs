//! Whether a load balancer would stay within AWS's quotas.

use albatross_model::facts::Query;
use albatross_model::{Facts, Limit, Model, Observed, Quota, inbound_rules};

use crate::{Fault, Stop};

/// What a load balancer that would pass a quota may have at most.
pub struct Bound {
    pub most: usize,
    /// It is only a new account's quota, so the change is tried.
    pub is_assumed: bool,
    pub fault: Fault,
}

/// The bound that `wanted` exceeds, if any. What is live fits, so only growth needs the quota looked up.
pub fn exceeded(facts: &Facts, live: &Observed, quota: Quota, wanted: usize) -> Result<Option<Bound>, Stop> {
    let known = used(live, quota);
    let used = known.unwrap_or_default();
    if wanted <= used {
        return Ok(None);
    }
    let limit = match quota {
        Quota::InboundRules => Limit::Assumed(quota.by_default()),
        _ => facts.limit(quota).ok_or_else(|| Stop::Needs([Query::Quotas].into()))?,
    };
    let (most, source, after_raising) = match limit {
        Limit::Read(most) => (most.max(used), "the account's quota", ""),
        // It has been raised, or may have been, by an amount that is unknown.
        Limit::Learnt(most) | Limit::Assumed(most) if used > most || known.is_none() => return Ok(None),
        Limit::Learnt(most) => (
            most,
            "the quota that a refusal by AWS has shown",
            " and then restart the controller or allow it elasticloadbalancing:DescribeAccountLimits",
        ),
        Limit::Assumed(most) => (most, "a new account's quota, which is only assumed here", ""),
    };
    let fault = Fault::new(
        format!("with it the load balancer would have more than {most} {}, {source}", quota.noun()),
        format!("use fewer, or raise the quota in Service Quotas{after_raising}"),
    );
    Ok((wanted > most).then_some(Bound { most, is_assumed: matches!(limit, Limit::Assumed(_)), fault }))
}

/// The most that one of a stack's load balancers or security groups takes. Unset while that is unread.
pub fn used(live: &Observed, quota: Quota) -> Option<usize> {
    let each: Option<Vec<_>> = match quota {
        Quota::InboundRules => {
            Some(live.security_groups.iter().flat_map(|group| inbound_rules(&group.ingress)).collect())
        }
        _ => live.load_balancers.iter().map(|one| quota.used_by(one)).collect(),
    };
    Some(each?.into_iter().max().unwrap_or_default())
}

/// What a model takes of each quota.
pub fn demands(model: &Model) -> Vec<(Quota, usize)> {
    let mut demands = vec![(Quota::Rules, model.rules.len())];
    for (id, load_balancer) in &model.load_balancers {
        let listeners = model.listeners_of(id);
        let certificates = listeners.iter().map(|(_, one)| one.certificates.len().saturating_sub(1));
        demands.push((Quota::Certificates(load_balancer.kind), certificates.sum()));
        demands.push((Quota::Listeners(load_balancer.kind), listeners.len()));
    }
    let groups = model.security_groups.values().flat_map(|group| inbound_rules(&group.ingress));
    demands.extend(groups.max().map(|most| (Quota::InboundRules, most)));
    demands
}
