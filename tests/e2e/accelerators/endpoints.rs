//! What an accelerator leads to, as its endpoints come, go and cannot be told.

use std::sync::{Arc, Mutex};

use super::*;

#[tokio::test]
async fn an_endpoint_that_cannot_be_told_stays_and_one_that_is_gone_goes() {
    let world = setup().start().await;
    let (shop, blog) = (world.alb_for(Ingress::new("shop")).await, world.alb_for(Ingress::new("blog")).await);
    world.apply(edge(json!([ingress("shop"), ingress("blog")]))).await;
    world.accelerator_is(EDGE, "AcceleratorReady").await;
    let mark = world.aws.mark();
    let fault = world.aws.inject(Fault::fail("AccessDenied").on("DescribeLoadBalancers"));
    world.annotate(EDGE, "example.com/again", Some("1")).await;
    let status = world.accelerator_is(EDGE, "EndpointLoadFailed").await;
    assert!(
        text(&status["conditions"][0]["message"])
            .contains("endpoints[1]: the load balancers cannot be listed"),
        "{status}"
    );
    fault.release();
    world.accelerator_is(EDGE, "AcceleratorReady").await;

    world.annotate("ingress/shop", "albatross/paused", Some("true")).await;
    world.warning("ingress/shop", "paused").await;
    must(world.cluster.patch_status("ingress/shop", &json!({"loadBalancer": {"ingress": null}})).await);
    world.warning(EDGE, "Ingress default/shop shows no load balancer").await;
    world.leads(80, &[&shop, &blog]).await;
    assert_eq!(world.accelerator_writes_since(mark), [""; 0]);

    world.delete("ingress/blog").await;
    world.gone("ingress/blog").await;
    world.leads(80, &[&shop]).await;
    let order: Vec<_> = world
        .aws
        .writes_since(mark)
        .into_iter()
        .filter(|call| call.mentions(&blog))
        .map(|call| call.action)
        .collect();
    assert_eq!(order, ["RemoveEndpoints", "DeleteLoadBalancer"]);
}

#[tokio::test]
async fn another_namespace_needs_a_grant_and_a_withdrawn_one_removes_the_endpoint_also_under_discovery() {
    let world = setup().private().gateways().start().await;
    world.namespace("team").await;
    let alb = world.alb_for(Ingress::new("shop").namespace("team")).await;
    let endpoint = json!({"type": "Ingress", "name": "shop", "namespace": "team"});
    world.apply(accelerator("edge", json!([{"endpointGroups": [{"endpoints": [endpoint]}]}]))).await;
    world
        .warning(
            EDGE,
            "no ReferenceGrant lets a GlobalAccelerator of namespace default use Ingress team/shop",
        )
        .await;
    let spec = json!({
        "from": [{"group": "aga.k8s.aws", "kind": "GlobalAccelerator", "namespace": "default"}],
        "to": [{"group": "networking.k8s.io", "kind": "Ingress"}],
    });
    let metadata = json!({"name": "edge", "namespace": "team"});
    world.apply(json!({"apiVersion": "gateway.networking.k8s.io/v1beta1", "kind": "ReferenceGrant", "metadata": metadata, "spec": spec})).await;
    world.leads(80, &[&alb]).await;
    world.delete("referencegrant/team/edge").await;
    world.leads(80, &[]).await;

    world.apply(Gateway::new("door", "alb").listener("HTTP", 8080)).await;
    let door = world.load_balancer(&world.address("gateway/door").await).arn;
    world
        .apply(accelerator(
            "edge",
            json!([{"endpointGroups": [{"endpoints": [{"type": "Gateway", "name": "door"}]}]}]),
        ))
        .await;
    world.leads(8080, &[&door]).await;
}

