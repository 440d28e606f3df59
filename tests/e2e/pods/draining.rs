//! The `preStop` sleep.

use std::time::Duration;

use super::*;

const SECONDS: &str = "albatross/drain-seconds";

/// Rolls out an app behind an ALB and one behind an NLB, whose data planes lag, under requests until all old Pods
/// have stopped. Returns how many requests each lost.
async fn losses_of_a_rollout(is_labelled: bool) -> [usize; 2] {
    let world = World::setup()
        .aws(|aws| (aws.health_time_scale, aws.close_dropped_connections) = (0.1, true))
        .start()
        .await;
    world.inject_readiness_gates("default").await;
    if is_labelled {
        world.label("default", "albatross/drain", "enabled").await;
    }
    let apps = [App::new("web"), App::new("db").nlb("ip")];
    world.apply(apps[0].clone().replicas(0)).await;
    world.apply(apps[1].clone().replicas(0)).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    let (alb, nlb) = (world.hostname("ingress/shop").await, world.hostname("service/db").await);
    world.settle().await;
    for app in &apps {
        world.apply(app.clone().replicas(2)).await;
    }
    let old = [world.pods("web", 2).await, world.pods("db", 2).await].concat();
    world.serves(&alb, "/", "web").await;
    world.serves_tcp(&nlb, 80, "db").await;
    world.aws.configure(|aws| (aws.alb_lag, aws.nlb_lag) = (Duration::from_secs(3), Duration::from_secs(5)));

    let (mut lost, mut sent) = ([0; 2], 0);
    let requests = async {
        loop {
            let (by_alb, by_nlb) = tokio::join!(world.get(&alb, "/"), ping_tcp(&world.aws, &nlb, 80, None));
            lost[0] += usize::from(!by_alb.is_ok_and(|reply| reply.status == 200));
            lost[1] += usize::from(by_nlb.is_err());
            sent += 1;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let rollout = async {
        for app in apps {
            world.apply(app.replicas(2).version("next")).await;
        }
        for pod in old.iter().map(name_of) {
            let is_gone = async || {
                tokio::time::sleep(Duration::from_millis(500)).await;
                must(world.cluster.get(&pod).await).is_none()
            };
            must(wait_for("an old Pod to stop", Duration::from_secs(180) + PATIENCE, is_gone).await);
        }
        tokio::time::sleep(Duration::from_secs(6)).await;
    };
    tokio::select! {
        () = requests => {}
        () = rollout => {}
    }
    println!("of {sent} requests each, the ALB and the NLB lost {lost:?}");
    assert_eq!(world.serves(&alb, "/", "web").await.image, world.serves_tcp(&nlb, 80, "db").await.image);
    lost
}

#[tokio::test]
async fn a_rollout_loses_requests_without_the_label() {
    let lost = losses_of_a_rollout(false).await;
    assert!(lost.iter().all(|count| *count > 0), "{lost:?}");
}

#[tokio::test]
async fn a_rollout_loses_no_request_with_the_label() {
    assert_eq!(losses_of_a_rollout(true).await, [0, 0]);
}

#[tokio::test]
async fn a_targets_pod_sleeps_in_each_container_that_has_no_hook_and_keeps_its_grace_period() {
    let world = World::new().await;
    world.apply(App::new("web").replicas(0)).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    world.hostname("ingress/shop").await;
    let two = |annotations| pod(annotations, json!([container("app"), container("proxy")]));
    let has =
        async |pod: &Value, wanted: Value| world.admits(pod, |stored, _| sleeps(stored) == wanted).await;
    has(&two(json!({})), json!([[null, null], 30])).await;
    has(&two(json!({SECONDS: "7"})), json!([[7, 7], 37])).await;

    world.label("default", "albatross/drain", "enabled").await;
    let mut again = has(&two(json!({})), json!([[30, 30], 60])).await;
    again["spec"]["containers"].as_array_mut().unwrap().push(container("late"));
    has(&again, json!([[30, 30, 30], 60])).await;
    has(&two(json!({SECONDS: "0"})), json!([[null, null], 30])).await;
    world
        .admits(&two(json!({SECONDS: "45s"})), |stored, said| {
            said.contains("write a number") && sleeps(stored) == json!([[30, 30], 60])
        })
        .await;
    let mut other = two(json!({}));
    other["metadata"]["labels"]["app"] = "job".into();
    has(&other, json!([[null, null], 30])).await;
    let mut hasty = two(json!({}));
    hasty["spec"]["terminationGracePeriodSeconds"] = 0.into();
    has(&hasty, json!([[null, null], 0])).await;

    let mut hooked = two(json!({}));
    hooked["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": ["quit"]}}});
    world.admits(&hooked, |stored, said| said.is_empty() && sleeps(stored) == json!([[null, 30], 60])).await;
    hooked["spec"]["containers"][0]["ports"] = json!([{"containerPort": 8080}]);
    world.admits(&hooked, |_, said| said.contains("keeps its own preStop hook")).await;

    world.apply(App::new("web").replicas(0).nlb("ip")).await;
    has(&two(json!({})), json!([[180, 180], 210])).await;
    world.stop().await;
    has(&two(json!({SECONDS: "7"})), json!([[null, null], 30])).await;
}

#[tokio::test]
async fn a_first_install_is_told_once_what_its_pods_lack() {
    let world = World::new().await;
    world.inject_readiness_gates("default").await;
    world.apply(App::new("web").replicas(3)).await;
    world.apply(App::new("careful").pre_stop(1)).await;
    world.pods("web", 3).await;
    world.apply(Ingress::new("shop").path("/", "web").path("/careful", "careful")).await;
    world.apply(Ingress::new("other").path("/", "web")).await;
    assert!(!world.event("deployment/web", "Label the namespace albatross/drain=enabled").await.warning);
    for binding in world.list("tgb").await {
        world.event(&name_of(&binding), "PodsWithoutGates").await;
    }
    world.serves(&world.hostname("ingress/other").await, "/", "web").await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    world.restart().await;
    world.scale("web", 2).await;
    world.pods("web", 2).await;
    world.settle().await;
    let hints = async |app| {
        world
            .events(app)
            .await
            .iter()
            .filter(|one| one.reason == "NoPreStopHook")
            .map(|one| one.count)
            .sum::<i32>()
    };
    assert_eq!((hints("deployment/web").await, hints("deployment/careful").await), (1, 0));
}
