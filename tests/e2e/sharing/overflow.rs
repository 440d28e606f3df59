//! Where newcomers go, and that nothing which is live follows them.

use aws_sim::CertificateSpec;

use super::*;

const ON: (&str, &str) = ("overflow", "true");

#[tokio::test]
async fn turning_it_on_writes_nothing_newcomers_spill_over_and_an_empty_alb_goes() {
    let world = small_albs().start().await;
    world.teams(&[]).await;
    let first = world.join(site("a", 5)).await;
    world.settle().await;
    let mark = world.aws.mark();
    world.term(ON.0, ON.1).await;
    world.second_pass_writes_nothing().await;
    world.wrote_nothing_since(mark);

    let second = world.join(site("b", 3)).await;
    assert_eq!(world.join(site("c", 1)).await, second);
    let third = world.join(site("d", 1)).await;
    assert_eq!(BTreeSet::from([&first, &second, &third]).len(), 3, "the fifth rule of an ALB is headroom");
    assert_eq!(world.join(site("c", 2)).await, second, "which is there for growth");
    for (name, alb) in [("a", &first), ("b", &second), ("c", &second), ("d", &third)] {
        world.serves(alb, &url(name, "/0"), "web").await;
        assert_eq!(world.warnings(&format!("ingress/{name}")).await, [""; 0]);
    }
    assert_eq!(world.load_balancer(&second).tags["overflow.albatross/stack"], "edge@2");

    world.join(site("a", 1)).await;
    world.stop().await;
    world.lose_records().await;
    world.restart().await;
    world.second_pass_writes_nothing().await;
    assert_eq!(world.hostname("ingress/d").await, third, "room that comes free moves no host");
    assert_eq!(world.join(site("e", 2)).await, first);

    world.delete("ingress/d").await;
    world.albs(2).await;
    world.term("overflow", "false").await;
    assert_eq!(world.join(site("b", 2)).await, second, "nor does turning it off");
    for name in ["a", "b", "c", "e"] {
        world.delete(&format!("ingress/{name}")).await;
    }
    world.nothing_is_left().await;
}

#[tokio::test]
async fn members_that_could_share_a_request_share_an_alb_or_are_refused() {
    let world = small_albs().start().await;
    world.teams(&[ON]).await;
    let (first, second) = (world.join(site("a", 4)).await, world.join(site("b.eu", 2)).await);
    let under = |name: &str, host: &str| member(name).rule(host, "Prefix", "/more", "web");
    assert_eq!(world.join(under("same", "a.example.com")).await, first);
    assert_eq!(world.join(under("wild", "*.eu.example.com")).await, second);
    assert_eq!(world.join(site("c.eu", 1)).await, second);
    assert_eq!(world.join(site("d.eu", 1)).await, second, "a live wildcard binds, headroom or not");

    world.settle().await;
    let mark = world.aws.mark();
    world.apply(under("hostless", "")).await;
    world.apply(member("default").default_backend("web")).await;
    world.apply(under("both", "a.example.com").rule("c.eu.example.com", "Prefix", "/more", "web")).await;
    for name in ["hostless", "default", "both"] {
        world.warning(&format!("ingress/{name}"), "an Ingress has one ALB").await;
    }
    world.apply(site("c.eu", 0).rule("a.example.com", "Prefix", "/taken", "web")).await;
    world.warning("ingress/c.eu", "a.example.com, which ALB 1 of its group serves").await;
    world.settle().await;
    world.wrote_nothing_since(mark);
    assert!(![first, second].contains(&world.join(site("f", 1)).await), "what is refused binds nobody");
}

