//! An accelerator's addresses, which can never be got back.

use super::*;

async fn set_arn(world: &World, arn: Value) {
    let patch = json!({"status": {"acceleratorARN": arn}}).to_string();
    let ran = world.kubectl(&["patch", EDGE, "--subresource=status", "--type=merge", "-p", &patch]).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
}

#[tokio::test]
async fn it_is_made_from_what_its_endpoint_shows_mended_and_deleted() {
    let world = setup().arg("--drift-scan-interval=2s").start().await;
    let ports = r#"[{"HTTP": 80}, {"HTTP": 81}, {"HTTP": 8080}]"#;
    let alb = world.alb_for(Ingress::new("shop").annotation("listen-ports", ports)).await;
    let mark = world.aws.mark();
    world.apply(accelerator("edge", json!([{"endpointGroups": [{"endpoints": [ingress("shop")]}]}]))).await;
    let (status, live) = (world.accelerator_is(EDGE, "AcceleratorReady").await, world.only_accelerator());
    assert_eq!(
        world.accelerator_writes_since(mark),
        ["CreateAccelerator", "CreateListener", "CreateEndpointGroup"]
    );
    assert_eq!(
        (&status["acceleratorARN"], &status["ipSets"][0]["ipAddresses"]),
        (&json!(live.arn), &json!(live.ipv4))
    );
    assert_eq!(
        json!(live.listeners[0].port_ranges),
        json!([{"FromPort": 80, "ToPort": 81}, {"FromPort": 8080, "ToPort": 8080}])
    );
    assert_eq!(live.tags["aga.k8s.aws/stack"], "default/edge");
    world.event(EDGE, "SuccessfullyReconciled").await;
    world.second_pass_writes_nothing().await;

    let by_hand = json!({"EndpointGroupArn": live.listeners[0].groups[0].arn, "EndpointConfigurations": []});
    world.aws.call(Service::GlobalAccelerator, "UpdateEndpointGroup", by_hand).unwrap();
    world.leads(8080, &[&alb]).await;
    world.delete(EDGE).await;
    world.gone(EDGE).await;
    assert!(world.aws.snapshot().accelerators.is_empty());
}

#[tokio::test]
async fn it_is_found_by_its_tags_after_a_restore_or_a_retention_and_is_not_leaked_without_a_status() {
    let world = setup().without_webhooks().start().await;
    world.aws.configure(|aws| aws.accelerator_token_lifetime = Duration::ZERO);
    let alb = world.alb_for(Ingress::new("shop")).await;
    world.apply(edge(json!([ingress("shop")]))).await;
    let first = world.accelerator_is(EDGE, "AcceleratorReady").await["ipSets"].take();
    world.annotate(EDGE, "albatross/deletion-policy", Some("retain")).await;
    world.delete(EDGE).await;
    world.gone(EDGE).await;
    assert!(world.only_accelerator().tags.contains_key("albatross/retained"));
    world.leads(80, &[&alb]).await;

    world.apply(edge(json!([ingress("shop")]))).await;
    assert_eq!(world.accelerator_is(EDGE, "AcceleratorReady").await["ipSets"], first);
    assert!(!world.only_accelerator().tags.contains_key("albatross/retained"));

    world.stop().await;
    set_arn(&world, Value::Null).await;
    world.delete(EDGE).await;
    world.restart().await;
    world.gone(EDGE).await;
    assert!(world.aws.snapshot().accelerators.is_empty());
}

#[tokio::test]
async fn anothers_accelerator_in_its_status_is_neither_changed_nor_deleted() {
    let world = setup().without_webhooks().nodes(0).start().await;
    world.apply(accelerator("victim", json!([listener(80, json!([]))]))).await;
    let arn =
        world.accelerator_is("globalaccelerator/victim", "AcceleratorReady").await["acceleratorARN"].take();
    world.stop().await;
    let mut copy = accelerator("edge", json!([]));
    copy["metadata"]["finalizers"] = json!(["aga.k8s.aws/resources"]);
    world.apply(copy).await;
    set_arn(&world, arn).await;
    let mark = world.aws.mark();
    world.restart().await;
    world.warning(EDGE, "tags are not this object's").await;
    world.delete(EDGE).await;
    world.gone(EDGE).await;
    world.wrote_nothing_since(mark);
}

#[tokio::test]
async fn a_pause_holds_everything_and_giving_up_addresses_needs_consent() {
    let world = setup().nodes(0).start().await;
    let mut object = edge(json!([]));
    object["spec"]["ipAddressType"] = "DUAL_STACK".into();
    world.apply(&object).await;
    assert!(world.accelerator_is(EDGE, "AcceleratorReady").await["dualStackDnsName"].is_string());
    let mark = world.aws.mark();
    world.patch(EDGE, json!({"spec": {"ipAddressType": "IPV4", "ipAddresses": ["192.0.2.1"]}})).await;
    world.accelerator_is(EDGE, "ConsentNeeded").await;
    world.warning(EDGE, "spec.ipAddresses: the accelerator does not have 192.0.2.1").await;
    world.annotate(EDGE, "albatross/paused", Some("true")).await;
    world.annotate(EDGE, "albatross/allow-replacement", Some("true")).await;
    world.accelerator_is(EDGE, "Paused").await;
    world.wrote_nothing_since(mark);

    world.annotate(EDGE, "albatross/paused", None).await;
    assert_eq!(items(&world.accelerator_is(EDGE, "AcceleratorReady").await["ipSets"]).len(), 1);
    world.annotate(EDGE, "albatross/paused", Some("true")).await;
    world.delete(EDGE).await;
    world.accelerator_is(EDGE, "Paused").await;
    assert!(world.only_accelerator().is_enabled);
}

#[tokio::test]
async fn a_partition_without_the_service_is_named_and_never_called() {
    let world = setup().arg("--aws-region=eusc-de-east-1").nodes(0).start().await;
    world.apply(edge(json!([]))).await;
    world.warning(EDGE, "the partition of eusc-de-east-1 has no Global Accelerator").await;
    world.delete(EDGE).await;
    world.gone(EDGE).await;
    assert!(world.aws.calls().iter().all(|call| call.service != Service::GlobalAccelerator));
}
