//! The terms that keep namespaces apart.

use super::*;

#[tokio::test]
async fn a_path_under_anothers_host_is_refused_until_it_is_shared() {
    let world = World::new().await;
    world.teams(&[("host-ownership", "true")]).await;
    world.namespace("blog").await;
    world.apply(App::new("login").namespace("blog")).await;
    let alb = world.join(member("pay").rule(&host("pay"), "Prefix", "/", "web")).await;
    world.apply(member("login").namespace("blog").rule(&host("pay"), "Prefix", "/login", "login")).await;
    world
        .warning("ingress/blog/login", "have blog added to albatross/share-hosts-with on Ingress default/pay")
        .await;
    world.settle().await;
    assert!(world.list("tgb").await.iter().all(|one| one["metadata"]["namespace"] != "blog"));
    world.serves(&alb, &url("pay", "/login"), "web").await;

    world.annotate("ingress/pay", "albatross/share-hosts-with", Some("blog")).await;
    world.serves(&alb, &url("pay", "/login"), "login").await;
    world.annotate("ingress/pay", "albatross/share-hosts-with", None).await;
    world.warning("ingress/pay", "of Ingress blog/login is live").await;
    world.warning("ingress/blog/login", "It stays because it is live").await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn a_namespaces_limit_counts_over_all_albs_also_when_they_are_built_at_once() {
    let world = small_albs().without_webhooks().replicas(0).start().await;
    world.teams(&[("overflow", "true"), ("namespace-rule-limit", "9")]).await;
    world.team("blog").await;
    for name in ["a", "b", "c", "d"] {
        world.apply(site(name, 4)).await;
    }
    world.restart().await;
    let served = async || {
        let all =
            world.list("ingresses").await.into_iter().filter(|one| one["metadata"]["namespace"] == "default");
        let (served, refused): (Vec<_>, Vec<_>) = all.partition(|one| address(one).is_some());
        let is_told = |one: &&Value| text(&current_status(one)["message"]).contains("its 9 rules");
        (served.len() == 2 && refused.iter().filter(is_told).count() == 2).then_some(served)
    };
    let first = world.until("two to be served and two refused", served).await.remove(0);
    world.settle().await;
    world.albs(2).await;
    world.join(site("news", 4).namespace("blog")).await;

    world.delete(&name_of(&first)).await;
    world.gone(&name_of(&first)).await;
    world
        .until("one more to be served", async || {
            world.list("ingresses").await.iter().filter_map(address).count() == 3
        })
        .await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn the_kept_rules_of_a_refused_member_with_no_record_count_on_the_other_albs() {
    let world = small_albs().without_webhooks().start().await;
    world.teams(&[("overflow", "true"), ("namespace-rule-limit", "7")]).await;
    world.join(site("a", 4)).await;
    let second = world.join(site("b", 2)).await;
    world.albs(2).await;
    world.stop().await;
    world.lose_records().await;
    world.annotate("ingress/a", "alb.ingress.kubernetes.io/healthcheck-interval-seconds", Some("soon")).await;
    world.restart().await;
    world.warning("ingress/a", "soon").await;
    world.settle().await;

    world.apply(site("b", 4)).await;
    world.warning("ingress/b", "its 7 rules").await;
    // Another try of the first reserves its rules too, but only for a moment.
    world.settle().await;
    let status = current_status(&world.object("ingress/b").await);
    assert!(text(&status["message"]).contains("its 7 rules"), "{status}");
    world.apply(site("b", 3)).await;
    world.serves(&second, &url("b", "/2"), "web").await;
}

#[tokio::test]
async fn where_settings_are_reserved_only_the_class_pauses_the_group_and_consents_for_it() {
    let world = World::new().await;
    world.teams(&[("reserve-group-settings", "true")]).await;
    let alb = world.join(site("a", 1).annotation(CONSENT, "true")).await;
    world.join(site("b", 1).annotation(CONSENT, "true")).await;
    world.apply(site("a", 2).annotation(CONSENT, "true").annotation("albatross/paused", "true")).await;
    world.warning("ingress/a", "while the rest of its group carries on").await;
    world.join(site("b", 2).annotation(CONSENT, "true")).await;
    world.answers(&alb, &url("a", "/1"), 404).await;

    world.term("paused", "true").await;
    world.warning("ingress/b", "remove the annotation albatross/paused from IngressClass teams").await;
    let mark = world.aws.mark();
    world.class("teams", json!({"group": {"name": "edge"}, "scheme": "internet-facing"})).await;
    world.apply(site("a", 2).annotation(CONSENT, "true")).await;
    world.settle().await;
    world.wrote_nothing_since(mark);

    world.term("paused", "false").await;
    world.warning("ingress/b", "counts only on the IngressClass").await;
    world.serves(&alb, &url("a", "/1"), "web").await;
    world.term("allow-replacement", "true").await;
    world.until("the replacement", async || world.hostname("ingress/b").await != alb).await;
}

#[tokio::test]
async fn a_member_that_changes_class_brings_neither_its_terms_nor_its_pause_to_the_group_that_it_leaves() {
    let world = World::new().await;
    world
        .teams(&[("reserve-group-settings", "true"), ("namespace-rule-limit", "0"), ("paused", "true")])
        .await;
    let in_old = |name, paths| site(name, paths).class("alb").annotation("group.name", "old");
    world.join(in_old("a", 1)).await;
    world.join(in_old("b", 1)).await;
    world.apply(site("a", 1)).await;
    world.warning("ingress/a", "paused").await;
    world.join(in_old("b", 2)).await;
}

#[tokio::test]
async fn where_settings_are_reserved_only_the_class_retains_the_alb() {
    let world = World::new().await;
    world.teams(&[("reserve-group-settings", "true")]).await;
    for (own, of_class, left) in [("retain", "delete", 0), ("delete", "retain", 1)] {
        world.term("deletion-policy", of_class).await;
        world.join(site("a", 1).annotation("albatross/deletion-policy", own)).await;
        world.delete("ingress/a").await;
        world.gone("ingress/a").await;
        assert_eq!(world.aws.snapshot().load_balancers.len(), left);
    }
}