#[tokio::test]
async fn at_the_most_albs_the_headroom_is_used_and_then_a_newcomer_waits_for_room() {
    let world = small_albs().start().await;
    world.teams(&[ON, ("max-load-balancers", "2")]).await;
    for name in ["x", "y", "z"] {
        world.apply(site(name, 4).annotation("healthcheck-port", "none")).await;
        world.warning(&format!("ingress/{name}"), "").await;
    }
    let (first, second) = (world.join(site("a", 4)).await, world.join(site("b", 4)).await);
    assert_eq!((world.join(site("c", 1)).await, world.join(site("d", 1)).await), (first.clone(), second));
    let mut forged = site("e", 1);
    forged.0["metadata"]["finalizers"] = json!(["3.overflow.albatross/edge"]);
    world.apply(forged).await;
    world.warning("ingress/e", "albatross/max-load-balancers raised from 2").await;
    world.albs(2).await;

    world.delete("ingress/c").await;
    assert_eq!(world.hostname("ingress/e").await, first);
    world.apply(site("f", 1)).await;
    world.warning("ingress/f", "no ALB of its group has room").await;
    world.term("max-load-balancers", "3").await;
    world.serves(&world.hostname("ingress/f").await, &url("f", "/0"), "web").await;
}

#[tokio::test]
async fn a_member_that_loses_its_finalizer_keeps_its_alb_also_while_no_replica_runs() {
    let world = small_albs().without_webhooks().start().await;
    world.teams(&[ON]).await;
    world.join(site("a", 4)).await;
    let second = world.join(site("b", 1)).await;
    world.join(site("a", 1)).await;
    world.settle().await;
    world.stop().await;
    world.drop_finalizers("ingress/b").await;
    world.lose_records().await;
    let mark = world.aws.mark();
    world.restart().await;
    let holds = async || {
        world.object("ingress/b").await["metadata"]["finalizers"] == json!(["2.overflow.albatross/edge"])
    };
    world.until("the finalizer to be back", holds).await;
    world.settle().await;
    world.wrote_nothing_since(mark);
    assert_eq!(world.hostname("ingress/b").await, second);
}

#[tokio::test]
async fn certificates_and_targets_fill_an_alb_as_rules_do() {
    let setup = World::setup().arg(NO_CLIENT_LIMITS).aws(|aws| {
        aws.policy = Policy::AllowAll;
        (aws.quotas.certificates_per_load_balancer, aws.quotas.targets_per_load_balancer) = (2, 9);
    });
    // The sums below need exactly one endpoint, so nothing may linger from another test.
    let world = setup.private().start().await;
    world.teams(&[ON]).await;
    let (names, mut albs) = (["a", "b", "c"], Vec::new());
    names.iter().for_each(|name| _ = world.aws.add_certificate(CertificateSpec::new(&[&host(name)])));
    for name in names {
        albs.push(world.join(site(name, 1).annotation("listen-ports", r#"[{"HTTPS": 443}]"#)).await);
        world.serves(&albs[albs.len() - 1], &format!("https://{}/0", host(name)), "web").await;
    }
    // Each of the three nodes is a target.
    for name in ["d", "e", "f", "g"] {
        albs.push(world.join(site(name, 1).annotation("target-type", "instance")).await);
    }
    let numbers: Vec<_> =
        albs.iter().map(|alb| albs.iter().position(|other| other == alb).unwrap()).collect();
    assert_eq!(numbers, [0, 0, 2, 0, 2, 2, 6], "{}", json!(world.list("endpointslices").await));
}

#[tokio::test]
async fn a_quota_that_is_only_learnt_from_a_refusal_sends_the_newcomer_on() {
    let world =
        World::setup().arg(NO_CLIENT_LIMITS).aws(|aws| aws.quotas.rules_per_load_balancer = 3).start().await;
    world.teams(&[ON, ("move-delay-seconds", "0")]).await;
    let first = world.join(site("a", 3)).await;
    let second = world.join(site("b", 2)).await;
    assert_ne!(first, second);
    world.serves(&second, &url("b", "/1"), "web").await;
    world.serves(&first, &url("a", "/2"), "web").await;
}

#[tokio::test]
async fn an_edit_that_lacks_room_ties_no_newcomer_to_its_alb() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true")]).await;
    let first = world.join(site("a", 2)).await;
    world.join(site("b", 2)).await;
    world.apply(site("a", 3).rule("*.example.com", "Prefix", "/wide", "web")).await;
    world.warning("ingress/a", "rules").await;
    assert_ne!(world.join(site("c", 2)).await, first);
}
