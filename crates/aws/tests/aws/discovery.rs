//! Finding the region and the VPC, with a loopback server in place of instance metadata.

use std::sync::Arc;

use albatross_aws::{Aws, ConnectError, Environment, Fence, Service};
use aws_sim::InterfaceSpec;
use axum::Router;
use axum::routing::{get, put};

use crate::scene::Scene;

/// A scene with no region or VPC given, whose metadata knows the region and maybe a VPC.
async fn on_an_instance(vpc_id: Option<&'static str>) -> Scene {
    let token = async || ([("x-aws-ec2-metadata-token-ttl-seconds", "600")], "token");
    let mut routes = Router::new()
        .route("/latest/api/token", put(token))
        .route("/latest/meta-data/placement/region", get(async || "eu-north-1"))
        .route("/latest/meta-data/mac", get(async || "0a-1b"));
    if let Some(id) = vpc_id {
        routes =
            routes.route("/latest/meta-data/network/interfaces/macs/0a-1b/vpc-id", get(async move || id));
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut scene = Scene::new();
    scene
        .options
        .endpoints
        .insert(Service::InstanceMetadata, format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(async { axum::serve(listener, routes).await });
    (scene.options.region, scene.options.vpc_id, scene.options.environment) =
        (None, None, Environment::default());
    scene
}

async fn connect(scene: &Scene) -> Result<(String, String), ConnectError> {
    let aws =
        Aws::connect(scene.options.clone(), Arc::new(scene.settings.clone()), Fence::read_only()).await?;
    Ok((aws.region().to_owned(), aws.vpc_id().to_owned()))
}

#[tokio::test]
async fn flags_beat_the_environment_which_beats_metadata() {
    let mut scene = on_an_instance(Some("vpc-metadata")).await;
    assert_eq!(connect(&scene).await.unwrap(), ("eu-north-1".into(), "vpc-metadata".into()));
    scene.options.environment.region = Some("eu-west-1".into());
    assert_eq!(connect(&scene).await.unwrap().0, "eu-west-1");
    (scene.options.region, scene.options.vpc_id) = (Some("us-east-2".into()), Some("vpc-flag".into()));
    assert_eq!(connect(&scene).await.unwrap(), ("us-east-2".into(), "vpc-flag".into()));
    assert!(scene.sim.calls().is_empty());
}

#[tokio::test]
async fn vpc_tags_must_match_exactly_one() {
    let mut scene = on_an_instance(Some("vpc-metadata")).await;
    let add =
        |cidr: &str| scene.sim.add_vpc(&[cidr.parse().unwrap()], aws_sim::tags([("team", "a")])).unwrap();
    scene.options.vpc_tags = aws_sim::tags([("team", "a")]);
    assert!(connect(&scene).await.unwrap_err().to_string().contains("matches none"));
    let first = add("10.1.0.0/16");
    assert_eq!(connect(&scene).await.unwrap().1, first);
    scene.options.vpc_tags = aws_sim::tags([("team", "a*")]);
    assert_eq!(connect(&scene).await.unwrap().1, first);
    let second = add("10.2.0.0/16");
    let error = connect(&scene).await.unwrap_err().to_string();
    assert!(error.contains(&first) && error.contains(&second), "{error}");
}

#[tokio::test]
async fn without_metadata_the_node_name_gives_the_vpc_or_the_error_gives_the_flag() {
    let mut scene = on_an_instance(None).await;
    assert!(connect(&scene).await.unwrap_err().to_string().contains("--aws-vpc-id"));
    let spec = InterfaceSpec { subnet_id: scene.subnets[0].clone(), ..InterfaceSpec::default() };
    scene.options.environment.node_name = Some(scene.sim.add_instance(spec).unwrap().id);
    assert_eq!(connect(&scene).await.unwrap().1, scene.sim.snapshot().security_groups[0].vpc_id);

    scene.options.environment.metadata_disabled = true;
    let error = connect(&scene).await.unwrap_err().to_string();
    assert!(error.contains("AWS_EC2_METADATA_DISABLED") && error.contains("--aws-region"), "{error}");
}
