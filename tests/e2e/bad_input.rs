//! What users and AWS get wrong is explained, and harms nothing.

use std::time::Duration;

use aws_sim::Policy;

use crate::harness::*;

#[tokio::test]
async fn a_refused_ingress_gets_a_warning_and_changes_nothing() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let shop = || Ingress::new("shop").path("/", "web");
    world.apply(shop().annotation("scheme", "public")).await;
    let warning = world.warning("ingress/shop", "alb.ingress.kubernetes.io/scheme").await;
    assert!(warning.message.contains("public") && warning.message.contains("internet-facing"), "{warning}");
    world.settle().await;
    world.wrote_nothing_since(0);

    world.apply(shop()).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/", "web").await;
    world.settle().await;
    let mark = world.aws.mark();
    world.apply(shop().annotation("listen-ports", r#"[{"HTTP": 80"#).path("/more", "web")).await;
    world.warning("ingress/shop", "alb.ingress.kubernetes.io/listen-ports").await;
    world.settle().await;
    world.wrote_nothing_since(mark);
    world.serves(&alb, "/", "web").await;

    world.delete("ingress/shop").await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn odd_objects_neither_crash_the_controller_nor_stall_its_watches() {
    let world = World::setup().without_webhooks().start().await;
    world
        .apply(
            r#"
            apiVersion: networking.k8s.io/v1
            kind: Ingress
            metadata: {name: bucket}
            spec:
              ingressClassName: alb
              defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: assets}}
              rules: [{host: bare.example.com}]
            ---
            apiVersion: elbv2.k8s.aws/v1beta1
            kind: TargetGroupBinding
            metadata: {name: no-spec}
            ---
            apiVersion: elbv2.k8s.aws/v1beta1
            kind: TargetGroupBinding
            metadata: {name: huge-port}
            spec: {targetGroupARN: "?", targetType: ip, serviceRef: {name: web, port: 99999999999}}
            ---
            apiVersion: v1
            kind: Node
            metadata: {name: no-instance}
            spec: {providerID: "aws:///"}
            ---
            apiVersion: discovery.k8s.io/v1
            kind: EndpointSlice
            metadata: {name: by-name, labels: {kubernetes.io/service-name: web}}
            addressType: FQDN
            endpoints: [{addresses: [web.example.com]}]
            ports: [{name: http}]
            "#,
        )
        .await;
    let nested = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    world.apply(Ingress::new("deep").annotation("listen-ports", &nested).path("/", "web")).await;
    world.apply(Ingress::new("text").annotation("tags", "\u{1b}[31m=\u{1f426},=,\n").path("/", "web")).await;
    for ingress in ["ingress/bucket", "ingress/deep", "ingress/text"] {
        world.warning(ingress, "").await;
    }

    world.apps(&["web"]).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    let leader = world.leader().await;
    assert!(leader.probe("/healthz").await);
    assert!(!leader.process.log().contains("panicked"));
}

#[tokio::test]
async fn a_bad_flag_exits_2_and_is_named() {
    let aws = aws_sim::Sim::start().unwrap();
    for flag in ["--cluster-nmae=x", "--sync-period=soon", "--enable-waf=maybe", "--default-tags=team"] {
        let mut command = must(loopback_command(env!("CARGO_BIN_EXE_albatross"), &aws.endpoint()));
        command.args(["--cluster-name", CLUSTER_NAME, flag]);
        let ran = Ran::of(command).await;
        assert_eq!(ran.code, Some(2), "{flag}: {ran:?}");
        assert!(ran.stderr.contains(flag.split('=').next().unwrap()), "{flag}: {ran:?}");
    }
    assert!(aws.calls().is_empty());
}

#[tokio::test]
async fn a_denied_call_is_explained_and_retried_at_a_calm_pace() {
    // This policy wants a KubernetesCluster tag in every create call, and no flag adds one.
    let kops = Policy::Kops { cluster: CLUSTER_NAME.to_owned() };
    let world = World::setup().aws(|aws| aws.policy = kops).start().await;
    let public = world.network.public_subnets.join(",");
    world.apps(&["web"]).await;
    world.apply(Ingress::new("shop").annotation("subnets", &public).path("/", "web")).await;

    let warning = world.warning("ingress/shop", "elbv2.k8s.aws/cluster=sandbox").await;
    let denied =
        || world.aws.writes_since(0).into_iter().filter(|call| call.error.is_some()).collect::<Vec<_>>();
    let names_it = |call: &aws_sim::Call| {
        let resource = call.params["Name"].as_str().or(call.params["GroupName"].as_str());
        warning.message.contains(&call.action) && resource.is_some_and(|name| warning.message.contains(name))
    };
    assert!(denied().iter().any(names_it), "{warning}");
    let first = denied().remove(0);
    let repeats = || denied().iter().filter(|call| call.mentions(text(&first.params["GroupName"]))).count();
    world.throughout(Duration::from_secs(10), "the call is not hammered", async || repeats() <= 2).await;

    world.aws.configure(|aws| aws.policy = Policy::Upstream);
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
}