#[tokio::test]
async fn a_load_balancer_is_replaced_only_once_the_endpoint_has_moved() {
    let world = setup().start().await;
    let old = world.alb_for(Ingress::new("shop")).await;
    world.apply(edge(json!([ingress("shop")]))).await;
    world.accelerator_is(EDGE, "AcceleratorReady").await;
    let faults = Arc::new(Mutex::new(Vec::new()));
    let seen = faults.clone();
    world.aws.on_write(move |call, view| {
        let now = view.snapshot();
        let endpoints = now.accelerators[0].route("TCP", 80);
        if endpoints.is_empty() || endpoints.iter().any(|(id, _)| now.load_balancer(id).is_none()) {
            seen.lock().unwrap().push(format!("{endpoints:?} after {}", call.action));
        }
    });

    world.annotate(EDGE, "albatross/paused", Some("true")).await;
    world.accelerator_is(EDGE, "Paused").await;
    let changes =
        json!({"alb.ingress.kubernetes.io/scheme": "internal", "albatross/allow-replacement": "true"});
    world.patch("ingress/shop", json!({"metadata": {"annotations": changes}})).await;
    world.event("ingress/shop", "GlobalAccelerator default/edge to let go of its load balancer").await;
    world.restart().await;
    world.settle().await;
    world.leads(80, &[&old]).await;

    world.annotate(EDGE, "albatross/paused", None).await;
    let shown =
        async || Some(world.hostname("ingress/shop").await).filter(|name| name.starts_with("internal-"));
    let new = world.load_balancer(&world.until("the new ALB to serve", shown).await).arn;
    world.accelerator_is(EDGE, "AcceleratorReady").await;
    world.leads(80, &[&new]).await;
    assert_eq!(*faults.lock().unwrap(), [""; 0]);
}

