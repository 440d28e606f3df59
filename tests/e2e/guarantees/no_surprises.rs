//! A live load balancer goes only when its last owner was deleted, or with consent.

use aws_sim::Fault;

use super::*;

const PROTECTION: &str = "deletion_protection.enabled";

fn exists(world: &World, hostname: &str) -> bool {
    world.aws.snapshot().load_balancer(hostname).is_some()
}

async fn hostname_other_than(world: &World, object: &str, old: &str) -> String {
    world
        .until("a new hostname", async || Some(world.hostname(object).await).filter(|name| name != old))
        .await
}

#[tokio::test]
async fn a_change_of_scheme_waits_for_consent_while_other_changes_go_on() {
    let world = World::new().await;
    let old = group_of(&world, &["a"]).await;
    let internal = || member("a").annotation("scheme", "internal").path("/more", "a");
    world.apply(internal()).await;
    assert!(world.warning("ingress/a", "ConsentNeeded").await.message.contains(CONSENT));
    gauge_reaches(&world, "albatross_held_stacks", 1.0).await;
    world.serves(&old, "/more", "a").await;
    world.second_pass_writes_nothing().await;
    assert_eq!(world.aws.snapshot().load_balancers.len(), 1);

    let creation = world.aws.inject(Fault::hold().on("CreateLoadBalancer"));
    world.apply(internal().annotation(CONSENT, "true")).await;
    world.until("the first step", async || creation.hits() > 0).await;
    assert!(world.events("ingress/a").await.iter().any(|event| event.reason == "Notice"));
    creation.release();
    let new = hostname_other_than(&world, "ingress/a", &old).await;
    world.serves(&new, "/more", "a").await;
    assert_eq!(world.load_balancer(&new).scheme, "internal");
    world.until("the old one to go", async || !exists(&world, &old)).await;
    gauge_reaches(&world, "albatross_held_stacks", 0.0).await;
}

#[tokio::test]
async fn the_scheme_stays_when_the_only_member_that_named_it_leaves() {
    let world = World::new().await;
    let alb = group_of(&world, &["a", "b"]).await;
    world.apply(member("b").without("scheme")).await;
    // Its consent is to its own move.
    world.apply(member("a").group("other").annotation(CONSENT, "true")).await;
    world.warning("ingress/b", "ConsentNeeded").await;
    let writes = world.aws.writes_since(0);
    assert_eq!(writes.iter().filter(|call| call.action == "CreateLoadBalancer").count(), 2);
    world.serves(&alb, "/b", "b").await;
    world.answers(&alb, "/a", 404).await;
}

