//! Each webhook, called by the API server.

use aws_sim::Service;

use super::*;

fn binding(name: &str, mut spec: Value) -> Value {
    spec["serviceRef"] = json!({"name": name, "port": 80});
    json!({"apiVersion": "elbv2.k8s.aws/v1beta1", "kind": "TargetGroupBinding", "metadata": {"name": name}, "spec": spec})
}

async fn refused(world: &World, object: impl Manifest, cause: &str) {
    let error = format!("{:#}", world.try_apply(object).await.expect_err(cause));
    assert!(error.contains("denied the request") && error.contains(cause), "{error}");
}

async fn apply_with_kubectl(world: &World, object: &Value) -> Ran {
    kubectl(world, &["apply"], object).await
}

async fn kubectl(world: &World, verb: &[&str], object: &Value) -> Ran {
    let file = must(world.scratch.write("object.json", object.to_string()));
    world.kubectl(&[verb, &["-f", file.to_str().unwrap()]].concat()).await
}

/// Makes `ip` target groups, and returns their ARNs.
fn target_groups<const N: usize>(world: &World, names: [&str; N]) -> [String; N] {
    names.map(|name| {
        let group = json!({"Name": name, "TargetType": "ip", "Protocol": "HTTP", "Port": 80, "VpcId": world.network.vpc_id});
        world.aws.call(Service::Elb, "CreateTargetGroup", group).unwrap();
        world.aws.snapshot().target_group(name).unwrap().arn.clone()
    })
}

