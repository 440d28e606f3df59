//! The chart starts by itself, and stands in nobody's way.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::*;

#[tokio::test]
async fn the_chart_becomes_ready_in_whatever_order_it_is_applied() {
    let release = must(Release::chart(&json!({})));
    for seed in 0..4 {
        let world = World::setup().empty().nodes(0).start().await;
        let mut objects = release.objects.clone();
        objects.shuffle(&mut StdRng::seed_from_u64(seed));
        // A Pod can start once it has its ServiceAccount, whatever else is still to come. The sandbox also
        // needs the Service's address by then.
        let (mut awaited, mut replica) = (vec!["ServiceAccount", "Service", "Deployment"], None);
        for object in &objects {
            must(world.cluster.apply(object).await);
            awaited.retain(|kind| object["kind"] != *kind);
            if awaited.is_empty() && replica.is_none() {
                let started = must(world.run(&must(world.prepare(&release, albatross()).await)));
                world.until("its probes", async || readiness(&started).await).await;
                replica = Some(started);
            }
        }
        must(replica.unwrap().ready().await);
        world.leader().await;
        must(world.webhooks_trusted().await);
        world.apply(service("public", "LoadBalancer")).await;
        assert_eq!(world.object("service/public").await["spec"]["loadBalancerClass"], "service.k8s.aws/nlb");
    }
}

#[tokio::test]
async fn helm_installs_and_upgrades_the_chart_without_disturbing_the_certificate() {
    let world = World::setup().empty().nodes(0).private().start().await;
    let kubeconfig = format!("--kubeconfig={}", world.control_plane.admin_kubeconfig().display());
    let helm = async |args: &[&str]| {
        let ran = run_tool("helm", &[args, &["--namespace=kube-system", &kubeconfig]].concat()).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
    };
    // No replica serves the webhook Service here, so the chart's own objects must need no webhook.
    let install =
        ["upgrade", "--install", "albatross", "charts/albatross", "--set=clusterName=c,replicaCount=0"];
    helm(&install).await;
    let replica = must(world.run(&must(world.prepare(&must(Release::chart(&json!({}))), albatross()).await)));
    must(replica.ready().await);
    must(world.webhooks_trusted().await);
    must(replica.terminate().await);

    let issued = async || {
        let configuration = world.object("ValidatingWebhookConfiguration/albatross-webhook").await;
        let bundles: Vec<_> =
            items(&configuration["webhooks"]).iter().map(|hook| hook["clientConfig"].clone()).collect();
        (world.object("secret/kube-system/albatross-webhook").await["data"].take(), bundles)
    };
    let before = issued().await;
    let changes =
        "--set=ingressClassParams.spec.scheme=internal,webhookConfig.ingressValdationFailurePolicy=Ignore";
    helm(&[&install[..], &[changes]].concat()).await;
    assert_eq!(world.object("ingressclassparams/alb").await["spec"]["scheme"], "internal");
    assert!(before.0["tls.key"].is_string() && issued().await == before);
    helm(&["uninstall", "albatross"]).await;
    world.gone("secret/kube-system/albatross-webhook").await;
}

#[tokio::test]
async fn with_the_controller_down_only_its_own_objects_are_held_up() {
    let world = World::new().await;
    let mut held = Ingress::new("held").annotation("scheme", "public").path("/", "web");
    held.0["metadata"]["finalizers"] = json!(["example.com/hold"]);
    world.apply(held).await;
    world.inject_readiness_gates("default").await;
    world.stop().await;

    let mut classed = service("theirs", "LoadBalancer");
    classed["spec"]["loadBalancerClass"] = json!("example.com/metal");
    let mut annotated = Ingress::new("annotated").path("/", "web");
    annotated.0["metadata"]["annotations"]["kubernetes.io/ingress.class"] = json!("nginx");
    annotated.0["spec"]["ingressClassName"] = Value::Null;
    let other = Ingress::new("other").class("nginx").path("/", "web");
    for object in [service("inner", "ClusterIP"), classed, pod("web", "web"), other.0, annotated.0] {
        must(world.cluster.apply(object).await);
    }
    must(world.cluster.patch("ingress/held", &json!({"metadata": {"finalizers": null}})).await);
    for ours in [service("public", "LoadBalancer"), Ingress::new("ours").path("/", "web").0] {
        let error = format!("{:#}", world.cluster.apply(ours).await.unwrap_err());
        assert!(error.contains("failed calling webhook"), "{error}");
    }
}
