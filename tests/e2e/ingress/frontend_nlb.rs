//! An NLB in front of the ALB.

use aws_sim::{Policy, Service};

use super::{annotated, open_group};
use crate::harness::*;

#[tokio::test]
async fn a_frontend_nlb_carries_requests_to_the_port_that_it_is_mapped_to() {
    let setup = World::setup().arg(&format!("--default-tags=KubernetesCluster={CLUSTER_NAME}"));
    let world = setup.aws(|aws| aws.policy = Policy::Kops { cluster: CLUSTER_NAME.into() }).start().await;
    world.apps(&["web"]).await;
    open_group(&world, "door", 9000, "0.0.0.0/0");
    // kOps tags its nodes' group so, and its policy allows backend rules only there.
    let tag = json!({"Key": "KubernetesCluster", "Value": CLUSTER_NAME});
    let tagging = json!({"ResourceId": [world.network.node_security_group], "Tag": [tag]});
    world.aws.call(Service::Ec2, "CreateTags", tagging).unwrap();
    let (subnet, address) = (&world.network.public_subnets[0], world.aws.add_elastic_ip());
    let nlb_settings = [
        ("enable-frontend-nlb", "true"),
        ("frontend-nlb-scheme", "internet-facing"),
        ("frontend-nlb-subnets", subnet),
        ("frontend-nlb-eip-allocations", &address),
        ("frontend-nlb-security-groups", "door"),
        ("frontend-nlb-attributes", "load_balancing.cross_zone.enabled=true"),
        ("frontend-nlb-tags", "tier=front"),
        ("frontend-nlb-listener-port-mapping", "9000=80"),
        ("frontend-nlb-healthcheck-path", "/up"),
        ("frontend-nlb-healthcheck-success-codes", "200-404"),
    ];
    let web = annotated(Ingress::new("web").without("scheme").path("/", "web"), &nlb_settings);
    world.apply(&web).await;

    let second_hostname = async || {
        let status = world.object("ingress/web").await["status"]["loadBalancer"]["ingress"].take();
        status[1]["hostname"].as_str().map(str::to_owned)
    };
    let nlb = world.until("the NLB's name in the status", second_hostname).await;
    world.serves(&nlb, "http://example.com:9000/", "web").await;
    world.settle().await;
    let (balancer, group) = (world.load_balancer(&nlb), world.target_groups(&nlb).remove(0));
    assert_eq!(
        balancer.subnets.values().map(|one| one.allocation_id.clone()).collect::<Vec<_>>(),
        [Some(address)]
    );
    assert_eq!(balancer.attributes["load_balancing.cross_zone.enabled"], "true");
    assert_eq!(group.health_check.path.as_deref(), Some("/up"));
    for tags in [&balancer.tags, &balancer.listeners[0].tags, &group.tags] {
        assert_eq!([&tags["tier"], &tags["KubernetesCluster"]], ["front", CLUSTER_NAME]);
    }
    world.second_pass_writes_nothing().await;

    let both = web.annotation("listen-ports", r#"[{"HTTP": 80}, {"HTTP": 81}]"#);
    world.apply(both.annotation("frontend-nlb-listener-port-mapping", "9000=81")).await;
    let arrives_on_81 = async || {
        world.serves(&nlb, "http://example.com:9000/", "web").await.headers["x-forwarded-port"] == "81"
    };
    world.until("requests to arrive on the newly mapped port", arrives_on_81).await;

    world.delete("ingress/web").await;
    world.nothing_is_left().await;
}
