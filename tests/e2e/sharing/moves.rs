//! A host that outgrows its ALB.

use std::time::Instant;

use aws_sim::Fault;

use super::*;

/// The host `a` has two paths of `default` and one of `blog`, beside the host `b`. Returns their ALB.
async fn full_alb(world: &World, delay: &str) -> String {
    world.teams(&[("overflow", "true"), ("move-delay-seconds", delay)]).await;
    world.team("blog").await;
    let alb = world.join(site("a", 2)).await;
    world.join(site("b", 2)).await;
    assert_eq!(world.join(guest()).await, alb);
    world.serves(&alb, &url("a", "/news"), "web").await;
    alb
}

fn guest() -> Ingress {
    member("guest").namespace("blog").rule(&host("a"), "Prefix", "/news", "web")
}

/// Asserts that each Ingress of the host `a` shows an address that serves all of the host. Returns those addresses.
async fn whole_host_is_served(world: &World) -> BTreeSet<String> {
    let mut albs = BTreeSet::new();
    for object in ["ingress/a", "ingress/blog/guest"] {
        let alb = world.hostname(object).await;
        for path in ["/0", "/news"] {
            assert_eq!(
                must(world.get(&alb, &url("a", path)).await).status,
                200,
                "{path} at the address of {object}"
            );
        }
        albs.insert(alb);
    }
    albs
}

#[tokio::test]
async fn it_is_refused_until_each_namespace_consents_and_both_albs_serve_it_while_dns_follows() {
    let world = small_albs().aws(|aws| aws.health_time_scale = 0.05).start().await;
    let old = full_alb(&world, "4").await;
    world.apply(site("a", 3)).await;
    world
        .warning("ingress/a", "set albatross/allow-replacement: \"true\" on Ingress blog/guest, default/a")
        .await;
    world.annotate("ingress/a", CONSENT, Some("true")).await;
    world.warning("ingress/a", "on Ingress blog/guest;").await;
    world.albs(1).await;

    world.annotate("ingress/blog/guest", CONSENT, Some("true")).await;
    let new = world
        .until("both to show the new ALB", async || {
            let shown = whole_host_is_served(&world).await;
            shown.first().filter(|alb| shown.len() == 1 && **alb != old).cloned()
        })
        .await;
    let moved = Instant::now();
    world.serves(&new, &url("a", "/2"), "web").await;
    world.event("ingress/a", "Its old ALB serves it for another 4 s").await;
    world.answers(&old, &url("a", "/0"), 404).await;
    assert!(moved.elapsed() > Duration::from_secs(3), "the old ALB let go after {:?}", moved.elapsed());
    world.answers(&old, &url("a", "/news"), 404).await;
    assert_eq!(world.hostname("ingress/b").await, old);
    world.second_pass_writes_nothing().await;
    assert_eq!(
        world.object("ingress/a").await["metadata"]["finalizers"],
        json!(["2.overflow.albatross/edge"])
    );
}

