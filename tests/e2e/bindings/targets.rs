//! Which targets a binding registers, and what it says about them.

use super::*;

#[tokio::test]
async fn a_binding_by_name_carries_traffic_and_leaves_its_target_group_empty() {
    let world = World::new().await;
    let alb = Alb::new(&world, "site", "ip");
    elb(
        &world,
        "RegisterTargets",
        json!({"TargetGroupArn": alb.target_group, "Targets": [{"Id": "10.0.64.250"}]}),
    );
    let mut app = App::new("web").replicas(2).port("next", "TCP", 81, 9090);
    app.service["spec"]["ports"][0]["targetPort"] = "http".into();
    world.apply(app).await;
    let pods = pod_targets(&world, "web", 2).await;
    let is_ready = |endpoint: &&Value| endpoint["conditions"]["ready"] == true;
    let are_listed = async || {
        let slices = world.list("endpointslices").await;
        let of_pods = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        of_pods.filter(is_ready).filter(|endpoint| endpoint["targetRef"]["kind"] == "Pod").count() == 2
    };
    world.until("the slices to list both Pods", are_listed).await;
    let bound = |port: &str| {
        let service = json!({"name": "web", "port": port});
        binding(
            "web",
            "",
            json!({"targetGroupName": "site", "serviceRef": service, "networking": allow(&alb.security_group, port)}),
        )
    };
    let mut first = bound("http");
    first["spec"].as_object_mut().unwrap().remove("targetGroupARN");
    world.apply(first).await;

    ready(&world, "web").await;
    assert!(targets(&world, &alb.target_group).is_superset(&pods.iter().cloned().collect()));
    assert_eq!(marked_rules(&world, &world.network.node_security_group).len(), 1);
    holds(&world, &alb.target_group, &pods).await;
    world.spreads_over(&alb.dns_name, "/", "web", 2).await;
    world.event("tgb/web", "SuccessfullyReconciled").await;
    let info = [("namespace", "default"), ("service", "web")];
    assert_eq!(world.metrics().await.sum("aws_target_group_info", &info), 1.0);

    let saved = checkpointed(&world, "web").await;
    let mark = world.aws.mark();
    let pod = name_of(&world.pods("web", 2).await[0]);
    for object in [pod.as_str(), "service/web", "tgb/web", "node/node-0"] {
        world.patch(object, json!({"metadata": {"labels": {"touched": "yes"}}})).await;
    }
    world.settle().await;
    let calls = world.aws.calls_since(mark);
    assert!(!calls.iter().any(|call| call.write || call.mentions(&alb.target_group)), "{calls:?}");

    let next = bound("next");
    world.patch("tgb/web", json!({"spec": {"serviceRef": next["spec"]["serviceRef"], "networking": next["spec"]["networking"]}})).await;
    ready(&world, "web").await;
    has_rules(&world, &world.network.node_security_group, &[format!("{} 9090-9090", alb.security_group)])
        .await;
    let mut order = writes(&world, mark);
    order.retain(|action| action != "AuthorizeSecurityGroupIngress");
    assert_eq!(order, ["RegisterTargets", "DeregisterTargets", "RevokeSecurityGroupIngress"]);
    assert_eq!(world.serves(&alb.dns_name, "/", "web").await.port, 9090);
    world.until("a new checkpoint", async || checkpointed(&world, "web").await != saved).await;
    world.second_pass_writes_nothing().await;

    world.delete("tgb/web").await;
    world.gone("tgb/web").await;
    assert_eq!(targets(&world, &alb.target_group), [].into());
    assert_eq!(marked_rules(&world, &world.network.node_security_group), [].into());
    assert_eq!(world.errors(), [] as [Value; 0]);
}

