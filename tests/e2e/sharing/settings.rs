//! Every ALB of a group has the group's settings, whichever member states them.

use aws_sim::CertificateSpec;

use super::*;

const OFFICE: [u8; 4] = [192, 0, 2, 1];
const CIDRS: &str = "alb.ingress.kubernetes.io/inbound-cidrs";

impl World {
    async fn lets_in_only(&self, alb: &str, name: &str, source: [u8; 4]) {
        let request = Request::new(alb, &url(name, "/0"));
        self.reaches(&request.clone().source(source.into()), "web").await;
        let stranger = request.source([198, 51, 100, 1].into());
        self.until("a stranger to be kept out", async || self.send(&stranger).await.is_err()).await;
    }
}

#[tokio::test]
async fn a_restriction_of_one_member_holds_on_every_alb_from_the_first_write_and_through_a_typo() {
    let world = small_albs().without_webhooks().replicas(0).start().await;
    world.teams(&[("overflow", "true")]).await;
    let base =
        site("base", 4).annotation("scheme", "internet-facing").annotation("load-balancer-name", "front");
    let base = base.annotation("inbound-cidrs", "192.0.2.0/24");
    for ingress in [base.clone(), site("b", 4), site("c", 4)] {
        world.apply(ingress).await;
    }
    world.restart().await;
    let mut albs = Vec::new();
    for name in ["base", "b", "c"] {
        albs.push((name, world.hostname(&format!("ingress/{name}")).await));
        world.lets_in_only(&albs[albs.len() - 1].1, name, OFFICE).await;
    }
    let names: BTreeSet<_> = albs.iter().map(|(_, alb)| world.load_balancer(alb).name).collect();
    assert_eq!(names, ["front", "front-2", "front-3"].map(String::from).into());
    assert!(albs.iter().all(|(_, alb)| !alb.starts_with("internal-")), "{albs:?}");

    world
        .apply(base.clone().annotation("inbound-cidrs", "192.0.2.0/244").annotation("scheme", "public"))
        .await;
    albs.push(("e", world.join(site("e", 4)).await));
    assert!(!albs[3].1.starts_with("internal-"), "{albs:?}");
    world.crash().await;
    world.lose_records().await;
    world.apply(site("d", 4)).await;
    world.restart().await;
    world.warning("ingress/d", "the group's settings are unclear").await;
    world.join(site("b", 3)).await;
    world.albs(4).await;
    assert!(!has_opened(&world));

    world.apply(base.annotation("inbound-cidrs", "203.0.113.0/24")).await;
    albs.push(("d", world.hostname("ingress/d").await));
    for (name, alb) in &albs {
        world.lets_in_only(alb, name, [203, 0, 113, 1]).await;
    }
    assert!(!has_opened(&world));
}