#[tokio::test]
async fn a_move_for_a_newcomer_survives_kills_lost_records_and_dropped_finalizers() {
    let world = small_albs().without_webhooks().start().await;
    let old = full_alb(&world, "3600").await;
    world.apply(member("more").rule(&host("a"), "Prefix", "/more", "web")).await;
    world.warning("ingress/more", "on Ingress blog/guest, default/a").await;
    world.aws.inject(Fault::lose_reply().on_writes().with_probability(0.2, 7));
    world.term("allow-replacement", "true").await;
    let new = loop {
        let mark = world.aws.mark();
        let has_news = async || {
            world.aws.writes_since(mark).len() >= 3
                || whole_host_is_served(&world).await != [old.clone()].into()
        };
        world.until("three writes, or a new address", has_news).await;
        world.crash().await;
        world.lose_records().await;
        let shown = whole_host_is_served(&world).await;
        world.restart().await;
        if let Some(new) = shown.into_iter().find(|alb| *alb != old) {
            break new;
        }
    };
    world.aws.clear_faults();
    assert_eq!(world.hostname("ingress/more").await, new);
    world.term("allow-replacement", "false").await;
    world.until("both to show it", async || whole_host_is_served(&world).await == [new.clone()].into()).await;

    world.stop().await;
    world.drop_finalizers("ingress/a").await;
    world.restart().await;
    let both = json!(["group.ingress.k8s.aws/edge", "2.overflow.albatross/edge"]);
    world
        .until("both finalizers", async || world.object("ingress/a").await["metadata"]["finalizers"] == both)
        .await;
    world.settle().await;
    assert_eq!(whole_host_is_served(&world).await, [new.clone()].into());
    assert_eq!(must(world.get(&old, &url("a", "/0")).await).status, 200);

    world.term("move-delay-seconds", "0").await;
    world.answers(&old, &url("a", "/0"), 404).await;
    world.albs(2).await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn a_host_does_not_move_without_a_member_that_is_refused() {
    let world = small_albs().arg("--allow-replacement").start().await;
    let old = full_alb(&world, "0").await;
    world.apply(guest().annotation("healthcheck-port", "none")).await;
    world.warning("ingress/blog/guest", "healthcheck-port").await;
    world.apply(site("a", 3)).await;
    world.warning("ingress/a", "have Ingress blog/guest applied or deleted").await;
    world.settle().await;
    world.albs(1).await;
    world.apply(guest()).await;
    world.until("the move", async || !whole_host_is_served(&world).await.contains(&old)).await;
}

#[tokio::test]
async fn an_ingress_that_adds_a_host_of_another_alb_moves_there_with_consent_and_its_empty_alb_goes() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true"), ("move-delay-seconds", "0")]).await;
    let first = world.join(site("a", 4)).await;
    assert_ne!(world.join(site("b", 1)).await, first);
    world.join(site("a", 2)).await;
    let wider = site("b", 1).rule(&host("a"), "Prefix", "/b", "web");
    world.apply(&wider).await;
    world.warning("ingress/b", "on Ingress default/b").await;
    world.apply(wider.annotation(CONSENT, "true")).await;
    world.albs(1).await;
    assert_eq!(world.hostname("ingress/b").await, first);
    world.serves(&first, &url("b", "/0"), "web").await;
}

#[tokio::test]
async fn a_move_that_cannot_finish_is_called_off_with_its_consent() {
    let world = small_albs().aws(|aws| aws.quotas.load_balancers = 1).start().await;
    let old = full_alb(&world, "0").await;
    world.term("allow-replacement", "true").await;
    world.apply(site("a", 3)).await;
    let count =
        async || world.object("ingress/blog/guest").await["metadata"]["finalizers"].as_array().unwrap().len();
    world.until("the move to begin", async || count().await == 2).await;
    world.term("allow-replacement", "false").await;
    world.apply(member("guest").namespace("blog").rule(&host("a"), "Prefix", "/edited", "web")).await;
    world.serves(&old, &url("a", "/edited"), "web").await;
    world.join(site("a", 2)).await;
    world.until("the other ALB to let go", async || count().await == 1).await;
}

#[tokio::test]
async fn a_host_keeps_its_owner_and_its_guests_when_it_moves() {
    let world = small_albs().start().await;
    let terms = [("overflow", "true"), ("move-delay-seconds", "0"), ("host-ownership", "true")];
    world.teams(&terms).await;
    world.team("blog").await;
    let share = "albatross/share-hosts-with";
    let old = world.join(site("a", 2).annotation(share, "blog")).await;
    world.join(site("b", 2)).await;
    world.join(guest().annotation(share, "wiki")).await;
    world.term("allow-replacement", "true").await;
    world.apply(site("a", 3)).await;
    world.until("the move", async || !whole_host_is_served(&world).await.contains(&old)).await;
    world.answers(&old, &url("a", "/0"), 404).await;
    world.apply(member("more").namespace("blog").rule(&host("a"), "Prefix", "/more", "web")).await;
    world.warning("ingress/blog/more", "belongs to namespace default").await;
}

#[tokio::test]
async fn a_newcomer_that_is_too_much_for_a_paused_alb_keeps_no_pass_busy() {
    let world = small_albs().start().await;
    full_alb(&world, "0").await;
    world.apply(member("more").rule(&host("a"), "Prefix", "/more", "web")).await;
    world.warning("ingress/more", "allow-replacement").await;
    world.term("paused", "true").await;
    world.warning("ingress/a", "paused").await;
    world.settle().await;
    let passes = async || {
        world.metrics().await.sum("controller_runtime_reconcile_total", &[("controller", "ingress")])
    };
    let before = passes().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(passes().await <= before + 2.0);

    world.restart().await;
    let used = async || {
        world.metrics().await.sum("albatross_quota_used", &[("stack", "edge"), ("quota", "rules")]) == 5.0
    };
    world.until("the gauge of the paused ALB", used).await;
}