#[tokio::test]
async fn a_last_member_that_moves_leaves_its_load_balancer_serving_until_it_consents() {
    let world = World::new().await;
    let old = group_of(&world, &["a"]).await;
    let mark = world.aws.mark();
    world.apply(member("a").group("stie")).await;
    let new = hostname_other_than(&world, "ingress/a", &old).await;
    let held = world.warning("ingress/a", &new).await;
    assert!(held.reason == "ConsentNeeded" && held.message.contains(&old), "{held:?}");
    gauge_reaches(&world, "albatross_held_stacks", 1.0).await;
    world.second_pass_writes_nothing().await;
    world.serves(&old, "/a", "a").await;
    world.serves(&new, "/a", "a").await;
    deleted_nothing_since(&world, mark);

    // Undoing the slip brings the old hostname back, and consent then takes the other away.
    world.apply(member("a").annotation(CONSENT, "true")).await;
    assert_eq!(hostname_other_than(&world, "ingress/a", &new).await, old);
    world.until("the one made by mistake to go", async || !exists(&world, &new)).await;
    gauge_reaches(&world, "albatross_held_stacks", 0.0).await;
    world.serves(&old, "/a", "a").await;
    world.delete("ingress/a").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn the_flag_consents_for_the_whole_cluster() {
    let world = World::setup().arg("--allow-replacement").start().await;
    let old = group_of(&world, &["a"]).await;
    world.apply(member("a").group("other")).await;
    world.serves(&hostname_other_than(&world, "ingress/a", &old).await, "/a", "a").await;
    world.until("the old one to go", async || !exists(&world, &old)).await;
}

#[tokio::test]
async fn neither_a_bad_group_name_nor_a_missing_class_nor_another_class_deletes_anything() {
    let world = World::setup().without_webhooks().start().await;
    let alb = group_of(&world, &["a"]).await;
    world.settle().await;
    let mark = world.aws.mark();
    for (ingress, said) in [
        (member("a").group("Site!"), "group.name"),
        (member("a").class("abl"), "abl"),
        (member("a").annotation("kubernetes.io/ingress.class", "nginx"), "no longer asks"),
    ] {
        let mut ingress = ingress.0;
        if said == "no longer asks" {
            ingress["spec"]["ingressClassName"] = Value::Null;
        }
        world.patch("ingress/a", json!({"metadata": ingress["metadata"], "spec": ingress["spec"]})).await;
        world.warning("ingress/a", said).await;
    }
    world.second_pass_writes_nothing().await;
    world.wrote_nothing_since(mark);
    world.serves(&alb, "/a", "a").await;

    world.annotate("ingress/a", CONSENT, Some("true")).await;
    world.nothing_is_left().await;
    assert!(world.object("ingress/a").await["status"]["loadBalancer"]["ingress"].is_null());
}

#[tokio::test]
async fn a_service_that_stops_asking_for_an_nlb_keeps_it_until_it_consents() {
    let world = World::new().await;
    world.apply(App::new("db").nlb("ip")).await;
    let nlb = world.hostname("service/db").await;
    world.serves_tcp(&nlb, 80, "db").await;
    let plain = json!({"type": "NodePort", "loadBalancerClass": null, "allocateLoadBalancerNodePorts": null});
    let unclaimed = json!({"service.beta.kubernetes.io/aws-load-balancer-type": null});
    world.patch("service/db", json!({"metadata": {"annotations": unclaimed}, "spec": plain})).await;
    assert!(world.warning("service/db", "ConsentNeeded").await.message.contains(&nlb));
    world.serves_tcp(&nlb, 80, "db").await;

    world.annotate("service/db", CONSENT, Some("true")).await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn deletion_protection_holds_until_the_owner_turns_it_off() {
    let world = World::new().await;
    let alb = group_of(&world, &["a", "b"]).await;
    let protect = |value: &str| format!("{PROTECTION}={value}");
    for name in ["a", "b"] {
        world.apply(member(name).annotation("load-balancer-attributes", &protect("true"))).await;
    }
    world.until("protection", async || world.load_balancer(&alb).attributes[PROTECTION] == "true").await;

    // It protects the load balancer, and so keeps no member but the last from going.
    world.delete("ingress/b").await;
    world.gone("ingress/b").await;
    world.delete("ingress/a").await;
    world.warning("ingress/a", "DeletionProtected").await;
    let annotation = "alb.ingress.kubernetes.io/load-balancer-attributes";
    world.annotate("ingress/a", annotation, None).await;
    world.annotate("ingress/a", CONSENT, Some("true")).await;
    world.restart().await;
    gauge_reaches(&world, "albatross_held_stacks", 1.0).await;
    world.serves(&alb, "/a", "a").await;
    assert_eq!(world.load_balancer(&alb).attributes[PROTECTION], "true");

    world.annotate("ingress/a", annotation, Some(&protect("false"))).await;
    world.nothing_is_left().await;
    gauge_reaches(&world, "albatross_held_stacks", 0.0).await;
}

#[tokio::test]
async fn an_annotation_cannot_lift_the_deletion_protection_of_its_class() {
    let world = World::setup().without_webhooks().start().await;
    let params = |value: &str| {
        json!({"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "IngressClassParams", "metadata": {"name": "kept"},
            "spec": {"loadBalancerAttributes": [{"key": PROTECTION, "value": value}]}})
    };
    let class = json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "kept"},
        "spec": {"controller": "ingress.k8s.aws/alb",
            "parameters": {"apiGroup": "elbv2.k8s.aws", "kind": "IngressClassParams", "name": "kept"}}});
    world.apply(params("true")).await;
    world.apply(class).await;
    world.apps(&["a"]).await;
    let unprotected = format!("{PROTECTION}=false");
    world.apply(member("a").class("kept").annotation("load-balancer-attributes", &unprotected)).await;
    let alb = world.hostname("ingress/a").await;
    world.serves(&alb, "/a", "a").await;

    world.delete("ingress/a").await;
    assert!(world.warning("ingress/a", "DeletionProtected").await.message.contains("IngressClassParams"));
    world.serves(&alb, "/a", "a").await;
    world.apply(params("false")).await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn a_paused_stack_takes_no_change_or_deletion_while_its_targets_follow_the_pods() {
    let world = World::new().await;
    let alb = group_of(&world, &["a"]).await;
    world.settle().await;
    let mark = world.aws.mark();
    world.apply(member("a").annotation("albatross/paused", "true").path("/more", "a")).await;
    world.warning("ingress/a", "Paused").await;
    world.scale("a", 3).await;
    world.spreads_over(&alb, "/a", "a", 3).await;
    world.delete("ingress/a").await;
    world.settle().await;
    world.answers(&alb, "/more", 404).await;
    assert!(world.aws.writes_since(mark).iter().all(|call| call.action == "RegisterTargets"));

    world.annotate("ingress/a", "albatross/paused", None).await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn a_retained_load_balancer_outlives_its_owner_and_is_taken_back_by_its_successor() {
    let collecting = World::setup().arg("--drift-scan-interval=1s").arg("--delete-orphans");
    let world = collecting.arg("--orphan-grace-period=0s").start().await;
    let alb = group_of(&world, &["a"]).await;
    world.annotate("ingress/a", "albatross/deletion-policy", Some("retain")).await;
    let mark = world.aws.mark();
    world.delete("ingress/a").await;
    world.gone("ingress/a").await;
    assert_eq!(world.load_balancer(&alb).tags["albatross/retained"], "true");
    super::orphans::scan_rounds(&world, 2).await;
    deleted_nothing_since(&world, mark);
    world.serves(&alb, "/a", "a").await;

    world.apply(member("a")).await;
    assert_eq!(world.hostname("ingress/a").await, alb);
    world
        .until("the mark to go", async || !world.load_balancer(&alb).tags.contains_key("albatross/retained"))
        .await;
    world.delete("ingress/a").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn a_read_that_fails_deletes_nothing_and_releases_no_finalizer() {
    let world = World::setup().without_webhooks().arg("--aws-max-retries=1").start().await;
    let alb = group_of(&world, &["a"]).await;
    world.apply(Ingress::new("doomed").path("/", "a")).await;
    let doomed = world.hostname("ingress/doomed").await;
    world.serves(&doomed, "/", "a").await;
    world.settle().await;
    world.stop().await;
    world.delete("ingress/doomed").await;

    for action in [
        "DescribeLoadBalancers",
        "DescribeTargetGroups",
        "DescribeTags",
        "DescribeSecurityGroups",
        "DescribeRules",
    ] {
        let mark = world.aws.mark();
        let fault = world.aws.inject(Fault::fail("InternalFailure").on(action));
        world.restart().await;
        world.until("the read to be tried again", async || fault.hits() >= 6).await;
        world.stop().await;
        fault.release();
        world.wrote_nothing_since(mark);
        world.object("ingress/doomed").await;
    }
    world.restart().await;
    world.gone("ingress/doomed").await;
    assert!(!exists(&world, &doomed));
    world.serves(&alb, "/a", "a").await;
}

#[tokio::test]
async fn nothing_is_written_while_a_watch_cannot_sync() {
    let world = World::setup().without_webhooks().start().await;
    let alb = group_of(&world, &["a"]).await;
    world.settle().await;
    world.stop().await;
    // With no Service in sight, a build would answer 503 and delete the target group.
    let granted = deny(&world, "services").await;

    let mark = world.aws.mark();
    let replica = must(world.run(&world.launch()));
    let refusals =
        || replica.log_entries().iter().filter(|entry| entry.to_string().contains("forbidden")).count();
    world.until("the watch to be refused", async || refusals() > 0).await;
    world
        .throughout(std::time::Duration::from_secs(2), "nothing is written", async || {
            world.aws.writes_since(mark).is_empty()
        })
        .await;
    for role in granted {
        world.patch(&name_of(&role), json!({"rules": role["rules"]})).await;
    }
    must(replica.ready().await);
    world.settle().await;
    world.wrote_nothing_since(mark);
    world.serves(&alb, "/a", "a").await;
}

#[tokio::test]
async fn after_a_move_the_old_load_balancer_goes_first_only_if_it_is_in_the_way() {
    let world = World::setup().arg("--allow-replacement").start().await;
    let old = group_of(&world, &["a"]).await;
    let full = world.aws.inject(Fault::fail("TooManyLoadBalancers").on("CreateLoadBalancer"));
    world.apply(member("a").group("second")).await;
    world.warning("ingress/a", "TooManyLoadBalancers").await;
    world.settle().await;
    assert!(exists(&world, &old));

    full.release();
    let named = |group: &str| member("a").group(group).annotation("load-balancer-name", "edge");
    world.apply(named("second")).await;
    let second = hostname_other_than(&world, "ingress/a", &old).await;
    world.apply(named("third")).await;
    world.until("the holder of the name to go", async || !exists(&world, &second)).await;
    world.serves(&hostname_other_than(&world, "ingress/a", &second).await, "/a", "a").await;
}
