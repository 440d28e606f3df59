//! When an object gets the address of our load balancer, and which.

use std::net::IpAddr;

use super::*;

async fn addresses(world: &World, object: &str) -> Value {
    world.object(object).await["status"]["loadBalancer"]["ingress"].take()
}

#[tokio::test]
async fn another_controllers_address_stays_until_ours_serves_or_the_wait_ends() {
    let world = World::setup().without_webhooks().start().await;
    world.apps(&["soon", "never"]).await;
    let nginx = json!([{"hostname": "k8s-ingressn-nginx-0123456789-abcdef.elb.us-west-2.amazonaws.com"}]);
    let (mut ips, foreign) =
        (Vec::new(), [("soon", nginx.clone()), ("never", json!([{"ip": "192.0.2.1"}])), ("bad", nginx)]);
    for name in ["soon", "never"] {
        let ip: IpAddr = text(&world.pods(name, 1).await[0]["status"]["podIP"]).parse().unwrap();
        world.aws.fail_health_checks(ip, true);
        ips.push(ip);
    }
    for (name, address) in &foreign {
        let quick = Ingress::new(name)
            .path(&format!("/{name}"), name)
            .annotation("healthcheck-interval-seconds", "5")
            .annotation("healthcheck-timeout-seconds", "2");
        let ingress = if *name == "bad" { quick.annotation("listen-ports", "80") } else { quick }.group("g");
        let object = format!("ingress/{name}");
        world.apply(ingress.class("nginx")).await;
        must(world.cluster.patch_status(&object, &json!({"loadBalancer": {"ingress": address}})).await);
        world.patch(&object, json!({"spec": {"ingressClassName": "alb"}})).await;
    }
    world
        .apply(Ingress::new("first").path("/first", "never").group("g").annotation("group.order", "-1"))
        .await;
    let ours = world.hostname("ingress/first").await;
    for name in ["soon", "never"] {
        reaches(&world, &format!("ingress/{name}"), "Pending", "another controller's address").await;
    }
    for (name, address) in &foreign {
        assert_eq!(addresses(&world, &format!("ingress/{name}")).await, *address);
    }

    let shows_ours = async |object| addresses(&world, object).await[0]["hostname"] == *ours;
    world.aws.fail_health_checks(ips[0], false);
    world.until("the healthy one to move", async || shows_ours("ingress/soon").await).await;
    assert!(!shows_ours("ingress/never").await);
    world.warning("ingress/never", "in place of another controller's address").await;
    world.until("the other to move", async || shows_ours("ingress/never").await).await;
    assert_eq!(addresses(&world, "ingress/bad").await, foreign[2].1);
    assert!(world.warnings("ingress/soon").await.iter().all(|it| !it.contains("in place of")));
}

#[tokio::test]
async fn the_time_that_listing_the_pods_takes_does_not_end_the_wait() {
    let world = World::setup().without_webhooks().start().await;
    world.apps(&["web", "other"]).await;
    let ip: IpAddr = text(&world.pods("web", 1).await[0]["status"]["podIP"]).parse().unwrap();
    world.aws.fail_health_checks(ip, true);
    // With these the wait lasts 75 s.
    let quick = (Ingress::new("web").path("/", "web"))
        .annotation("healthcheck-interval-seconds", "5")
        .annotation("healthcheck-timeout-seconds", "2")
        .annotation("healthy-threshold-count", "2");
    let foreign = json!([{"ip": "192.0.2.1"}]);
    world.apply(quick.class("nginx")).await;
    must(world.cluster.patch_status("ingress/web", &json!({"loadBalancer": {"ingress": foreign}})).await);
    world.patch("ingress/web", json!({"spec": {"ingressClassName": "alb"}})).await;
    reaches(&world, "ingress/web", "Pending", "another controller's address").await;
    world.stop().await;

    let release = world.hold_the_list_of_pods().await;
    must(world.run(&world.launch()));
    tokio::time::sleep(Duration::from_secs(85)).await;
    assert_eq!(addresses(&world, "ingress/web").await, foreign);
    world.aws.fail_health_checks(ip, false);
    release.send_replace(true);
    world.until("our address", async || addresses(&world, "ingress/web").await != foreign).await;
}

#[tokio::test]
async fn an_ingress_for_external_dns_is_told_how_to_show_only_its_frontend_nlb() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let fronted = |name: &str| {
        let ingress = Ingress::new(name).path("/", "web").annotation("scheme", "internal");
        ingress.annotation("enable-frontend-nlb", "true").annotation("frontend-nlb-scheme", "internet-facing")
    };
    let published =
        |name| fronted(name).annotation("external-dns.alpha.kubernetes.io/hostname", "partner.example.com");
    world
        .apply(json!([
            published("web").0,
            fronted("plain").0,
            published("told").annotation("albatross/address", "frontend-nlb").0
        ]))
        .await;
    world.warning("ingress/web", "set albatross/address to frontend-nlb").await;
    let both = world
        .until("two addresses", async || {
            Some(addresses(&world, "ingress/web").await).filter(|it| items(it).len() == 2)
        })
        .await;

    world.annotate("ingress/web", "albatross/address", Some("frontend-nlb")).await;
    world.until("only the NLB", async || addresses(&world, "ingress/web").await == json!([both[1]])).await;
    for object in ["ingress/plain", "ingress/told"] {
        reaches(&world, object, "Applied", "").await;
        assert_eq!(world.warnings(object).await, [""; 0]);
    }
}
