//! Global Accelerator.

use std::time::Duration;

use aws_sim::Service;
use serde_json::{Value, json};

use crate::scene::*;

fn call(scene: &Scene, action: &str, params: Value) -> Value {
    scene.call(Service::GlobalAccelerator, action, params).unwrap_or_else(|error| json!(error.code))
}

fn create(scene: &Scene, token: &str) -> Value {
    call(scene, "CreateAccelerator", json!({"Name": "edge", "IdempotencyToken": token}))["Accelerator"].take()
}

#[test]
fn a_token_makes_one_accelerator_until_it_is_forgotten_and_a_page_has_ten() {
    let scene = Scene::new();
    let first = create(&scene, "a");
    assert_eq!(create(&scene, "a"), first);
    scene.configure(|settings| settings.accelerator_token_lifetime = Duration::ZERO);
    assert!((1..20).all(|_| create(&scene, "a")["IpSets"] != first["IpSets"]));
    assert_eq!(
        call(&scene, "CreateAccelerator", json!({"Name": "more", "IdempotencyToken": "b"})),
        "LimitExceededException"
    );
    let page = call(&scene, "ListAccelerators", json!({}));
    let rest = call(&scene, "ListAccelerators", json!({"NextToken": page["NextToken"], "MaxResults": 100}));
    assert_eq!([page, rest].map(|one| one["Accelerators"].as_array().unwrap().len()), [10, 10]);
}

#[test]
fn what_aws_refuses_of_ports_endpoints_and_deletions_is_refused() {
    let scene = Scene::new();
    let (alb, nlb) = (
        scene.balancer("alb", json!({})).arn,
        scene.balancer("nlb", json!({"Type": "network", "SecurityGroups": []})).arn,
    );
    let arn = create(&scene, "a")["AcceleratorArn"].take();
    let listen = |token: &str, to: u16| {
        let ranges = json!([{"FromPort": 80, "ToPort": to}]);
        call(
            &scene,
            "CreateListener",
            json!({"AcceleratorArn": arn, "Protocol": "TCP", "PortRanges": ranges, "IdempotencyToken": token}),
        )
    };
    let listener = listen("b", 81)["Listener"]["ListenerArn"].take();
    assert_eq!(listen("c", 80), "InvalidPortRangeException");
    let new_group = |token: &str| {
        let endpoints = json!([{"EndpointId": alb}]);
        let request = json!({"ListenerArn": listener, "EndpointGroupRegion": "us-west-2", "IdempotencyToken": token, "EndpointConfigurations": endpoints});
        call(&scene, "CreateEndpointGroup", request)
    };
    let group = new_group("d")["EndpointGroup"]["EndpointGroupArn"].take();
    assert_eq!(new_group("e"), "EndpointGroupAlreadyExistsException");
    let update =
        |change: Value| call(&scene, "UpdateEndpointGroup", with(json!({"EndpointGroupArn": group}), change));
    for (from, to) in [(82, 8080), (80, 81)] {
        assert_eq!(
            update(json!({"PortOverrides": [{"ListenerPort": from, "EndpointPort": to}]})),
            "InvalidPortRangeException"
        );
    }
    for id in [nlb, format!("{alb}0"), alb.replace("us-west-2", "eu-west-1")] {
        let endpoints = json!([{"EndpointId": id, "ClientIPPreservationEnabled": true}]);
        assert_eq!(update(json!({"EndpointConfigurations": endpoints})), "InvalidArgumentException", "{id}");
    }
    update(json!({"PortOverrides": [{"ListenerPort": 80, "EndpointPort": 8080}]}));
    assert_eq!(scene.snapshot().accelerators[0].route("TCP", 80), [(&*alb, 8080)]);
    update(json!({"EndpointConfigurations": []}));
    assert!(scene.snapshot().accelerators[0].route("TCP", 80).is_empty());

    let delete = || call(&scene, "DeleteAccelerator", json!({"AcceleratorArn": arn}));
    let disable = || call(&scene, "UpdateAccelerator", json!({"AcceleratorArn": arn, "Enabled": false}));
    assert_eq!(
        call(&scene, "DeleteListener", json!({"ListenerArn": listener})),
        "AssociatedEndpointGroupFoundException"
    );
    assert_eq!(delete(), "AcceleratorNotDisabledException");
    disable();
    assert_eq!(delete(), "AssociatedListenerFoundException");
    scene.configure(|settings| settings.accelerator_deployment = Duration::from_secs(60));
    assert_eq!(disable()["Accelerator"]["Status"], "IN_PROGRESS");
    assert_eq!(delete(), "AcceleratorNotDisabledException");
}
