//! Retries, the fence, credentials, errors and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use albatross_aws::{ErrorClass, Fence, KeySource, Service, count_calls};
use albatross_model::{Hidden, Tags};
use albatross_plan::Op;
use aws_sim::Fault;
use prometheus_client::registry::Registry;

use crate::scene::{Scene, limit, stack};

fn create(scene: &Scene) -> Op {
    Op::CreateTargetGroup { spec: scene.target_group(&stack("web"), "web").into() }
}

#[tokio::test]
async fn transient_failures_are_retried_and_show_in_upstreams_metrics() {
    let scene = Scene::new();
    let aws = scene.aws().await;
    let mut registry = Registry::default();
    aws.register_metrics(&mut registry);
    scene.sim.inject(Fault::fail("Throttling").times(1));
    scene.sim.inject(Fault::fail("InternalFailure").times(1));
    scene.sim.inject(Fault::lose_reply().times(1));
    let (made, attempts) = count_calls(aws.write(&create(&scene))).await;
    assert_eq!((scene.sim.snapshot().target_groups.len(), attempts), (1, 4));
    scene.sim.inject(Fault::fail("AccessDenied").times(1));
    assert_eq!(aws.targets(&made.unwrap().id).await.unwrap_err().class, ErrorClass::AccessDenied);

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    let labels =
        |operation: &str| format!(r#"{{service="Elastic Load Balancing v2",operation="{operation}""#);
    let (create, read) = (labels("CreateTargetGroup"), labels("DescribeTargetHealth"));
    for line in [
        format!(r#"aws_api_calls_total{create},status_code="200",error_code=""}} 1"#),
        format!(r#"aws_api_requests_total{create},status_code="400",error_code="Throttling"}} 1"#),
        format!(r#"aws_api_requests_total{create},status_code="0",error_code="internal"}} 1"#),
        format!("aws_api_call_retries_sum{create}}} 3"),
        format!(
            r#"aws_api_call_permission_errors_total{read},status_code="403",error_code="AccessDenied"}} 1"#
        ),
    ] {
        assert!(text.contains(&line), "{line} is not in {text}");
    }
}

#[tokio::test]
async fn with_aws_unreachable_a_read_is_transient_and_a_write_has_an_unknown_outcome() {
    let mut scene = Scene::new();
    scene.options.max_attempts = 2;
    let inventory = scene.inventory().await;
    scene.sim.configure(|settings| settings.unreachable = true);
    assert_eq!(inventory.observe(&stack("web")).await.unwrap_err().class, ErrorClass::Transient);
    assert_eq!(inventory.aws().write(&create(&scene)).await.unwrap_err().class, ErrorClass::OutcomeUnknown);
    scene.sim.configure(|settings| settings.unreachable = false);
    assert!(inventory.observe(&stack("web")).await.unwrap().is_empty());
}

#[tokio::test]
async fn what_takes_aws_minutes_is_not_waited_for_within_the_call() {
    let scene = Scene::new();
    scene.sim.inject(Fault::fail("TrustStoreNotReady"));
    let error = scene.aws().await.write(&create(&scene)).await.unwrap_err();
    assert_eq!((error.class, scene.sim.calls().len()), (ErrorClass::Transient, 1));
}

#[tokio::test]
async fn a_call_that_hangs_times_out_and_is_tried_again() {
    let mut scene = Scene::new();
    scene.options.timeout = Duration::from_secs(2);
    let held = scene.sim.inject(Fault::hold().times(1));
    scene.aws().await.write(&create(&scene)).await.unwrap();
    assert_eq!(held.hits(), 1);
    held.discard();
}

#[tokio::test]
async fn a_closed_fence_stops_writes_and_lets_reads_through() {
    let scene = Scene::new();
    let arn = scene.target_group_by_hand("theirs", &Tags::new());
    let aws = scene.fenced(Fence::read_only()).await;
    assert_eq!(aws.write(&create(&scene)).await.unwrap_err().class, ErrorClass::Fenced);
    aws.targets(&arn).await.unwrap();
    assert_eq!(scene.actions_since(0), ["DescribeTargetHealth"]);
}

#[tokio::test]
async fn a_write_that_waited_for_its_turn_is_fenced_as_it_leaves() {
    let mut scene = Scene::new();
    scene.options.throttles = vec![limit(Service::Elb, 1.0, 1)];
    let arn = scene.target_group_by_hand("theirs", &Tags::new());
    // The lease is lost just after the write has been let into the queue.
    let is_leader = AtomicBool::new(true);
    let aws = scene.fenced(Fence::new(move || is_leader.swap(false, Ordering::SeqCst))).await;
    aws.targets(&arn).await.unwrap();
    let error = aws.write(&create(&scene)).await.unwrap_err();
    assert_eq!((error.class, error.may_have_landed), (ErrorClass::Fenced, false));
    assert!(scene.sim.writes_since(0).is_empty());
}

#[tokio::test]
async fn expired_credentials_are_replaced_and_the_call_goes_through() {
    let mut scene = Scene::new();
    let loads = AtomicUsize::new(0);
    let keys = move || (format!("key{}", loads.fetch_add(1, Ordering::SeqCst)), Hidden::new("dummy"));
    scene.options.keys = Some(KeySource(Arc::new(keys)));
    let aws = scene.aws().await;
    let arn = aws.write(&create(&scene)).await.unwrap().id;
    aws.targets(&arn).await.unwrap();
    scene.sim.configure(|settings| _ = settings.expired_keys.insert("key0".into()));
    aws.targets(&arn).await.unwrap();
    let keys: Vec<_> = scene.sim.calls().into_iter().map(|call| call.access_key).collect();
    assert_eq!(keys, ["key0", "key0", "key0", "key1"]);
}

#[tokio::test]
async fn a_denial_names_the_action_the_resource_and_the_tags_and_is_not_repeated() {
    let scene = Scene::new();
    scene.sim.configure(|settings| settings.policy = aws_sim::Policy::Kops { cluster: "prod".into() });
    let error = scene.aws().await.write(&create(&scene)).await.unwrap_err();
    assert_eq!((error.class, scene.sim.calls().len()), (ErrorClass::AccessDenied, 1));
    let text = error.to_string();
    for part in
        ["elasticloadbalancing:CreateTargetGroup on k8s-shop-web-web", "ingress.k8s.aws/stack=shop/web"]
    {
        assert!(text.contains(part), "{text}");
    }
}

#[tokio::test]
async fn a_role_is_assumed_once_and_its_external_id_is_never_shown() {
    let scene = Scene::new();
    let arn = scene.target_group_by_hand("theirs", &Tags::new());
    let role = scene.sim.add_role("other", Some("right-id"), std::slice::from_ref(&arn));
    let aws = scene.aws().await;
    for _ in 0..2 {
        aws.assume_role(&role, Some("right-id")).targets(&arn).await.unwrap();
    }
    assert_eq!(scene.count_since(0, "AssumeRole"), 1);
    assert!(scene.sim.calls()[0].mentions("AWS-LBC-prod"));
    for (id, class) in [("wrong-id", ErrorClass::AccessDenied), ("wrong id", ErrorClass::Refused)] {
        let error = aws.assume_role(&role, Some(id)).targets(&arn).await.unwrap_err();
        assert_eq!((error.class, error.action, &error.resource), (class, "AssumeRole", &role));
        assert!(!format!("{error} {error:?}").contains(id), "{error}");
    }
}
