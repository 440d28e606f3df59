//! Quotas that are nearly used up.

use albatross_aws::binding::Backends;
use albatross_aws::{Aws, Inventory};
use albatross_model::{Quota, Source, StackId};
use futures::future::try_join_all;

use super::report::Findings;

const WARN_AT_PERCENT: usize = 80;
const RULES_PER_SECURITY_GROUP: usize = Quota::InboundRules.by_default();
const RAISE: &str = "raise it in Service Quotas";

/// With the cluster at hand, the load balancers that namespaces share have a check of their own.
pub async fn check(aws: &Aws, has_cluster: bool) -> anyhow::Result<Findings> {
    let mut findings = Findings::default();
    let (inventory, backends) = (Inventory::new(aws.clone()), Backends::new(aws.clone()));
    let (usage, mut stacks, node_groups) =
        tokio::try_join!(aws.region_usage(), inventory.stacks(), backends.rules_of_cluster())?;
    let quotas = aws.quotas().await.unwrap_or_default();
    if quotas.is_empty() {
        findings.skip("the account's own quotas, which need elasticloadbalancing:DescribeAccountLimits; a new account's are assumed");
    }
    let quota = |name: &str, default: usize| quotas.get(name).copied().unwrap_or(default);
    let is_tight =
        |used: usize, limit: usize| used > 0 && used * 100 >= limit.saturating_mul(WARN_AT_PERCENT);

    for (what, used, limit) in [
        ("ALBs", usage.application_load_balancers, quota("application-load-balancers", 50)),
        ("NLBs", usage.network_load_balancers, quota("network-load-balancers", 50)),
        ("target groups", usage.target_groups, quota("target-groups", 3000)),
    ] {
        let share = format!("the region has {used} of {limit} {what}");
        if is_tight(used, limit) {
            findings.add(share, format!("{RAISE}, or look for leftovers with albatross gc"))
        } else {
            findings.note(share)
        }
    }
    let limit = quota("rules-per-application-load-balancer", 100);
    stacks.retain(|stack| !has_cluster || !stack.is_shared() && !stack.has_dependents());
    let views = try_join_all(stacks.iter().map(|stack| inventory.observe(stack))).await?;
    for (stack, view) in stacks.iter().zip(views) {
        for load_balancer in &view.load_balancers {
            let used = load_balancer.listeners.iter().map(|listener| listener.rules.len()).sum();
            if is_tight(used, limit) {
                let problem = format!(
                    "load balancer {} of {stack} has {used} of {limit} rules",
                    load_balancer.spec.name
                );
                let remedy = match stack {
                    StackId::Gateway(..) => "move routes to another Gateway",
                    _ => "move Ingresses to another group",
                };
                findings.add(problem, format!("{RAISE}, or {remedy}"));
            }
        }
    }
    for (id, group) in node_groups {
        let count = |is_v6: bool| {
            let counts =
                |source: &Source| !matches!(source, Source::Cidr(cidr) if cidr.addr().is_ipv6() != is_v6);
            group.rules.keys().filter(|rule| counts(&rule.flow.source)).count()
        };
        let used = count(false).max(count(true));
        // Past the default, the quota has been raised by an amount that is unknown.
        if is_tight(used, RULES_PER_SECURITY_GROUP) && used <= RULES_PER_SECURITY_GROUP {
            findings.add(
                format!(
                    "security group {id} has {used} inbound rules, of {RULES_PER_SECURITY_GROUP} by default"
                ),
                "revoke rules that nothing needs. Load balancers share one rule while --enable-backend-security-group \
                 is on. You can also raise the quota in Service Quotas, which doctor cannot see",
            );
        }
    }
    Ok(findings)
}
