//! Each webhook, called by the API server.

use aws_sim::Service;

use super::*;

fn binding(name: &str, mut spec: Value) -> Value {
    spec["serviceRef"] = json!({"name": "web", "port": 80});
    json!({"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding", "metadata": {"name": name}, "spec": spec})
}

async fn refused(world: &World, object: impl Manifest, cause: &str) {
    let error = format!("{:#}", world.try_apply(object).await.expect_err(cause));
    assert!(error.contains("denied the request") && error.contains(cause), "{error}");
}

async fn apply_with_kubectl(world: &World, object: &Value) -> Ran {
    let file = must(world.scratch.write("object.json", object.to_string()));
    world.kubectl(&["apply", "-f", file.to_str().unwrap()]).await
}

#[tokio::test]
async fn bindings_are_completed_and_checked_and_their_pods_get_gates() {
    let world = World::new().await;
    for name in ["web", "spare"] {
        let group = json!({"Name": name, "TargetType": "ip", "Protocol": "HTTP", "Port": 80, "VpcId": world.network.vpc_id});
        world.aws.call(Service::Elb, "CreateTargetGroup", group).unwrap();
    }
    world.apply(service("web", "ClusterIP")).await;
    world.inject_readiness_gates("default").await;
    world.apply(binding("web", json!({"targetGroupName": "web"}))).await;
    let spec = world.object("tgb/web").await["spec"].take();
    assert!(text(&spec["targetGroupARN"]).contains(":targetgroup/web/"), "{spec}");
    let filled =
        ["targetType", "ipAddressType", "targetGroupProtocol", "vpcID"].map(|field| text(&spec[field]));
    assert_eq!(filled, ["ip", "ipv4", "HTTP", &world.network.vpc_id]);

    world
        .until("a Pod to get its gate", async || {
            let name = format!("web-{}", world.list("pods").await.len());
            world.apply(pod(&name, "web")).await;
            let gates = world.object(&format!("pod/{name}")).await["spec"]["readinessGates"].take();
            gates == json!([{"conditionType": "target-health.elbv2.k8s.aws/web"}])
        })
        .await;
    world.apply(pod("db", "db")).await;
    assert_eq!(world.object("pod/db").await["spec"]["readinessGates"], Value::Null);

    for (spec, cause) in [
        (json!({}), "set targetGroupARN or targetGroupName"),
        (json!({"targetGroupName": "absent"}), "TargetGroupNotFound"),
        (json!({"targetGroupName": "web"}), "default/web already binds"),
        (json!({"targetGroupName": "spare", "ipAddressType": "ipv6"}), "spec.ipAddressType"),
        (json!({"targetGroupName": "spare", "nodeSelector": {}}), "spec.nodeSelector"),
    ] {
        refused(&world, binding("second", spec), cause).await;
    }
    refused(
        &world,
        binding("web", json!({"targetGroupName": "web", "targetType": "instance"})),
        "cannot change",
    )
    .await;
    let path = ("webhook_name", "/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding");
    assert_eq!(world.metrics().await.sum("awslbc_webhook_validation_failure_total", &[path]), 4.0);
}

#[tokio::test]
async fn kubectl_shows_an_ingresss_problems_and_only_what_upstream_refuses_is_refused() {
    let world =
        World::setup().values(json!({"disableIngressGroupNameAnnotation": true})).nodes(0).start().await;
    world.apply(service("web", "LoadBalancer")).await;
    assert_eq!(world.object("service/web").await["spec"]["loadBalancerClass"], "service.k8s.aws/nlb");

    let shop = || Ingress::new("shop").path("/", "web");
    let ran = apply_with_kubectl(
        &world,
        &shop().annotation("shceme", "internal").annotation("ssl-redirect", "x").0,
    )
    .await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert!(
        ran.stderr.contains("shceme") && ran.stderr.contains("Warning: albatross will not apply this"),
        "{ran:?}"
    );
    let ran = apply_with_kubectl(
        &world,
        &Ingress::new("typo").class("abl").annotation("scheme", "internal").path("/", "web").0,
    )
    .await;
    assert!(ran.code == Some(0) && ran.stderr.contains("abl"), "{ran:?}");
    refused(&world, shop().annotation("conditions.web", "[{"), "conditions.web").await;
    refused(&world, shop().group("team"), "--disable-ingress-group-name-annotation").await;

    let params = json!({
        "apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "IngressClassParams", "metadata": {"name": "office"},
        "spec": {"inboundCIDRs": ["10.0.0.1/8"]},
    });
    refused(&world, params, "write 10.0.0.0/8").await;
    assert_eq!(world.metrics().await.sum("awslbc_webhook_validation_failure_total", &[]), 3.0);

    world.add_arg("--strict-ingress-validation");
    world.restart().await;
    refused(&world, shop().annotation("scheme", "public"), "scheme").await;
}

#[tokio::test]
async fn upstreams_other_webhooks_refuse_by_naming_the_missing_feature() {
    let world = World::setup().release(must(Release::upstream()), albatross()).nodes(0).start().await;
    let mut with_agent = pod("agent", "web");
    with_agent["metadata"]["labels"]["elbv2.k8s.aws/alb-target-control-agent-inject"] = json!("true");
    refused(&world, with_agent, "albatross has no target control agent injection").await;
    for (namespace, label, feature) in [
        ("quic", "elbv2.k8s.aws/quic-server-id-inject", "QUIC server ID injection"),
        ("agents", "elbv2.k8s.aws/alb-target-control-agent-injection", "target control agent injection"),
    ] {
        let metadata = json!({"name": namespace, "labels": {label: "enabled"}});
        world.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})).await;
        let mut pod = pod("web", "web");
        pod["metadata"]["namespace"] = json!(namespace);
        refused(&world, pod, feature).await;
    }
}
