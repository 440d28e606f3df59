//! The gauges of how much of each quota is used and allowed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use albatross_aws::CloudFacts;
use albatross_model::facts::Query;
use albatross_model::{Limit, Quota, StackId};
use albatross_runtime::metrics;
use albatross_translate::Usage;
use parking_lot::Mutex;

use crate::Context;
use crate::binding::Watches;

/// What a stack's last pass found.
pub(super) struct Reading {
    pub usage: Usage,
    pub rule_limit: Option<usize>,
    pub most_albs: Option<u16>,
}

pub(super) struct Usages(Arc<Mutex<HashMap<StackId, Reading>>>);

impl Usages {
    pub fn export(context: &Context, watches: Watches) -> Self {
        let gauges =
            |name: &str, help| metrics::gauges(&format!("albatross_{name}"), help, ["stack", "quota"]);
        let used = gauges("quota_used", "How much of a quota a load balancer, or a group, takes");
        let allowed = gauges("quota_allowed", "How much of a quota a load balancer, or a group, may take");
        let help = "How much of a shared load balancer's quota a namespace takes";
        let shares = metrics::gauges(
            "albatross_namespace_quota_used",
            help,
            ["group", "stack", "object_namespace", "quota"],
        );
        let help = "How much of a quota a namespace may take in a group";
        let allowances = metrics::gauges(
            "albatross_namespace_quota_allowed",
            help,
            ["group", "object_namespace", "quota"],
        );
        let (all, cloud) =
            (Arc::new(Mutex::new(HashMap::<StackId, Reading>::new())), context.inventory.facts().clone());
        let readings = all.clone();
        metrics::on_scrape(move || {
            [&used, &allowed].into_iter().for_each(|family| family.clear());
            shares.clear();
            allowances.clear();
            let mut groups = BTreeMap::new();
            for (stack, reading) in readings.lock().iter() {
                let usage = reading.usage.with_targets(|service, kind| watches.count_targets(service, kind));
                let (name, is_shared) = (stack.to_string(), stack.is_shared() || stack.has_dependents());
                // Thousands of stacks that have one small owner each would swamp the metrics.
                let is_notable =
                    |(quota, count): &(&Quota, &usize)| is_shared || **count * 2 > quota.by_default();
                for (quota, count) in
                    usage.total.iter().filter(is_notable).filter(|_| stack.owns_load_balancer())
                {
                    used.with([&name, quota.label()]).set(*count as i64);
                    if let Some(limit) = limit(&cloud, *quota, *count) {
                        allowed.with([&name, quota.label()]).set(limit as i64);
                    }
                }
                let group = stack.group().map_or(name.as_str(), |(group, _)| group);
                for ((quota, namespace), count) in usage.by_namespace.iter().filter(|_| is_shared) {
                    shares.with([group, &name, namespace, quota.label()]).set(*count as i64);
                    if let Some(limit) = reading.rule_limit.filter(|_| *quota == Quota::Rules) {
                        allowances.with([group, namespace, quota.label()]).set(limit as i64);
                    }
                }
                if let Some(most) = reading.most_albs {
                    groups.entry(group.to_owned()).or_insert((0, most)).0 += 1;
                }
            }
            for (group, (count, most)) in groups {
                used.with([&group, "load_balancers"]).set(count);
                allowed.with([&group, "load_balancers"]).set(most.into());
            }
        });
        Self(all)
    }

    pub fn has(&self, stack: &StackId) -> bool {
        self.0.lock().contains_key(stack)
    }

    pub fn set(&self, stack: &StackId, reading: Option<Reading>) {
        match reading {
            Some(reading) => self.0.lock().insert(stack.clone(), reading),
            None => self.0.lock().remove(stack),
        };
    }
}

/// Unset if more is used than a new account may have, since the quota has then been raised by an unknown amount.
/// The account's quotas are looked up only once they may matter.
fn limit(cloud: &CloudFacts, quota: Quota, used: usize) -> Option<usize> {
    let known = cloud.known_quotas();
    if known.is_none() && quota.name().is_some() && used * 2 > quota.by_default() {
        cloud.inquire(&Query::Quotas).outcome();
    }
    match known.unwrap_or_default().limit(quota) {
        Limit::Assumed(limit) | Limit::Learnt(limit) if used > limit => None,
        limit => Some(limit.value()),
    }
}
