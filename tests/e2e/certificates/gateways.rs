//! The Secrets in `certificateRefs`.

use std::time::Duration;

use super::*;

fn terminating(class: &str, protocol: &str, reference: Value) -> Gateway {
    let mut gateway = Gateway::new("edge", class).listener(protocol, 443);
    gateway.0["spec"]["listeners"][0]["tls"] = json!({"mode": "Terminate", "certificateRefs": [reference]});
    gateway
}

/// Lets the Gateways of `default` use the Secrets of `vault`.
fn grant() -> Value {
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": "ReferenceGrant",
        "metadata": {"name": "edge", "namespace": "vault"},
        "spec": {"from": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "namespace": "default"}], "to": [{"group": "", "kind": "Secret"}]}})
}

async fn listener_reads(world: &World, condition: &str, wanted: &str) {
    let look = async || {
        let status = world.object("gateway/edge").await["status"]["listeners"][0].clone();
        let reads = |one: &Value| {
            one["type"] == condition && format!("{} {}", text(&one["status"]), text(&one["reason"])) == wanted
        };
        if items(&status["conditions"]).iter().any(reads) { Ok(()) } else { Err(status.to_string()) }
    };
    world.until(&format!("the listener's {condition} to be {wanted}"), look).await;
}

#[tokio::test]
async fn a_listener_serves_its_secret_keeps_it_when_that_goes_bad_and_loses_it_with_its_grant() {
    let world = World::setup().importing(&["vault"]).gateways().start().await;
    world.apps(&["web"]).await;
    world.apply(grant()).await;
    world
        .apply(terminating("alb", "HTTPS", json!({"name": "tls", "namespace": "vault"})).listener("HTTP", 80))
        .await;
    world.accepted_route(Route::http("shop", "edge").host(HOST).path("/", "web")).await;
    let alb = world.address("gateway/edge").await;
    world.serves(&alb, "http://shop.example.com/", "web").await;
    listener_reads(&world, "Programmed", "False Invalid").await;

    let root = Authority::new("root");
    let store = async |leaf: Leaf| world.apply(in_namespace(root.issue(&leaf).secret("tls"), "vault")).await;
    store(leaf(HOST)).await;
    let request = request(&alb, URL, &root);
    world.reaches(&request, "web").await;
    listener_reads(&world, "Programmed", "True Programmed").await;
    let changes = async {
        store(leaf(HOST).key(KeyKind::P384)).await;
        only_certificate(&world, |one| one.key_algorithm == "EC_secp384r1").await;
        store(leaf(HOST).key(KeyKind::Ed25519)).await;
        world.warning("gateway/edge", "in Secret vault/tls, the certificate has an Ed25519 key").await;
        listener_reads(&world, "ResolvedRefs", "False InvalidCertificateRef").await;
        world.second_pass_writes_nothing().await;
    };
    loses_no_request(&world, &request, changes).await;

    world.aws.configure(|aws| aws.certificate_release = Duration::from_secs(3));
    let mark = world.aws.mark();
    world.delete("referencegrant/vault/edge").await;
    world.until("the certificate to go", async || world.aws.certificates().is_empty()).await;
    world.second_pass_writes_nothing().await;
    assert!(world.aws.writes_since(mark).iter().all(|call| call.action != "CreateListener"));
    assert!(world.send(&request).await.is_err());
    world.serves(&alb, "http://shop.example.com/", "web").await;
}

#[tokio::test]
async fn a_certificate_that_no_listener_names_any_more_stays_only_while_it_is_granted() {
    let world = World::setup().importing(&["vault"]).gateways().start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    world.apply(json!([grant(), in_namespace(root.issue(&leaf(HOST)).secret("tls"), "vault")])).await;
    let mut gateway =
        terminating("alb", "HTTPS", json!({"name": "tls", "namespace": "vault"})).listener("HTTP", 80);
    world.apply(gateway.0.clone()).await;
    world.accepted_route(Route::http("shop", "edge").path("/", "web")).await;
    let alb = world.address("gateway/edge").await;
    let request = request(&alb, URL, &root);
    world.reaches(&request, "web").await;

    gateway.0["spec"]["listeners"][0].as_object_mut().unwrap().remove("tls");
    world.apply(gateway).await;
    world.second_pass_writes_nothing().await;
    world.reaches(&request, "web").await;

    world.delete("referencegrant/vault/edge").await;
    world.warning("gateway/edge", "so the port loses the certificate").await;
    world.until("the certificate to go", async || world.aws.certificates().is_empty()).await;
    assert!(world.send(&request).await.is_err());
    world.serves(&alb, "http://shop.example.com/", "web").await;
}

#[tokio::test]
async fn a_withdrawn_grant_closes_the_port_even_while_acm_cannot_be_read() {
    let world = World::setup().importing(&["vault"]).gateways().start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    world.apply(json!([grant(), in_namespace(root.issue(&leaf(HOST)).secret("tls"), "vault")])).await;
    world
        .apply(terminating("alb", "HTTPS", json!({"name": "tls", "namespace": "vault"})).listener("HTTP", 80))
        .await;
    world.accepted_route(Route::http("shop", "edge").path("/", "web")).await;
    let request = request(&world.address("gateway/edge").await, URL, &root);
    world.reaches(&request, "web").await;
    world.settle().await;

    world.aws.inject(aws_sim::Fault::fail("AccessDeniedException").on("ListCertificates"));
    world.restart().await;
    world.settle().await;
    world.reaches(&request, "web").await;
    world.delete("referencegrant/vault/edge").await;
    world.until("the port to close", async || world.send(&request).await.is_err()).await;
}

