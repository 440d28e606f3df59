//! The annotations that reach AWS. Each scene ends with a second pass that writes nothing.

use aws_sim::CertificateSpec;

use super::*;

fn listeners(world: &World, nlb: &str) -> Vec<String> {
    let listeners = world.load_balancer(nlb).listeners;
    let names: BTreeSet<_> = listeners.iter().map(|one| format!("{}:{}", one.protocol, one.port)).collect();
    names.into_iter().collect()
}

#[tokio::test]
async fn listeners_of_every_protocol_carry_traffic() {
    let world = World::new().await;
    let [first, second] = ["a.example.com", "b.example.com"]
        .map(|host| world.aws.add_certificate(CertificateSpec::new(&[host])));
    let app = (App::new("edge").nlb("ip").port("https", "TCP", 443, 8443))
        .port("dns-tcp", "TCP", 53, 5353)
        .port("dns-udp", "UDP", 53, 5353)
        .annotation("ssl-cert", &format!("{first},{second}"))
        .annotation("ssl-ports", "https")
        .annotation("alpn-policy", "HTTP1Only")
        .annotation("enable-tcp-udp-listener", "true")
        .annotation("proxy-protocol-per-target-group", "80")
        .annotation("listener-attributes.TCP-80", "tcp.idle_timeout.seconds=400")
        .annotation("cross-zone-load-balancing-enabled", "true")
        .annotation("enable-icmp-for-path-mtu-discovery", "on")
        .annotation("inbound-sg-rules-on-private-link-traffic", "off")
        .annotation("minimum-load-balancer-capacity", "CapacityUnits=9000")
        .annotation("additional-resource-tags", "team=edge")
        .annotation("healthcheck-protocol", "HTTP")
        .annotation("healthcheck-port", "http");
    world.apply(&app).await;
    world
        .apply(
            App::new("quic")
                .nlb("ip")
                .without_ports()
                .port("h3", "UDP", 443, 8443)
                .annotation("quic-enabled-ports", "h3")
                .annotation("disable-nlb-sg", "true"),
        )
        .await;

    let nlb = world.hostname("service/edge").await;
    assert!(world.serves_tcp(&nlb, 80, "edge").await.proxy_protocol);
    assert!(!world.serves_tcp(&nlb, 53, "edge").await.proxy_protocol);
    assert_eq!(world.serves_udp(&nlb, 53, "edge").await.port, 5353);
    for url in ["https://a.example.com/", "https://b.example.com/"] {
        assert_eq!(world.serves(&nlb, url, "edge").await.port, 8443);
    }
    assert_eq!(listeners(&world, &nlb), ["TCP:80", "TCP_UDP:53", "TLS:443"]);
    let quic = world.hostname("service/quic").await;
    world.until("a QUIC listener", async || listeners(&world, &quic) == ["QUIC:443"]).await;
    world.second_pass_writes_nothing().await;
    let live = world.load_balancer(&nlb);
    assert_eq!(live.attributes["load_balancing.cross_zone.enabled"], "true");
    assert_eq!(live.tags["team"], "edge");

    // Port 443 changes its protocol, and so its listener.
    for name in ["ssl-cert", "ssl-ports", "alpn-policy"] {
        world.annotate("service/edge", &format!("{PREFIX}{name}"), None).await;
    }
    world
        .until("TLS to be off", async || listeners(&world, &nlb) == ["TCP:443", "TCP:80", "TCP_UDP:53"])
        .await;
    assert_eq!(world.serves_tcp(&nlb, 443, "edge").await.port, 8443);
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn weighted_forwarding_follows_the_weights_and_the_other_service() {
    let world = World::new().await;
    let key = "service.beta.kubernetes.io/actions.TCP-80";
    let action = |own: u32, other: u32| {
        let share = json!({"serviceName": "canary", "servicePort": "http", "weight": other});
        json!({"type": "forward", "forwardConfig": {"baseServiceWeight": own, "targetGroups": [share]}})
            .to_string()
    };
    world.apply(App::new("stable").nlb("ip").annotation(key, &action(50, 50))).await;
    world.warning("service/stable", "there is no Service default/canary").await;

    world.apps(&["canary"]).await;
    let nlb = world.hostname("service/stable").await;
    world.serves_tcp(&nlb, 80, "stable").await;
    world.serves_tcp(&nlb, 80, "canary").await;
    world.annotate("service/stable", key, Some(&action(0, 100))).await;
    world.connections_spread_over(&nlb, 80, "canary", 1).await;
    world.second_pass_writes_nothing().await;

    world.annotate("service/stable", key, None).await;
    world.connections_spread_over(&nlb, 80, "stable", 1).await;
    world.delete("service/stable").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn local_traffic_goes_only_to_nodes_with_a_pod_and_addresses_stay_where_they_are_put() {
    let world = World::new().await;
    let elastic: Vec<_> = world.network.public_subnets.iter().map(|_| world.aws.add_elastic_ip()).collect();
    let local = App::new("local").nlb("instance").service_spec("externalTrafficPolicy", "Local");
    world.apply(local.annotation("eip-allocations", &elastic.join(","))).await;
    let dualstack = App::new("both").nlb("ip").annotation("ip-address-type", "dualstack");
    world.apply(dualstack.annotation("enable-prefix-for-ipv6-source-nat", "on")).await;

    let nlb = world.hostname("service/local").await;
    let healthy =
        || world.target_groups(&nlb).pop().map(|group| (group.registered().count(), group.healthy().count()));
    world.until("one of three nodes to be healthy", async || healthy() == Some((3, 1))).await;
    world.connections_spread_over(&nlb, 80, "local", 1).await;
    let both = world.hostname("service/both").await;
    world
        .until("an IPv6 client to get in", async || {
            ping_tcp(&world.aws, &both, 80, address("2001:db8::7")).await
        })
        .await;
    world.second_pass_writes_nothing().await;
    let live = json!(world.load_balancer(&nlb)).to_string();
    assert!(elastic.iter().all(|id| live.contains(id)), "{live}");
}
