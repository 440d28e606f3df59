//! Traffic through Network Load Balancers.

use aws_sim::Transport;
use serde_json::json;
use tokio::net::UdpSocket;

use crate::scene::*;

#[tokio::test]
async fn a_preserved_client_address_must_pass_the_targets_groups() {
    let scene = Scene::new();
    let balancer = scene.balancer("bare", json!({ "Type": "network", "SecurityGroups": [] }));
    let group = scene.group("nodes", json!({ "Protocol": "TCP", "TargetType": "instance" }));
    scene.listener(&balancer, forward(&[(&group, 1)]), json!({ "Protocol": "TCP" }));
    scene.elb("RegisterTargets", json!({ "TargetGroupArn": group, "Targets": [{ "Id": scene.node.id }] }));
    scene.set_backend(&scene.node.id, 8080, Transport::Tcp, echo("node").await).unwrap();
    let address = scene.tcp_address(&balancer.dns, 80, None).unwrap();

    scene.allow(&scene.node_group, "10.0.0.0/24");
    assert_eq!(scene.snapshot().target_groups[0].healthy().count(), 1, "health checks come from the subnet");
    assert_eq!(status(address).await, None, "traffic comes from the client");
    let attributes = json!([{ "Key": "preserve_client_ip.enabled", "Value": "false" }]);
    scene.elb("ModifyTargetGroupAttributes", json!({ "TargetGroupArn": group, "Attributes": attributes }));
    assert_eq!(status(address).await, Some(200));

    let groups = json!({ "LoadBalancerArn": balancer.arn, "SecurityGroups": [scene.front_group] });
    assert_eq!(scene.refusal("SetSecurityGroups", groups), "InvalidConfigurationRequest");
}

#[tokio::test]
async fn datagrams_reach_a_target_and_its_reply_returns() {
    let scene = Scene::new();
    let balancer = scene.balancer("dns", json!({ "Type": "network" }));
    let group = scene.group("dns", json!({ "Protocol": "UDP" }));
    scene.listener(&balancer, forward(&[(&group, 1)]), json!({ "Protocol": "UDP", "Port": 53 }));
    let (server, client) =
        (UdpSocket::bind("127.0.0.1:0").await.unwrap(), UdpSocket::bind("127.0.0.1:0").await.unwrap());
    scene.set_backend(scene.pod(&group), 8080, Transport::Udp, server.local_addr().unwrap()).unwrap();

    client.send_to(b"ping", scene.udp_address(&balancer.dns, 53, None).unwrap()).await.unwrap();
    let mut buffer = [0; 4];
    let (_, sender) = server.recv_from(&mut buffer).await.unwrap();
    assert_eq!(&buffer, b"ping");
    server.send_to(b"pong", sender).await.unwrap();
    client.recv(&mut buffer).await.unwrap();
    assert_eq!(&buffer, b"pong");
    assert_eq!(status(scene.tcp_address(&balancer.dns, 53, None).unwrap()).await, None);
}

#[tokio::test]
async fn a_network_load_balancer_fronts_an_application_one_and_pins_its_listener() {
    let scene = Scene::new();
    let (inner, outer) =
        (scene.balancer("inner", json!({})), scene.balancer("outer", json!({ "Type": "network" })));
    let group = scene.group("alb", json!({ "Protocol": "TCP", "Port": 80, "TargetType": "alb" }));
    scene.listener(&outer, forward(&[(&group, 1)]), json!({ "Protocol": "TCP", "Port": 8000 }));
    let target = json!({ "TargetGroupArn": group, "Targets": [{ "Id": inner.arn }] });
    assert_eq!(scene.refusal("RegisterTargets", target.clone()), "InvalidTarget");
    let listener = scene.listener(&inner, forward(&[(&scene.app("web", json!({})).await, 1)]), json!({}));
    scene.elb("RegisterTargets", target.clone());

    let (_, body) =
        get(scene.tcp_address(&outer.dns, 8000, "192.0.2.7".parse().ok()).unwrap(), "/").await.unwrap();
    assert!(body.starts_with("web ") && body.contains("x-forwarded-for: 192.0.2.7"), "{body}");
    assert_eq!(scene.refusal("DeleteListener", json!({ "ListenerArn": listener })), "ResourceInUse");
    scene.elb("DeregisterTargets", target);
    scene.elb("DeleteListener", json!({ "ListenerArn": listener }));
}
