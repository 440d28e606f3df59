//! A Service becomes an NLB that carries traffic, follows its edits, and is cleaned up.

mod features;
mod safety;

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::ensure;

use crate::harness::*;

const PREFIX: &str = "service.beta.kubernetes.io/aws-load-balancer-";

fn address(text: &str) -> Option<IpAddr> {
    Some(text.parse().unwrap())
}

impl World {
    /// Waits until `app` has `count` Pods, and a run of connections reaches each of them.
    async fn connections_spread_over(&self, nlb: &str, port: u16, app: &str, count: usize) {
        self.until(&format!("connections to reach each Pod of {app}"), async || {
            // A rolling update passes through states that have the right number of Pods.
            let pods = self.pods(app, count).await;
            let wanted: BTreeSet<_> =
                pods.iter().map(|pod| text(&pod["metadata"]["name"]).to_owned()).collect();
            let mut reached = BTreeSet::new();
            for _ in 0..10 * count {
                reached.insert(ping_tcp(&self.aws, nlb, port, None).await?.pod);
            }
            ensure!(reached == wanted, "they reached {reached:?}, not {wanted:?}");
            Ok(())
        })
        .await;
    }

    /// Waits until TCP port 80 answers `allowed` and not `denied`.
    async fn admits_only(&self, nlb: &str, allowed: &str, denied: &str) {
        self.until(&format!("{allowed} to get in, and {denied} not"), async || {
            ping_tcp(&self.aws, nlb, 80, address(allowed)).await?;
            ensure!(ping_tcp(&self.aws, nlb, 80, address(denied)).await.is_err(), "{denied} gets in");
            Ok(())
        })
        .await;
    }
}

async fn create_edit_delete(app: App) {
    let world = World::new().await;
    world.apply(app.clone().replicas(2)).await;
    let nlb = world.hostname("service/game").await;
    world.connections_spread_over(&nlb, 80, "game", 2).await;
    world.event("service/game", "SuccessfullyReconciled").await;

    let app = app.port("play", "UDP", 7777, 7778).replicas(3);
    world.apply(&app).await;
    assert_eq!(world.serves_udp(&nlb, 7777, "game").await.port, 7778);
    world.connections_spread_over(&nlb, 80, "game", 3).await;
    let ports = json!([{"port": 80, "protocol": "TCP"}, {"port": 7777, "protocol": "UDP"}]);
    let status = async || world.object("service/game").await["status"]["loadBalancer"]["ingress"].clone();
    world
        .until("the status to list both ports", async || {
            status().await == json!([{"hostname": nlb, "ports": ports}])
        })
        .await;
    world.scale("game", 1).await;
    world.connections_spread_over(&nlb, 80, "game", 1).await;

    for (range, allowed, denied) in
        [("192.0.2.0/24", "192.0.2.7", "198.51.100.7"), ("198.51.100.0/24", "198.51.100.7", "192.0.2.7")]
    {
        world.patch("service/game", json!({"spec": {"loadBalancerSourceRanges": [range]}})).await;
        world.admits_only(&nlb, allowed, denied).await;
    }
    world
        .until("UDP to follow the ranges", async || {
            ping_udp(&world.aws, &nlb, 7777, address("198.51.100.7")).await?;
            ensure!(
                ping_udp(&world.aws, &nlb, 7777, address("192.0.2.7")).await.is_err(),
                "the old range gets in"
            );
            Ok(())
        })
        .await;
    world.second_pass_writes_nothing().await;

    world.delete("service/game").await;
    world.nothing_is_left().await;
    assert_eq!(world.errors(), [] as [Value; 0]);
}

#[tokio::test]
async fn a_service_with_ip_targets_carries_tcp_and_udp_from_creation_to_deletion() {
    create_edit_delete(App::new("game").nlb("ip")).await;
}

#[tokio::test]
async fn a_service_with_instance_targets_and_no_security_groups_does_too() {
    create_edit_delete(App::new("game").nlb("instance").annotation("disable-nlb-sg", "true")).await;
}

#[tokio::test]
async fn the_backend_security_group_is_shared_with_ingresses_and_goes_with_its_last_user() {
    let world = World::new().await;
    let shared = || {
        let groups = world.aws.snapshot().security_groups.into_iter();
        groups
            .filter(|group| group.name.starts_with("k8s-traffic-"))
            .map(|group| group.id)
            .collect::<Vec<_>>()
    };
    world.apply(App::new("db").nlb("ip")).await;
    world.apply(App::new("web")).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    let (nlb, alb) = (world.hostname("service/db").await, world.hostname("ingress/shop").await);
    world.serves(&alb, "/", "web").await;
    let [group] = <[String; 1]>::try_from(shared()).unwrap();
    assert!([&nlb, &alb].iter().all(|name| world.load_balancer(name).security_groups.contains(&group)));

    world.delete("ingress/shop").await;
    world.gone("ingress/shop").await;
    world.serves_tcp(&nlb, 80, "db").await;
    assert_eq!(shared(), [group]);

    // The last user need not go: it is enough that it stops using the group.
    let own = world.aws.add_security_group(&world.network.vpc_id, "own", aws_sim::Tags::new()).unwrap();
    world.annotate("service/db", &format!("{PREFIX}security-groups"), Some(&own)).await;
    world.until("the shared group to go", async || shared().is_empty()).await;
    assert_eq!(world.load_balancer(&nlb).security_groups, [own].into());
    world.annotate("service/db", &format!("{PREFIX}security-groups"), None).await;
    world.until("the shared group to come back", async || shared().len() == 1).await;
    world.serves_tcp(&nlb, 80, "db").await;

    world.delete("service/db").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn a_frontend_nlb_carries_requests_to_its_alb() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let fronted = Ingress::new("shop").annotation("enable-frontend-nlb", "true");
    world.apply(fronted.annotation("frontend-nlb-scheme", "internet-facing").path("/", "web")).await;
    let second_name = async || {
        let status = &world.object("ingress/shop").await["status"]["loadBalancer"]["ingress"];
        status[1]["hostname"].as_str().map(str::to_owned)
    };
    let nlb = world.until("the status to name the NLB", second_name).await;
    assert_eq!(world.serves(&nlb, "/cart", "web").await.path, "/cart");

    let explained = world.cli(&["explain", &format!("http://{nlb}/cart"), "-o", "json"]).await;
    let explained: Value =
        serde_json::from_str(&explained.stdout).unwrap_or_else(|_| panic!("{explained:?}"));
    let alb = &explained["loadBalancers"][0]["targetGroups"][0]["next"];
    assert_eq!(alb["targetGroups"][0]["service"], "default/web:80", "{explained:#}");

    world.second_pass_writes_nothing().await;
    world.delete("ingress/shop").await;
    world.nothing_is_left().await;
}