#[tokio::test]
async fn members_on_different_albs_must_agree_and_can_change_a_setting_together() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true")]).await;
    let restricted = |name| site(name, 4).annotation("inbound-cidrs", "192.0.2.0/24");
    let (first, second) = (world.join(restricted("a")).await, world.join(restricted("b")).await);
    world.settle().await;
    let mark = world.aws.mark();
    world.annotate("ingress/b", CIDRS, Some("203.0.113.0/24")).await;
    world.warning("ingress/b", "Ingress default/a of its group").await;
    world.apply(site("c", 4).annotation("inbound-cidrs", "0.0.0.0/0")).await;
    world.warning("ingress/c", "inbound-cidrs").await;
    world.settle().await;
    world.wrote_nothing_since(mark);

    world.annotate("ingress/a", CIDRS, Some("203.0.113.0/24")).await;
    world.lets_in_only(&first, "a", [203, 0, 113, 1]).await;
    world.lets_in_only(&second, "b", [203, 0, 113, 1]).await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn a_further_alb_redirects_to_https_and_has_the_certificate_that_its_members_rely_on() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true"), ("certificate-discovery", "off")]).await;
    let certificate = world.aws.add_certificate(CertificateSpec::new(&["*.example.com"]));
    let base = site("base", 4).annotation("listen-ports", r#"[{"HTTP": 80}, {"HTTPS": 443}]"#);
    let first =
        world.join(base.annotation("ssl-redirect", "443").annotation("certificate-arn", &certificate)).await;
    let second = world.join(site("b", 1).annotation("listen-ports", r#"[{"HTTPS": 443}]"#)).await;
    assert_ne!(first, second);
    world.serves(&second, "https://b.example.com/0", "web").await;
    world.answers(&second, &url("b", "/0"), 301).await;

    let renewed = world.aws.add_certificate(CertificateSpec::new(&["*.example.com"]));
    let mark = world.aws.mark();
    world.annotate("ingress/base", "alb.ingress.kubernetes.io/certificate-arn", Some(&renewed)).await;
    world
        .until("both ALBs to have the new certificate", async || {
            let writes = world.aws.writes_since(mark);
            writes.iter().filter(|call| call.action == "ModifyListener" && call.mentions(&renewed)).count()
                == 2
        })
        .await;
    world.second_pass_writes_nothing().await;
}

fn has_opened(world: &World) -> bool {
    let opens =
        |call: &aws_sim::Call| call.action == "AuthorizeSecurityGroupIngress" && call.mentions("0.0.0.0/0");
    world.aws.calls().iter().any(opens)
}

#[tokio::test]
async fn an_edit_that_its_own_alb_has_not_accepted_lifts_nothing_on_the_others() {
    let world = small_albs().without_webhooks().start().await;
    world.teams(&[("overflow", "true")]).await;
    world.join(site("base", 4).annotation("inbound-cidrs", "192.0.2.0/24")).await;
    let second = world.join(site("b", 4)).await;
    for (edit, word) in [
        (site("base", 4).annotation("healthcheck-port", "none"), "healthcheck-port"),
        (site("base", 4).annotation("albatross/paused", "true"), "paused"),
        (site("base", 4).class("mistyped"), "no such IngressClass"),
    ] {
        world.apply(edit).await;
        world.warning("ingress/base", word).await;
        world.settle().await;
        world.restart().await;
        world.join(site("b", 3)).await;
        world.join(site("b", 4)).await;
        assert!(!has_opened(&world), "{word}");
    }
    world.apply(site("base", 4)).await;
    world.reaches(&Request::new(&second, &url("b", "/0")).source([198, 51, 100, 1].into()), "web").await;
}

#[tokio::test]
async fn the_alb_that_a_member_moves_away_from_keeps_its_settings() {
    let world = small_albs().arg("--allow-replacement").start().await;
    world.teams(&[("overflow", "true"), ("move-delay-seconds", "0")]).await;
    let base = |paths| {
        site("base", paths)
            .annotation("inbound-cidrs", "192.0.2.0/24")
            .annotation("scheme", "internet-facing")
    };
    let old = world.join(base(2)).await;
    world.join(site("b", 2)).await;
    world.apply(base(4)).await;
    let moved = json!(["2.overflow.albatross/edge"]);
    world
        .until("the move", async || world.object("ingress/base").await["metadata"]["finalizers"] == moved)
        .await;
    world.settle().await;
    assert_eq!(world.hostname("ingress/b").await, old);
    assert!(!has_opened(&world));
}

#[tokio::test]
async fn a_newcomer_that_would_open_a_further_alb_cannot_publish_an_internal_group() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true")]).await;
    world.join(site("a", 4)).await;
    world.apply(site("b", 4).annotation("scheme", "internet-facing")).await;
    let with_nlb = site("c", 4).annotation("enable-frontend-nlb", "true");
    world.apply(with_nlb.annotation("frontend-nlb-scheme", "internet-facing")).await;
    for object in ["ingress/b", "ingress/c"] {
        world.warning(object, "the group's other ALBs are internal").await;
    }
    assert!(world.join(site("d", 4)).await.starts_with("internal-"));
    world.albs(2).await;
}

#[tokio::test]
async fn deletion_protection_keeps_a_further_alb_and_not_its_last_member() {
    let world = small_albs().start().await;
    world.teams(&[("overflow", "true")]).await;
    let protection = json!([{"key": "deletion_protection.enabled", "value": "true"}]);
    world.class("teams", json!({"group": {"name": "edge"}, "loadBalancerAttributes": protection})).await;
    world.join(site("a", 4)).await;
    let second = world.join(site("b", 4)).await;
    world.delete("ingress/b").await;
    world.gone("ingress/b").await;
    assert_eq!(world.aws.snapshot().target_groups.len(), 1);
    assert_eq!(world.join(site("c", 4)).await, second);
    world.serves(&second, &url("c", "/0"), "web").await;
}
