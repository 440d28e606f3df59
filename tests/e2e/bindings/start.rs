//! What a new leader reads, and what it does before it has listed every Pod.

use axum::body::Body;
use axum::extract::Request;
use tokio::sync::watch;

use super::*;

/// Has new replicas reach the API server through a relay, which gives them one Pod of the cluster's list and holds the
/// rest back until it is sent `true`.
async fn hold_the_list_of_pods(world: &World) -> watch::Sender<bool> {
    let (release, released) = watch::channel(false);
    let server = format!("https://127.0.0.1:{}", world.control_plane.port());
    let root = reqwest::Certificate::from_pem(world.control_plane.certificate().as_bytes()).unwrap();
    let (http, origin) = (sandbox::http_client().tls_certs_only([root]).build().unwrap(), server.clone());
    let relay = axum::Router::new().fallback(async move |request: Request| {
        let (head, body) = request.into_parts();
        let mut url = format!("{origin}{}", head.uri);
        if head.uri.path() == "/api/v1/pods" && url.contains("continue=") {
            _ = released.clone().wait_for(|is_released| *is_released).await;
        } else if head.uri.path() == "/api/v1/pods" {
            url = url.replace("limit=250", "limit=1");
        }
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let reply = http.request(head.method, url).headers(head.headers).body(body).send().await.unwrap();
        axum::http::Response::from(reply).map(Body::new)
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut launch = world.launch();
    let kubeconfig = std::fs::read_to_string(&launch.kubeconfig).unwrap();
    let kubeconfig = kubeconfig.replace(&server, &format!("http://{}", listener.local_addr().unwrap()));
    launch.kubeconfig = must(world.scratch.write("relayed.kubeconfig", kubeconfig));
    world.set_launch(launch);
    tokio::spawn(axum::serve(listener, relay).into_future());
    release
}

#[tokio::test]
async fn new_pods_and_edits_do_not_wait_for_the_list_of_pods_and_nothing_goes_before_it_ends() {
    let world = World::setup().without_webhooks().start().await;
    let (growing, shrinking, still) =
        (site(&world, "web").await, site(&world, "old").await, site(&world, "db").await);
    world.scale("old", 2).await;
    let before = pod_targets(&world, "old", 2).await;
    holds(&world, &shrinking.target_group, &before).await;
    world.apply(Ingress::new("shop").path("/a", "db")).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/a", "db").await;
    checkpointed(&world, "db").await;
    at_rest(&world).await;
    world.stop().await;

    world.scale("web", 2).await;
    world.scale("old", 1).await;
    world.apply(Ingress::new("shop").path("/b", "db")).await;
    world.apply(Ingress::new("blog").path("/", "db")).await;
    let (grown, shrunk) = (pod_targets(&world, "web", 2).await, pod_targets(&world, "old", 1).await);
    let (release, mark) = (hold_the_list_of_pods(&world).await, world.aws.mark());
    let replica = must(world.run(&world.launch()));
    holds(&world, &growing.target_group, &grown).await;
    world.scale("web", 3).await;
    holds(&world, &growing.target_group, pod_targets(&world, "web", 3).await).await;
    world.serves(&alb, "/b", "db").await;
    let waits = async || {
        world.object("ingress/blog").await["metadata"].to_string().contains("list the cluster's Pods")
    };
    world.until("an Ingress that needs a binding to say why it waits", waits).await;
    keeps(&world, &shrinking.target_group, &before).await;
    assert!(!replica.probe("/readyz").await);
    let actions = || BTreeSet::from_iter(world.aws.writes_since(mark).into_iter().map(|call| call.action));
    assert_eq!(Vec::from_iter(actions()), ["ModifyRule", "RegisterTargets"]);

    release.send_replace(true);
    holds(&world, &shrinking.target_group, &shrunk).await;
    world.serves(&world.hostname("ingress/blog").await, "/", "db").await;
    at_rest(&world).await;
    let writes = world.aws.writes_since(mark);
    assert_eq!(writes.iter().filter(|call| call.action == "DeregisterTargets").count(), 1, "{writes:?}");
    world.serves(&still.dns_name, "/", "db").await;
}

#[tokio::test]
async fn a_start_reads_only_the_target_groups_whose_endpoints_have_changed_since_their_checkpoint() {
    let world = World::setup().without_webhooks().start().await;
    let (still, flapping) = (site(&world, "db").await, site(&world, "web").await);
    let pods = pod_targets(&world, "web", 1).await;
    for name in ["db", "web"] {
        checkpointed(&world, name).await;
    }
    world.stop().await;

    // As if a leader had deregistered the Pod, and had died before it could clear the checkpoint.
    let pod =
        world.list("pods").await.into_iter().find(|pod| pod["metadata"]["labels"]["app"] == "web").unwrap();
    for is_ready in [false, true] {
        world.annotate(&name_of(&pod), sandbox::READY_ANNOTATION, Some(&is_ready.to_string())).await;
        let is_shown = |slice: &Value| {
            let endpoint = &slice["endpoints"][0];
            endpoint["targetRef"]["uid"] == pod["metadata"]["uid"]
                && endpoint["conditions"]["ready"] == is_ready
        };
        world
            .until("the slice to follow", async || world.list("endpointslices").await.iter().any(is_shown))
            .await;
    }
    let target = json!([{"Id": pods[0].trim_end_matches(":8080"), "Port": 8080}]);
    elb(&world, "DeregisterTargets", json!({"TargetGroupArn": flapping.target_group, "Targets": target}));

    let mark = world.aws.mark();
    world.restart().await;
    holds(&world, &flapping.target_group, &pods).await;
    at_rest(&world).await;
    let calls = world.aws.calls_since(mark);
    assert!(calls.iter().all(|call| call.params["TargetGroupArn"] != still.target_group), "{calls:?}");
}