#[tokio::test]
async fn instance_targets_follow_the_selector_and_fail_open() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let alb = Alb::new(&world, "site", "instance");
    let port = world.object("service/web").await["spec"]["ports"][0]["nodePort"].clone();
    let nodes = world.kubelet.nodes();
    let on = |names: &[&str]| -> Vec<String> {
        let chosen = nodes.iter().filter(|node| names.contains(&node.name.as_str()));
        chosen.map(|node| format!("{}:{port}", node.instance.id)).collect()
    };
    let mut older = alb.binding("web", port.clone());
    older["apiVersion"] = "elbv2.k8s.aws/v1alpha1".into();
    world.apply(older).await;
    holds(&world, &alb.target_group, on(&["node-0", "node-1", "node-2"])).await;
    world.serves(&alb.dns_name, "/", "web").await;

    foreign_node(&world, "bare-metal", json!({})).await;
    assert!(reports(&world, "web", "True", "TargetsLeftOut").await.contains(r#"Node "bare-metal""#));
    let selector = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-0", "node-1"]}]});
    world.patch("tgb/web", json!({"spec": {"nodeSelector": selector}})).await;
    ready(&world, "web").await;
    holds(&world, &alb.target_group, on(&["node-0", "node-1"])).await;

    set_node_ready(&world, "node-0", "Unknown").await;
    holds(&world, &alb.target_group, on(&["node-1"])).await;
    set_node_ready(&world, "node-1", "Unknown").await;
    holds(&world, &alb.target_group, on(&["node-0", "node-1"])).await;
    world.second_pass_writes_nothing().await;

    world.add_arg("--feature-gates=EndpointsFailOpen=false");
    world.restart().await;
    holds(&world, &alb.target_group, on(&[])).await;
}

#[tokio::test]
async fn endpoints_over_the_limit_are_registered_when_there_is_room() {
    let world = World::setup().arg("--max-targets-per-target-group=2").start().await;
    let group = target_group(&world, "site", json!({}));
    world.apply(App::new("web").replicas(3)).await;
    let pods = world.pods("web", 3).await;
    world.apply(binding("web", &group, json!({}))).await;
    reports(&world, "web", "True", "TargetsLeftOut").await;
    world.warning("tgb/web", "--max-targets-per-target-group").await;
    let registered = targets(&world, &group);
    assert_eq!(registered.len(), 2);
    world.second_pass_writes_nothing().await;
    assert_eq!(checkpoint(&world, "web").await, "");

    let target = |pod: &Value| format!("{}:8080", text(&pod["status"]["podIP"]));
    let leaving = pods.iter().find(|pod| registered.contains(&target(pod))).unwrap();
    world.annotate(&name_of(leaving), READY_ANNOTATION, Some("false")).await;
    holds(&world, &group, pods.iter().filter(|pod| *pod != leaving).map(target)).await;
    ready(&world, "web").await;
}

#[tokio::test]
async fn a_binding_says_what_is_missing_and_recovers_when_it_appears() {
    let world = World::setup().without_webhooks().start().await;
    let group = target_group(&world, "site", json!({}));
    world.apply(binding("web", &group, json!({}))).await;
    assert!(
        reports(&world, "web", "False", "FailedReconcile").await.starts_with("spec.targetType is not set")
    );
    world.patch("tgb/web", json!({"spec": {"targetType": "ip"}})).await;
    assert!(
        reports(&world, "web", "False", "BackendNotFound").await.contains(r#"Service "web" does not exist"#)
    );

    world.apply(App::new("web").replicas(0)).await;
    ready(&world, "web").await;
    world.scale("web", 1).await;
    let pods = pod_targets(&world, "web", 1).await;
    holds(&world, &group, &pods).await;

    let mark = world.aws.mark();
    world.patch("tgb/web", json!({"spec": {"targetType": "instance", "nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Near"}]}}})).await;
    assert!(reports(&world, "web", "False", "FailedReconcile").await.starts_with("spec.nodeSelector"));
    world.patch("tgb/web", json!({"spec": {"targetType": "ip", "nodeSelector": null}})).await;
    ready(&world, "web").await;
    world.wrote_nothing_since(mark);

    world.delete("service/web").await;
    world.warning("tgb/web", "BackendNotFound").await;
    holds(&world, &group, [""; 0]).await;

    let missing = format!("{}0123456789abcdef", &group[..group.len() - 16]);
    for (name, arn, cause) in
        [("lost", missing.as_str(), "TargetGroupNotFound"), ("typo", "not-an-arn", "ValidationError")]
    {
        world.apply(binding(name, arn, json!({"targetType": "ip"}))).await;
        assert!(reports(&world, name, "False", "FailedReconcile").await.contains(cause));
        world.delete(&format!("tgb/{name}")).await;
        world.gone(&format!("tgb/{name}")).await;
    }
}

#[tokio::test]
async fn a_pod_that_arrives_after_its_slice_is_registered() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({}));
    let endpoints =
        json!([{"addresses": ["10.0.64.200"], "targetRef": {"kind": "Pod", "name": "web-10-0-64-200"}}]);
    world.apply(json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "default"}, "spec": {"ports": [{"port": 80}]}},
        {
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": "web", "namespace": "default", "labels": {"kubernetes.io/service-name": "web"}},
            "ports": [{"name": "", "port": 8080}], "endpoints": endpoints,
        },
        binding("web", &group, json!({})),
    ])).await;
    ready(&world, "web").await;
    assert_eq!(targets(&world, &group), [].into());

    foreign_pod(&world, "web", "elsewhere", "10.0.64.200", |_| {}).await;
    holds(&world, &group, ["10.0.64.200:8080"]).await;
}

