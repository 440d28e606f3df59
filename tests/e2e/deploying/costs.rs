//! The exact AWS calls that a change costs.

use super::*;

/// The calls that `change` leads to, until all is at rest.
async fn calls(world: &World, change: impl Future<Output = ()>) -> Vec<String> {
    let mark = world.aws.mark();
    change.await;
    at_rest(world).await;
    world.aws.calls_since(mark).into_iter().map(|call| call.action).collect()
}

#[tokio::test]
async fn calls_grow_with_the_change_and_not_with_the_group() {
    let world = World::setup().arg("--drift-scan-interval=0").arg(NO_CLIENT_LIMITS).start().await;
    world.apps(&["web"]).await;
    let shop = |paths: &[&str]| {
        paths.iter().fold(Ingress::new("shop").group("site"), |shop, path| shop.path(path, "web"))
    };
    let many = (0..40)
        .fold(Ingress::new("zoo").group("site"), |zoo, index| zoo.path(&format!("/zoo-{index}"), "web"));
    world.apply(shop(&["/a"])).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/a", "web").await;
    at_rest(&world).await;
    let edit = async |paths: &[&str]| {
        world.apply(shop(paths)).await;
        world.serves(&alb, paths[0], "web").await;
    };
    assert_eq!(calls(&world, edit(&["/b"])).await, ["ModifyRule"]);

    world.apply(many).await;
    world.serves(&alb, "/zoo-39", "web").await;
    at_rest(&world).await;
    assert_eq!(calls(&world, edit(&["/c"])).await, ["ModifyRule"]);

    let reconciles = async || world.metrics().await.sum("controller_runtime_reconcile_total", &[]);
    let touch = async {
        let before = reconciles().await;
        world.annotate("ingress/shop", "alb.ingress.kubernetes.io/healthcheck-path", Some("/")).await;
        world.until("the edit to be reconciled", async || reconciles().await > before).await;
    };
    assert_eq!(calls(&world, touch).await, [""; 0]);

    let restart = async {
        let mark = world.aws.mark();
        world.restart().await;
        let is_verified =
            async || world.aws.calls_since(mark).iter().any(|call| call.action == "DescribeRules");
        world.until("the rules to be read", is_verified).await;
    };
    let verification = calls(&world, restart).await;
    let count = |calls: &[String], action: &str| calls.iter().filter(|call| *call == action).count();
    let reads = ["DescribeLoadBalancers", "DescribeTargetGroups", "DescribeListeners", "DescribeRules"];
    assert_eq!(reads.map(|action| count(&verification, action)), [1; 4], "{verification:?}");
    // One call for each of two kinds. The background load repeats those that it finds still unanswered.
    assert!(count(&verification, "DescribeTags") <= 4, "{verification:?}");
    assert!(verification.iter().all(|call| call.starts_with("Describe") && !call.ends_with("Attributes")));
    assert_eq!(calls(&world, edit(&["/d"])).await, ["ModifyRule", "DescribeTags"]);

    // A process looks the quotas up when something first grows.
    assert_eq!(
        calls(&world, edit(&["/first", "/d"])).await,
        ["DescribeAccountLimits", "CreateRule", "SetRulePriorities"]
    );
    // Only a rule that takes requests from another needs its targets checked.
    let insertion = calls(&world, edit(&["/zoo-0/first", "/first", "/d"])).await;
    assert_eq!(insertion, ["DescribeTargetHealth", "CreateRule", "SetRulePriorities"]);
    let removal = async {
        let mark = world.aws.mark();
        edit(&["/first", "/d"]).await;
        world.until("the rule to go", async || !world.aws.writes_since(mark).is_empty()).await;
    };
    assert_eq!(calls(&world, removal).await, ["DeleteRule", "SetRulePriorities"]);
}
