//! How changes reach AWS: make before break, crash safety, and what each change costs.

mod backends;
mod costs;
mod crashes;
mod histories;
mod obstacles;
mod watch;

use std::collections::BTreeSet;

use anyhow::ensure;
use aws_sim::Tags;

use crate::harness::*;

/// Spares the tests the seconds for which an old target group is kept after its last request.
const NO_DRAINING: (&str, &str) = ("target-group-attributes", "deregistration_delay.timeout_seconds=0");

/// Lifts the limits that the controller puts on its own calls.
const NO_CLIENT_LIMITS: &str = "--aws-api-throttle=Elastic Load Balancing v2:.*=1000:1000";

fn ingress(name: &str) -> Ingress {
    Ingress::new(name).annotation(NO_DRAINING.0, NO_DRAINING.1)
}

/// The ID of a resource within its stack.
fn resource_id(tags: &Tags) -> Option<&str> {
    tags.iter().find(|(key, _)| key.ends_with(".k8s.aws/resource")).map(|(_, id)| id.as_str())
}

/// The account, in a form that does not depend on the UIDs that go into names.
fn state(world: &World) -> Value {
    world.aws.snapshot().canonical_with(|name, tags| {
        let stack = tags.iter().find(|(key, _)| key.ends_with(".k8s.aws/stack"));
        stack.zip(resource_id(tags)).map_or(name.to_owned(), |((_, stack), id)| format!("{stack} {id}"))
    })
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
    for listener in aws.load_balancers.iter().flat_map(|balancer| &balancer.listeners) {
        ensure!(
            listener.rules.iter().zip(1..).all(|(rule, place)| rule.priority == place),
            "rules are moving"
        );
    }
    Ok(())
}
