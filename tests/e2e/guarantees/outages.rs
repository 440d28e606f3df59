//! The controller comes through trouble around it with nobody's help.

use super::*;

#[tokio::test]
async fn changes_made_while_aws_is_unreachable_land_when_it_is_back() {
    let world = World::setup().arg("--aws-max-retries=2").start().await;
    let alb = group_of(&world, &["a", "b"]).await;
    world.aws.configure(|aws| aws.unreachable = true);
    world.apply(member("a").path("/more", "a")).await;
    world.scale("a", 2).await;
    world.delete("ingress/b").await;
    world.warning("ingress/a", "FailedDeployModel").await;
    world.object("ingress/b").await;
    assert_eq!(world.metrics().await.sum("albatross_refused_objects", &[]), 0.0);

    world.aws.configure(|aws| aws.unreachable = false);
    world.spreads_over(&alb, "/more", "a", 2).await;
    world.gone("ingress/b").await;
    world.answers(&alb, "/b", 404).await;
    assert_eq!(world.replicas().len(), 1);
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn a_namespace_deleted_with_everything_in_it_leaves_nothing() {
    let world = World::new().await;
    world.namespace("team").await;
    world.apply(App::new("web").namespace("team")).await;
    world.apply(App::new("db").namespace("team").nlb("instance")).await;
    world.apply(Ingress::new("alone").namespace("team").path("/", "web")).await;
    world.apply(Ingress::new("guest").namespace("team").group("site").path("/guest", "web")).await;
    let shared = group_of(&world, &["a"]).await;
    world.serves(&shared, "/guest", "web").await;
    world.serves(&world.hostname("ingress/team/alone").await, "/", "web").await;
    world.serves_tcp(&world.hostname("service/team/db").await, 80, "db").await;

    world.delete("namespace/team").await;
    world.gone("namespace/team").await;
    world.answers(&shared, "/guest", 404).await;
    world.serves(&shared, "/a", "a").await;
    assert_eq!(world.aws.snapshot().load_balancers.len(), 1);
    world.delete("ingress/a").await;
    world.nothing_is_left().await;
}