#[tokio::test]
async fn an_nlb_ends_tls_with_a_secret_and_keeps_it_when_aws_refuses_the_next() {
    let world = World::setup().importing(&["default"]).gateways().start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    world.apply(root.issue(&leaf(HOST)).secret("tls")).await;
    world.apply(terminating("own", "TLS", json!({"name": "tls"}))).await;
    world.accepted_route(Route::new("TLSRoute", "shop", "edge").host(HOST).backend("web", 80)).await;
    let request = request(&world.address("gateway/edge").await, URL, &root);
    world.reaches(&request, "web").await;

    let change = async {
        world.apply(root.issue(&leaf(HOST).key(KeyKind::Rsa4096)).secret("tls")).await;
        world.warning("tlsroute/shop", "UnsupportedCertificate").await;
        world.restart().await;
        world.settle().await;
    };
    loses_no_request(&world, &request, change).await;
    assert_eq!(
        count(&world, "ImportCertificate"),
        2,
        "the refused certificate is not imported again and again"
    );

    world.delete("gateway/edge").await;
    world.nothing_is_left().await;
}

async fn stopped_with_a_spare_import() -> World {
    let world = World::setup().importing(&["default"]).gateways().without_webhooks().start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    world.apply(root.issue(&leaf(HOST)).secret("tls")).await;
    world.apply(terminating("own", "TLS", json!({"name": "tls"}))).await;
    world.accepted_route(Route::new("TLSRoute", "shop", "edge").host(HOST).backend("web", 80)).await;
    // No listener has the second, so ACM would let it go.
    world.apply(root.issue(&leaf(HOST).key(KeyKind::Rsa4096)).secret("next")).await;
    world.apply(terminating("own", "TLS", json!({"name": "next"}))).await;
    world.warning("tlsroute/shop", "UnsupportedCertificate").await;
    world.stop().await;
    assert_eq!(world.aws.certificates().len(), 2);
    world
}

#[tokio::test]
async fn a_start_deletes_no_import_of_a_gateway_whose_objects_it_may_not_read() {
    for withheld in ["gatewayclasses", "tlsroutes"] {
        let world = stopped_with_a_spare_import().await;
        let mut rules = items(&world.object("clusterrole/albatross").await["rules"]).to_vec();
        for resources in rules.iter_mut().filter_map(|rule| rule.get_mut("resources")?.as_array_mut()) {
            resources.retain(|one| one != withheld);
        }
        world.patch("clusterrole/albatross", json!({"rules": rules})).await;
        let _replica = must(world.run(&world.launch()));
        world.warning("gateway/edge", "may not list and watch").await;
        let is_kept = async || count(&world, "DeleteCertificate") == 0;
        world.throughout(Duration::from_secs(5), "both imports stay", is_kept).await;
    }
}

#[tokio::test]
async fn a_gateway_without_a_class_hides_no_abandoned_import_from_plan() {
    let world = stopped_with_a_spare_import().await;
    world.patch("gateway/edge", json!({"spec": {"gatewayClassName": "mistyped"}})).await;
    assert_eq!(commands::planned(&world).await, ["DeleteCertificate"]);
}

#[tokio::test]
async fn a_start_deletes_no_import_before_it_knows_what_the_gateways_need() {
    for plural in ["gateways", "tlsroutes"] {
        let world = stopped_with_a_spare_import().await;
        let (release, mark) = (world.hold_the_list_of(plural).await, world.aws.mark());
        let _replica = must(world.run(&world.launch()));
        let is_read =
            async || world.aws.calls_since(mark).iter().any(|call| call.action == "ListCertificates");
        world.until("ACM to be read", is_read).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
        assert_eq!(count(&world, "DeleteCertificate"), 0, "while the {plural} are not listed");

        release.send_replace(true);
        world.settle().await;
        assert_eq!(count(&world, "DeleteCertificate"), 0, "once the {plural} are listed");
        world.delete("gateway/edge").await;
        world.nothing_is_left().await;
    }
}

#[tokio::test]
async fn a_certificate_that_aws_refuses_closes_no_other_host_of_the_port() {
    let world = World::setup().importing(&["default"]).gateways().start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    world.apply(root.issue(&leaf("a.example.com").common_name("unqualified")).secret("bad")).await;
    world.apply(root.issue(&leaf(HOST)).secret("good")).await;
    let mut gateway = Gateway::new("edge", "own");
    let listeners = [("bad", "a.example.com"), ("good", HOST)].map(|(name, host)| {
        json!({"name": name, "hostname": host, "protocol": "HTTPS", "port": 443, "tls": {"certificateRefs": [{"name": name}]}})
    });
    gateway.0["spec"]["listeners"] = json!(listeners);
    world
        .apply(json!(["bad", "good"].map(|name| Route::http(name, "edge").section(name).path("/", "web").0)))
        .await;
    world.apply(gateway).await;
    world.warning("httproute/bad", "UnsupportedCertificate").await;
    world.reaches(&request(&world.address("gateway/edge").await, URL, &root), "web").await;
}