#[tokio::test]
async fn what_aws_would_refuse_is_named_before_any_write_and_one_alb_is_sent_once() {
    let world = setup().start().await;
    let alb = world.alb_for(Ingress::new("a").group("shared")).await;
    world.alb_for(Ingress::new("b").group("shared").annotation("listen-ports", r#"[{"HTTP": 81}]"#)).await;
    world.apply(App::new("db").nlb("ip").annotation("disable-nlb-sg", "true")).await;
    let nlb = world.load_balancer(&world.hostname("service/db").await).arn;
    let db = |preserves| json!({"type": "Service", "name": "db", "clientIPPreservationEnabled": preserves});
    let mut twice = listener(80, json!([ingress("a"), ingress("b"), db(true)]));
    twice["endpointGroups"].as_array_mut().unwrap().insert(0, json!({"trafficDialPercentage": 5}));
    world.apply(accelerator("edge", json!([twice]))).await;
    world.warning(EDGE, "an NLB without security groups; set clientIPPreservationEnabled to false").await;
    world.warning(EDGE, "a later group is for us-west-2 too").await;
    world.leads(80, &[&alb]).await;
    world.apply(edge(json!([ingress("a"), db(false)]))).await;
    world.leads(80, &[&alb, &nlb]).await;
    world.accelerator_is(EDGE, "AcceleratorReady").await;

    let mark = world.aws.mark();
    let mut overridden = edge(json!([]));
    overridden["spec"]["listeners"][0]["endpointGroups"][0]["portOverrides"] =
        json!([{"listenerPort": 81, "endpointPort": 8080}]);
    let many: Vec<_> =
        (0..11).map(|at| json!({"type": "EndpointID", "endpointID": format!("i-{at}")})).collect();
    let vague =
        accelerator("edge", json!([{"endpointGroups": [{"endpoints": [ingress("a"), ingress("b")]}]}]));
    for (object, cause) in [
        (overridden, "the listener has no port 81"),
        (edge(json!(many)), "10 endpoints"),
        (vague, "set both"),
    ] {
        world.apply(object).await;
        let status = world.accelerator_is(EDGE, "ModelBuildFailed").await;
        assert!(text(&status["conditions"][0]["message"]).contains(cause), "{status}");
    }
    let overlapping = accelerator("edge", json!([listener(80, json!([])), listener(80, json!([]))]));
    for (object, cause) in
        [(overlapping, "overlaps 80"), (edge(json!([ingress("a"), ingress("a")])), "this endpoint twice")]
    {
        assert!(format!("{:#}", world.try_apply(object).await.unwrap_err()).contains(cause));
    }
    assert_eq!(world.accelerator_writes_since(mark), [""; 0]);
    assert!(
        world
            .aws
            .calls()
            .iter()
            .all(|call| call.service != Service::GlobalAccelerator || call.error.is_none())
    );
}

#[tokio::test]
async fn an_endpoint_by_id_holds_a_replacement_for_all_accelerators_and_not_a_deletion() {
    let world = setup().start().await;
    let old = world.alb_for(Ingress::new("shop")).await;
    world.apply(edge(json!([ingress("shop")]))).await;
    world
        .apply(accelerator(
            "by-id",
            json!([listener(81, json!([{"type": "EndpointID", "endpointID": old}]))]),
        ))
        .await;
    world.accelerator_is("globalaccelerator/by-id", "AcceleratorReady").await;
    world.accelerator_is(EDGE, "AcceleratorReady").await;
    let (mark, changes) = (
        world.aws.mark(),
        json!({"alb.ingress.kubernetes.io/scheme": "internal", "albatross/allow-replacement": "true"}),
    );
    world.patch("ingress/shop", json!({"metadata": {"annotations": changes}})).await;
    world.event("ingress/shop", "to let go of its load balancer").await;
    world.settle().await;
    assert_eq!(world.accelerator_writes_since(mark), [""; 0]);
    world.delete("ingress/shop").await;
    world.gone("ingress/shop").await;
    world.leads(81, &[]).await;
}

#[tokio::test]
async fn a_successor_that_aws_would_refuse_leaves_the_old_load_balancer_serving() {
    let world = setup().start().await;
    let old = world.alb_for(Ingress::new("shop")).await;
    world
        .apply(edge(json!([{"type": "Ingress", "name": "shop", "clientIPPreservationEnabled": false}])))
        .await;
    world.accelerator_is(EDGE, "AcceleratorReady").await;
    let changes =
        json!({"alb.ingress.kubernetes.io/scheme": "internal", "albatross/allow-replacement": "true"});
    world.patch("ingress/shop", json!({"metadata": {"annotations": changes}})).await;
    world.warning(EDGE, "set clientIPPreservationEnabled to true").await;
    world
        .throughout(Duration::from_secs(2), "the old ALB stays", async || {
            world.only_accelerator().route("TCP", 80) == [(&*old, 80)]
        })
        .await;
}

#[tokio::test]
async fn one_edit_can_change_the_address_type_together_with_the_endpoints() {
    let world = setup().start().await;
    world.alb_for(Ingress::new("shop")).await;
    world.apply(App::new("db").nlb("instance").annotation("ip-address-type", "dualstack")).await;
    let nlb = world.load_balancer(&world.hostname("service/db").await).arn;
    let db = |preserves| json!({"type": "Service", "name": "db", "clientIPPreservationEnabled": preserves});
    for (kind, endpoints) in [
        ("IPV4", json!([ingress("shop")])),
        ("DUAL_STACK", json!([db(true)])),
        ("IPV4", json!([db(false), ingress("shop")])),
    ] {
        let mut object = edge(endpoints);
        (object["spec"]["ipAddressType"], object["metadata"]["annotations"]) =
            (kind.into(), json!({"albatross/allow-replacement": "true"}));
        world.apply(object).await;
        world.accelerator_is(EDGE, "AcceleratorReady").await;
    }
    assert_eq!(world.only_accelerator().route("TCP", 80)[0].0, nlb);
    assert!(
        world
            .aws
            .calls()
            .iter()
            .all(|call| call.service != Service::GlobalAccelerator || call.error.is_none())
    );
}