#[tokio::test]
async fn endpoints_objects_serve_in_place_of_slices() {
    let world = World::setup().values(json!({"enableEndpointSlices": false})).start().await;
    let group = target_group(&world, "site", json!({}));
    world.apply(App::new("web").replicas(2)).await;
    let pods = world.pods("web", 2).await;
    let address = json!({"ip": pods[0]["status"]["podIP"], "targetRef": {"kind": "Pod", "name": pods[0]["metadata"]["name"]}});
    let subsets = json!([{"addresses": [address], "ports": [{"name": "http", "port": 8080}]}]);
    world.apply(json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "web", "namespace": "default"}, "subsets": subsets})).await;
    world.apply(binding("web", &group, json!({}))).await;
    holds(&world, &group, [format!("{}:8080", text(&address["ip"]))]).await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn the_last_pod_stays_a_target_until_it_stops_serving() {
    let world = World::new().await;
    let alb = Alb::new(&world, "site", "ip");
    world.apply(App::new("web").pre_stop(4)).await;
    world.apply(alb.binding("web", 8080)).await;
    world.serves(&alb.dns_name, "/", "web").await;

    world.scale("web", 0).await;
    let is_leaving =
        async || world.list("pods").await.iter().any(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
    world.until("the Pod to be terminating", is_leaving).await;
    let serves = async || world.get(&alb.dns_name, "/").await?.echo();
    world.throughout(Duration::from_secs(1), "the Pod serves", serves).await;
    holds(&world, &alb.target_group, [""; 0]).await;
    has_rules(&world, &world.network.node_security_group, &[]).await;
}

#[tokio::test]
async fn a_terminating_pod_is_deregistered_although_its_endpoint_stays_ready() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({}));
    let app = App::new("web").replicas(2).pre_stop(25).service_spec("publishNotReadyAddresses", true);
    world.apply(app).await;
    world.apply(binding("web", &group, json!({}))).await;
    holds(&world, &group, pod_targets(&world, "web", 2).await).await;

    let leaving = world.pods("web", 2).await.remove(0);
    world.delete(&name_of(&leaving)).await;
    let target = format!("{}:8080", text(&leaving["status"]["podIP"]));
    world.until("it to be deregistered", async || !targets(&world, &group).contains(&target)).await;
    world.object(&name_of(&leaving)).await;
}

#[tokio::test]
async fn a_slice_may_name_a_pod_of_another_namespace_and_a_missing_one_is_reported() {
    let world = World::new().await;
    let alb = Alb::new(&world, "site", "ip");
    world.namespace("far").await;
    world.apply(App::new("backend").namespace("far")).await;
    let pod = world.pods("backend", 1).await.remove(0);
    let endpoint = |ip: &Value, name: &Value| json!({"addresses": [ip], "targetRef": {"kind": "Pod", "namespace": "far", "name": name}});
    let endpoints = [
        endpoint(&pod["status"]["podIP"], &pod["metadata"]["name"]),
        endpoint(&json!("10.0.64.200"), &json!("late")),
    ];
    world.apply(json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "default"}, "spec": {"ports": [{"port": 80}]}},
        {
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": "web", "namespace": "default", "labels": {"kubernetes.io/service-name": "web"}},
            "ports": [{"name": "", "port": 8080}], "endpoints": endpoints,
        },
        alb.binding("web", 8080),
    ])).await;
    world.serves(&alb.dns_name, "/", "backend").await;
    assert_eq!(world.warning("tgb/web", "Pod far/late cannot be found").await.reason, "TargetsLeftOut");

    world
        .apply(json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "late", "namespace": "far"},
            "spec": {"nodeName": "elsewhere", "containers": [{"name": "echo", "image": "echo"}]},
        }))
        .await;
    world
        .until("it to be registered", async || {
            targets(&world, &alb.target_group).contains("10.0.64.200:8080")
        })
        .await;
}

#[tokio::test]
async fn the_last_target_goes_with_its_pod_although_a_slice_still_lists_it() {
    let world = World::new().await;
    let group = target_group(&world, "site", json!({}));
    world.apps(&["backend"]).await;
    let pod = world.pods("backend", 1).await.remove(0);
    let endpoint = json!({"addresses": [pod["status"]["podIP"]], "targetRef": {"kind": "Pod", "name": pod["metadata"]["name"]}});
    world.apply(json!([
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": "default"}, "spec": {"ports": [{"port": 80}]}},
        {
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "metadata": {"name": "web", "namespace": "default", "labels": {"kubernetes.io/service-name": "web"}},
            "ports": [{"name": "", "port": 8080}], "endpoints": [endpoint],
        },
        binding("web", &group, json!({})),
    ])).await;
    holds(&world, &group, pod_targets(&world, "backend", 1).await).await;
    world.scale("backend", 0).await;
    holds(&world, &group, [""; 0]).await;
}
