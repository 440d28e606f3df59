//! HTTPS listeners.

use aws_sim::CertificateSpec;

use super::{annotated, secure};
use crate::harness::*;

#[tokio::test]
async fn certificates_are_discovered_and_chosen_by_sni_and_http_redirects() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let issue = |spec| world.aws.add_certificate(spec);
    let wildcard = issue(CertificateSpec::new(&["*.example.com"]));
    let elliptic = issue(CertificateSpec {
        key_algorithm: "EC_prime256v1".into(),
        ..CertificateSpec::new(&["example.org"])
    });
    issue(CertificateSpec { status: "EXPIRED".into(), ..CertificateSpec::new(&["example.net"]) });
    let policy = "ELBSecurityPolicy-TLS13-1-2-2021-06";
    let hsts = "routing.http.response.strict_transport_security.header_value=max-age=60";
    let shop = annotated(
        Ingress::new("shop").rule("www.example.com", "Prefix", "/", "web").rule(
            "example.org",
            "Prefix",
            "/",
            "web",
        ),
        &[
            ("listen-ports", r#"[{"HTTP": 80}, {"HTTPS": 8443}]"#),
            ("ssl-redirect", "8443"),
            ("ssl-policy", policy),
            ("listener-attributes.HTTPS-8443", hsts),
        ],
    );
    world.apply(&shop).await;
    let alb = world.hostname("ingress/shop").await;

    world.serves(&alb, "https://www.example.com:8443/", "web").await;
    world.serves(&alb, "https://example.org:8443/", "web").await;
    let has_header = async || {
        world.answers(&alb, "https://example.org:8443/", 200).await.header("strict-transport-security")
            == "max-age=60"
    };
    world.until("the listener's attribute to show", has_header).await;
    let redirect = world.answers(&alb, "http://example.org/cart?id=1", 301).await;
    assert_eq!(redirect.header("location"), "https://example.org:8443/cart?id=1");
    let mut listener = world.load_balancer(&alb).listener(8443).unwrap().clone();
    listener.certificates.extend(listener.default_certificate);
    assert_eq!(
        (listener.certificates, listener.ssl_policy.as_deref()),
        ([wildcard, elliptic].into(), Some(policy))
    );
    world.second_pass_writes_nothing().await;

    world.apply(shop.rule("example.net", "Prefix", "/", "web")).await;
    world.warning("ingress/shop", "'example.net': no issued certificate").await;
    world.serves(&alb, "https://example.org:8443/", "web").await;
    issue(CertificateSpec::new(&["example.net"]));
    world.serves(&alb, "https://example.net:8443/", "web").await;
}

#[tokio::test]
async fn a_listener_verifies_client_certificates_until_told_not_to() {
    const URL: &str = "https://www.example.com/";
    let world = World::new().await;
    world.apps(&["web"]).await;
    world.aws.add_trust_store("clients");
    let shop = secure(&world, "shop").path("/", "web");
    let verify = r#"[{"port": 443, "mode": "verify", "trustStore": "clients"}]"#;
    world.apply(shop.clone().annotation("mutual-authentication", verify)).await;
    let alb = world.hostname("ingress/shop").await;

    let known = Request::new(&alb, URL).identity(&world.aws.client_identity_pem("alice").unwrap());
    assert!(world.reaches(&known, "web").await.headers["x-amzn-mtls-clientcert-subject"].contains("alice"));
    assert!(world.get(&alb, URL).await.is_err());
    world.second_pass_writes_nothing().await;

    world.apply(shop.annotation("mutual-authentication", r#"[{"port": 443, "mode": "off"}]"#)).await;
    world.serves(&alb, URL, "web").await;
    world.second_pass_writes_nothing().await;
}
