//! How changes reach AWS: make before break, crash safety, and what each change costs.

mod backends;
mod costs;
mod crashes;
mod denials;
mod histories;
mod obstacles;
pub mod watch;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use aws_sim::Tags;

use crate::harness::*;

fn ingress(name: &str) -> Ingress {
    Ingress::new(name).annotation(NO_DRAINING.0, NO_DRAINING.1)
}

/// Each front end has its own prefix, such as `ingress.k8s.aws` or `gateway.k8s.aws.alb`.
fn is_tracking_tag(key: &str, name: &str) -> bool {
    key.split_once('/').is_some_and(|(prefix, rest)| prefix.contains(".k8s.aws") && rest == name)
}

fn is_of_a_gateway(tags: &Tags) -> bool {
    tags.keys().any(|key| key.starts_with("gateway.k8s.aws"))
}

/// The ID of a resource within its stack.
fn resource_id(tags: &Tags) -> Option<&str> {
    tags.iter().find(|(key, _)| is_tracking_tag(key, "resource")).map(|(_, id)| id.as_str())
}

/// The account, in a form that does not depend on the UIDs that go into names. A Gateway's rules keep any
/// priorities that route as wanted, so theirs are left out, as is the resource tag that any rule was made with.
fn state(world: &World) -> Value {
    let mut snapshot = world.aws.snapshot();
    for balancer in &mut snapshot.load_balancers {
        let is_renumbered = !is_of_a_gateway(&balancer.tags);
        for rule in balancer.listeners.iter_mut().flat_map(|listener| &mut listener.rules) {
            rule.priority = if is_renumbered { rule.priority } else { 0 };
            rule.tags.retain(|key, _| !is_tracking_tag(key, "resource"));
        }
    }
    let describe = |one: &aws_sim::AcmCertificate| {
        let serial = if one.kind == "IMPORTED" { &one.serial } else { "" };
        format!("{} {:?} {serial}", one.status, one.domains)
    };
    let certificates: BTreeMap<_, _> =
        world.aws.certificates().iter().map(|one| (one.arn.clone(), describe(one))).collect();
    for listener in snapshot.load_balancers.iter_mut().flat_map(|balancer| &mut balancer.listeners) {
        // A crash can leave the default certificate out of the SNI list, to no effect.
        let all = listener.certificates.iter().chain(&listener.default_certificate);
        listener.certificates = all.filter_map(|arn| certificates.get(arn).cloned()).collect();
        listener.default_certificate =
            listener.default_certificate.as_ref().and_then(|arn| certificates.get(arn).cloned());
    }
    let mut state = snapshot.canonical_with(|name, tags| {
        let stack = tags.iter().find(|(key, _)| is_tracking_tag(key, "stack"));
        stack.zip(resource_id(tags)).map_or(name.to_owned(), |((_, stack), id)| format!("{stack} {id}"))
    });
    let mut certificates = Vec::from_iter(certificates.into_values());
    certificates.sort();
    state["certificates"] = json!(certificates);
    state
}

/// Waits until no change is under way. Wait for an edit's effect first.
async fn at_rest(world: &World) {
    loop {
        world.settle().await;
        let mark = world.aws.mark();
        world
            .until("every target group to be in use and to have its targets", async || is_whole(world).await)
            .await;
        if world.aws.mark() == mark {
            return;
        }
    }
}

async fn is_whole(world: &World) -> anyhow::Result<()> {
    let (aws, bindings) = (world.aws.snapshot(), world.list("tgb").await);
    let bound: BTreeSet<_> =
        bindings.iter().map(|binding| text(&binding["spec"]["targetGroupARN"])).collect();
    ensure!(bound.len() == aws.target_groups.len(), "{} bindings", bound.len());
    for group in &aws.target_groups {
        ensure!(group.load_balancer.is_some() && group.healthy().count() > 0, "{} is idle", group.name);
    }
    let is_idle =
        |one: &aws_sim::AcmCertificate| !one.in_use && one.tags.contains_key("elbv2.k8s.aws/cluster");
    ensure!(!world.aws.certificates().iter().any(is_idle), "a certificate is on its way in or out");
    let renumbered = aws.load_balancers.iter().filter(|balancer| !is_of_a_gateway(&balancer.tags));
    for listener in renumbered.flat_map(|balancer| &balancer.listeners) {
        ensure!(
            listener.rules.iter().zip(1..).all(|(rule, place)| rule.priority == place),
            "rules are moving"
        );
    }
    Ok(())
}
