//! Nodes that are on their way out, behind `instance` targets.

use super::*;

#[tokio::test]
async fn a_node_that_is_marked_or_deleted_leaves_every_group_and_is_told_unless_it_is_the_last() {
    let world = World::setup().values(json!({"nodeRemovalTaints": ["spot/going"]})).start().await;
    world.apply(App::new("web").nlb("instance")).await;
    world.apply(Ingress::new("shop").annotation("target-type", "instance").path("/", "web")).await;
    let have = async |count: usize| {
        let counts =
            || world.aws.snapshot().target_groups.iter().map(|one| one.targets.len()).collect::<Vec<_>>();
        world.until(&format!("{count} targets in each group"), async || counts() == [count; 2]).await;
    };
    let taint = async |node, key| {
        world.patch(node, json!({"spec": {"taints": [{"key": key, "effect": "PreferNoSchedule"}]}})).await
    };
    have(3).await;
    taint("node/node-2", "other").await;
    taint("node/node-0", "spot/going").await;
    have(2).await;
    world.event("node/node-0", "left its last target group").await;

    world.patch("node/node-1", json!({"metadata": {"finalizers": ["example.com/drain"]}})).await;
    world.delete("node/node-1").await;
    have(1).await;
    world.event("node/node-1", "Deregistered").await;

    let mark = world.aws.mark();
    taint("node/node-2", "spot/going").await;
    world
        .until("the marked nodes to be the last resort", async || !world.aws.writes_since(mark).is_empty())
        .await;
    world.settle().await;
    assert!(world.aws.writes_since(mark).iter().all(|call| call.action != "DeregisterTargets"));
}
