//! The listeners and targets that load balancers forward by, kept from an earlier moment.

use std::collections::BTreeMap;
use std::mem;

use crate::account::{Account, Listener, TargetGroup};
use crate::api::Context;

/// By the load balancer's ARN.
pub(crate) struct Wiring(BTreeMap<String, (Vec<Listener>, Vec<TargetGroup>)>);

impl Wiring {
    /// That of all ALBs, or of all NLBs.
    pub fn of(account: &Account, is_alb: bool) -> Self {
        let balancers = account.load_balancers.values().filter(|it| it.is_application() == is_alb);
        let wired = balancers.map(|it| {
            let groups = it.target_groups.iter().filter_map(|arn| account.target_groups.get(arn));
            (it.arn.clone(), (it.listeners.clone(), groups.cloned().collect()))
        });
        Self(wired.collect())
    }

    /// Runs `send` with these listeners and groups in place of a load balancer's present ones. Security groups,
    /// addresses and backends are as they are now, and health follows them.
    pub fn apply<T>(&mut self, cx: &mut Context, dns_name: &str, send: impl FnOnce(&mut Context) -> T) -> T {
        let Some(balancer) = cx.account.load_balancer_at(dns_name) else {
            return send(cx);
        };
        let arn = balancer.arn.clone();
        let (listeners, groups) = self.0.entry(arn.clone()).or_default();
        let mut swap_listeners = |account: &mut Account| {
            if let Some(balancer) = account.load_balancers.get_mut(&arn) {
                mem::swap(&mut balancer.listeners, listeners);
            }
        };

        swap_listeners(cx.account);
        let present: Vec<_> = groups
            .drain(..)
            .map(|it| (it.arn.clone(), cx.account.target_groups.insert(it.arn.clone(), it)))
            .collect();
        let outcome = send(cx);
        for (arn, group) in present {
            groups.extend(cx.account.target_groups.remove(&arn));
            cx.account.target_groups.extend(group.map(|group| (arn, group)));
        }
        swap_listeners(cx.account);
        outcome
    }
}
