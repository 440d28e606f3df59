//! A cluster that uses most of what both controllers can do.

use aws_sim::{CertificateSpec, Service, tags};

use crate::harness::*;

const MANIFESTS: &str = include_str!("scene.yaml");

/// Each has an app, whose node port is fixed so that two clusters get the same target groups.
const APPS: [&str; 6] = ["web", "api", "stable", "canary", "admin", "legacy"];

const OWNERS: [&str; 13] = [
    "ingress/shop",
    "ingress/team-a/blog",
    "ingress/secure",
    "ingress/rollout",
    "ingress/tuned",
    "ingress/own-groups",
    "ingress/by-class",
    "ingress/fronted",
    "service/tcp-ip",
    "service/dns",
    "service/local",
    "service/tls",
    "service/no-groups",
];

pub fn app(name: &str) -> App {
    let mut app = App::new(name);
    app.service["spec"]["ports"][0]["nodePort"] =
        json!(30010 + APPS.iter().position(|app| *app == name).unwrap());
    app
}

/// Sets the scene, and waits until the controller that runs has made all of it work.
pub async fn converge(world: &World) {
    let aws = &world.aws;
    aws.subscribe_to_shield();
    let by_hand = json!({"Name": "by-hand", "Protocol": "HTTP", "Port": 80, "TargetType": "ip", "VpcId": world.network.vpc_id});
    let by_hand = aws.call(Service::Elb, "CreateTargetGroup", by_hand).unwrap();
    let own_group = aws.add_security_group(&world.network.vpc_id, "own", tags([("Name", "own")])).unwrap();
    let open =
        json!([{"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]);
    aws.call(
        Service::Ec2,
        "AuthorizeSecurityGroupIngress",
        json!({"GroupId": own_group, "IpPermissions": open}),
    )
    .unwrap();
    aws.add_certificate(CertificateSpec::new(&["found.example.com"]));
    let manifests = MANIFESTS
        .replace("$SHOP_CERTIFICATE", &aws.add_certificate(CertificateSpec::new(&["shop.example.com"])))
        .replace("$ADMIN_CERTIFICATE", &aws.add_certificate(CertificateSpec::new(&["admin.example.com"])))
        .replace("$TRUST_STORE", &aws.add_trust_store("clients"))
        .replace("$WEB_ACL", &aws.add_web_acl("shop"))
        .replace("$PREFIX_LIST", &aws.add_prefix_list(&["198.51.100.0/24".parse().unwrap()], 2))
        .replace("$OWN_GROUP", &own_group)
        .replace("$TARGET_GROUP", text(&by_hand["TargetGroups"][0]["TargetGroupArn"]));

    world.namespace("team-a").await;
    world.apply(App::new("blog").namespace("team-a").service_spec("type", "ClusterIP")).await;
    world
        .apply(
            App::new("resolver")
                .without_ports()
                .port("dns", "UDP", 53, 5353)
                .service_spec("type", "ClusterIP"),
        )
        .await;
    for name in APPS {
        world.apply(app(name)).await;
        world.pods(name, 1).await;
    }
    world.apply(manifests).await;
    assert_serves(world).await;
    world.settle().await;
}

/// Waits until real requests pass through every load balancer of the scene.
pub async fn assert_serves(world: &World) {
    let requests = [
        ("ingress/shop", "/", "web"),
        ("ingress/shop", "/api", "api"),
        ("ingress/team-a/blog", "http://blog.example.com/", "blog"),
        ("ingress/secure", "https://shop.example.com/", "web"),
        ("ingress/rollout", "/", "stable"),
        ("ingress/rollout", "/", "canary"),
        ("ingress/tuned", "https://found.example.com/", "api"),
        ("ingress/own-groups", "/", "web"),
        ("ingress/by-class", "/", "api"),
        ("ingress/fronted", "/", "web"),
        ("service/tls", "https://shop.example.com/", "web"),
    ];
    for (owner, url, app) in requests {
        world.serves(&world.hostname(owner).await, url, app).await;
    }
    let login =
        world.answers(&world.hostname("ingress/secure").await, "https://admin.example.com/", 302).await;
    assert!(login.header("location").starts_with("https://login.example.com/"), "{login:?}");
    world.serves(&frontend_nlb(world, "ingress/fronted").await, "/", "web").await;
    for owner in ["service/tcp-ip", "service/local", "service/no-groups"] {
        world.serves_tcp(&world.hostname(owner).await, 80, "web").await;
    }
    world.serves_udp(&world.hostname("service/dns").await, 53, "resolver").await;
    let has_targets = async || world.aws.snapshot().target_group("by-hand")?.registered().next().map(drop);
    world.until("the hand-made target group to have its Pod", has_targets).await;
}

/// The second hostname in an Ingress's status.
pub async fn frontend_nlb(world: &World, ingress: &str) -> String {
    world
        .until("the frontend NLB's hostname", async || {
            let status = &world.object(ingress).await["status"];
            status["loadBalancer"]["ingress"][1]["hostname"].as_str().map(str::to_owned)
        })
        .await
}

/// Deletes all that has a load balancer or a binding, and waits until the Ingresses and Services are gone.
pub async fn strike(world: &World) {
    for owner in OWNERS.into_iter().chain(["tgb/by-hand"]) {
        world.delete(owner).await;
    }
    for owner in OWNERS {
        world.gone(owner).await;
    }
}