#[tokio::test]
async fn bindings_are_completed_and_checked_and_their_pods_get_gates() {
    let world = World::new().await;
    target_groups(&world, ["web", "spare"]);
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

/// A binding `web` of the first of two target groups, at rest.
async fn bound(spec: impl FnOnce(&str) -> Value) -> (World, [String; 2]) {
    let world = World::new().await;
    let groups = target_groups(&world, ["old", "new"]);
    world.apps(&["web"]).await;
    world.pods("web", 1).await;
    let binding = binding("web", spec(&groups[0]));
    world
        .until("it to be admitted", async || apply_with_kubectl(&world, &binding).await.code == Some(0))
        .await;
    // It is the controller's last write, with which a `kubectl replace` could otherwise conflict.
    let has_checkpoint = async || {
        world.object("tgb/web").await["metadata"]["annotations"]["elbv2.k8s.aws/checkpoint"].is_string()
    };
    world.until("a checkpoint", has_checkpoint).await;
    (world, groups)
}

#[tokio::test]
async fn an_update_that_means_the_same_target_group_keeps_what_was_filled_in() {
    let (world, [arn, _]) = bound(|arn| json!({"targetGroupARN": arn, "targetType": "ip"})).await;
    let (mut spec, mark) = (world.object("tgb/web").await["spec"].take(), world.aws.mark());
    spec["targetGroupName"] = "old".into();
    for verb in ["apply", "replace"] {
        let ran = kubectl(&world, &[verb], &binding("web", json!({"targetGroupName": "old"}))).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        assert_eq!(world.object("tgb/web").await["spec"], spec);
    }
    world.settle().await;
    assert!(!world.aws.writes_since(mark).iter().any(|call| call.mentions(&arn)));
}

#[tokio::test]
async fn a_change_of_arn_is_refused_in_words_that_flux_knows() {
    let (world, [_, new]) = bound(|arn| json!({"targetGroupARN": arn})).await;
    let changed = binding("web", json!({"targetGroupARN": new}));
    for verb in ["apply", "replace"] {
        let ran = kubectl(&world, &[verb], &changed).await;
        assert!(ran.stderr.contains("spec.targetGroupARN: it is immutable"), "{ran:?}");
    }
}

#[tokio::test]
async fn a_name_of_another_target_group_is_refused_in_an_update_and_warned_of_beside_an_arn() {
    let (world, [_, new]) = bound(|_| json!({"targetGroupName": "old"})).await;
    for verb in ["apply", "replace"] {
        let ran = kubectl(&world, &[verb], &binding("web", json!({"targetGroupName": "new"}))).await;
        assert!(ran.stderr.contains("spec.targetGroupName: it is immutable"), "{ran:?}");
    }
    let ran = apply_with_kubectl(
        &world,
        &binding("both", json!({"targetGroupName": "old", "targetGroupARN": new})),
    )
    .await;
    assert!(ran.code == Some(0) && ran.stderr.contains("spec.targetGroupName: it has no effect"), "{ran:?}");
    let ran = apply_with_kubectl(&world, &binding("both", json!({"targetGroupName": "old"}))).await;
    assert!(ran.stderr.contains("spec.targetGroupARN: it is immutable"), "{ran:?}");
}

#[tokio::test]
async fn a_replaced_service_keeps_its_class_and_its_finalizer() {
    let world = World::new().await;
    world.apply(service("web", "LoadBalancer")).await;
    let nlb = world.hostname("service/web").await;
    for kind in ["LoadBalancer", "ClusterIP"] {
        let ran = kubectl(&world, &["replace", "--output=json"], &service("web", kind)).await;
        let replaced: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        assert_eq!(replaced["metadata"]["finalizers"], json!(["service.k8s.aws/resources"]));
        assert_eq!(replaced["spec"]["loadBalancerClass"].is_string(), kind == "LoadBalancer");
    }
    world.warning("service/web", "ConsentNeeded").await;
    world.load_balancer(&nlb);
    let undone =
        kubectl(&world, &["apply", "--dry-run=server", "--output=json"], &service("web", "LoadBalancer"))
            .await;
    assert!(undone.stdout.contains(r#""loadBalancerClass": "service.k8s.aws/nlb""#), "{undone:?}");
    let by_hand = [
        "patch",
        "service/web",
        "--dry-run=server",
        "--output=json",
        "--type=merge",
        "--patch",
        r#"{"metadata": {"finalizers": null}}"#,
    ];
    let ran = world.kubectl(&by_hand).await;
    assert!(ran.code == Some(0) && !ran.stdout.contains("service.k8s.aws/resources"), "{ran:?}");

    world.stop().await;
    let ran = kubectl(&world, &["replace", "--dry-run=server"], &service("web", "NodePort")).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    world.delete("service/web").await;
    world.restart().await;
    world.nothing_is_left().await;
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
async fn a_binding_that_follows_a_webhooks_advice_is_admitted_without_a_word() {
    let world = World::setup().nodes(0).start().await;
    let [old, new] = target_groups(&world, ["old", "new"]);
    let by_name = |more: Value| {
        let mut spec = json!({"targetGroupName": "old"});
        spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        binding("web", spec)
    };
    let remove = async || {
        world.delete("tgb/web").await;
        world.gone("tgb/web").await;
    };
    let admitted = async |object: Value| {
        let ran = apply_with_kubectl(&world, &object).await;
        assert!(ran.code == Some(0) && ran.stderr.is_empty(), "{ran:?}");
    };
    let says = async |object: Value, advice: &str| {
        world.until(advice, async || apply_with_kubectl(&world, &object).await.stderr.contains(advice)).await;
    };

    says(binding("web", json!({})), "set targetGroupARN or targetGroupName").await;
    says(by_name(json!({"ipAddressType": "ipv6"})), "set that, or leave the field out").await;
    admitted(by_name(json!({}))).await;

    says(binding("web", json!({"targetGroupARN": new})), "make a new binding instead").await;
    admitted(binding("next", json!({"targetGroupARN": new}))).await;
    world.delete("tgb/next").await;

    let second =
        |shares: bool| binding("second", json!({"targetGroupARN": old, "multiClusterTargetGroup": shares}));
    says(second(false), "or set multiClusterTargetGroup on both").await;
    admitted(by_name(json!({"multiClusterTargetGroup": true}))).await;
    world.until("it to be admitted", async || world.try_apply(second(true)).await).await;
    world.delete("tgb/second").await;
    remove().await;

    says(by_name(json!({"targetGroupARN": new})), "remove the name, or make a new binding without the ARN")
        .await;
    admitted(binding("web", json!({"targetGroupARN": new}))).await;
    remove().await;

    says(by_name(json!({"targetType": "instance"})), "set that, or leave the field out, in a new binding")
        .await;
    remove().await;
    admitted(by_name(json!({"targetType": "ip"}))).await;
}
