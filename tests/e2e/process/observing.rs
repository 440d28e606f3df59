//! Metrics, logs, probes and exit codes.

use std::fs;

use regex::Regex;

use super::*;

const UPSTREAM_METRICS: &str = "aws_api_calls_total aws_api_requests_total aws_api_call_duration_seconds_bucket
    aws_api_request_duration_seconds_bucket aws_api_call_retries_bucket aws_target_group_info
    awslbc_controller_reconcile_stage_duration_bucket awslbc_controller_cache_object_total
    awslbc_controller_top_talkers controller_runtime_reconcile_total controller_runtime_reconcile_errors_total
    controller_runtime_reconcile_panics_total controller_runtime_reconcile_time_seconds_bucket
    controller_runtime_active_workers controller_runtime_max_concurrent_reconciles
    controller_runtime_webhook_requests_total controller_runtime_webhook_latency_seconds_bucket
    controller_runtime_webhook_requests_in_flight workqueue_adds_total workqueue_retries_total workqueue_depth
    workqueue_unfinished_work_seconds workqueue_longest_running_processor_seconds
    workqueue_queue_duration_seconds_bucket workqueue_work_duration_seconds_bucket leader_election_master_status
    rest_client_requests_total process_cpu_seconds_total process_resident_memory_bytes process_open_fds";

/// Series that appear only with a first failure or finding, or a shared load balancer.
const NOT_IN_A_HEALTHY_RUN: [&str; 11] = [
    "albatross_certificate_expiry_timestamp_seconds",
    "albatross_dead_backends",
    "albatross_namespace_quota_allowed",
    "albatross_namespace_quota_used",
    "albatross_quota_allowed",
    "albatross_quota_used",
    "albatross_object_state",
    "albatross_drift_repairs_total",
    "albatross_orphans",
    "aws_api_call_permission_errors_total",
    "awslbc_controller_reconcile_errors_total",
];

#[tokio::test]
async fn metrics_and_logs_have_upstreams_names_and_a_model_is_logged_only_when_it_changes() {
    let world = World::setup().arg("--sync-period=1h").start().await;
    world.apps(&["web"]).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    world.settle().await;
    let (leader, metrics) = (world.leader().await, world.metrics().await);

    let charts = ["dashboard.json", "alerts.yaml"]
        .map(|file| fs::read_to_string(project_file(&format!("config/monitoring/{file}"))).unwrap());
    let name =
        Regex::new(r"\b(albatross|aws|awslbc|controller_runtime|leader|process|workqueue)_[a-z_]+").unwrap();
    let charted = charts.iter().flat_map(|file| name.find_iter(file)).map(|found| found.as_str());
    let expected = UPSTREAM_METRICS
        .split_whitespace()
        .chain(charted)
        .filter(|name| !NOT_IN_A_HEALTHY_RUN.contains(name) && !name.starts_with("albatross_shadow_"));
    assert_eq!(expected.filter(|name| metrics.values(name, &[]).is_empty()).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(metrics.values("awslbc_controller_cache_object_total", &[("resource", "ingress")]), [1.0]);
    assert!(
        metrics.sum("awslbc_controller_top_talkers", &[("controller", "ingress"), ("name", "shop")]) >= 1.0
    );
    assert!(metrics.sum("process_resident_memory_bytes", &[]) > 1e6);

    let passes = async || {
        world.metrics().await.sum("controller_runtime_reconcile_total", &[("controller", "ingress")])
    };
    let (passes_before, models) = (passes().await, logged(&leader, "successfully built model"));
    world.annotate("ingress/shop", "alb.ingress.kubernetes.io/backend-protocol", Some("HTTP")).await;
    world.until("another pass", async || passes().await > passes_before).await;
    assert_eq!(logged(&leader, "successfully built model").len(), models.len());
    assert_eq!(models[0]["logger"], "controllers.ingress");
    assert_eq!(serde_json::from_str::<Value>(text(&models[0]["model"])).unwrap()["id"], "default/shop");

    let entries = leader.log_entries();
    assert_eq!(entries.len(), leader.process.log().lines().count(), "a line is not JSON");
    assert!(entries[0]["msg"] == "version" && entries[0]["GitVersion"].is_string());
    assert_eq!(logged(&leader, "--sync-period has no effect").len(), 1);
    assert!(text(&logged(&leader, "created loadBalancer")[0]["arn"]).starts_with("arn:"));
}

#[tokio::test]
async fn a_replica_that_cannot_watch_is_alive_and_unready_and_says_why() {
    let world = World::setup().replicas(0).nodes(0).start().await;
    let rules = world.object("clusterrole/albatross").await["rules"].take();
    let without_ingresses: Vec<_> =
        items(&rules).iter().filter(|rule| rule["resources"] != json!(["ingresses"])).collect();
    world.patch("clusterrole/albatross", json!({"rules": without_ingresses})).await;
    let replica = must(world.run(&world.launch()));
    let says_why = async || {
        readiness(&replica)
            .await
            .is_ok_and(|why| why.contains("cannot watch ingresses") && why.contains("forbidden"))
    };
    world.until("the reason", says_why).await;
    assert!(replica.probe("/healthz").await && !replica.probe("/readyz").await && !replica.is_leader().await);
    world.patch("clusterrole/albatross", json!({"rules": rules})).await;
    must(replica.ready().await);
    world.leader().await;
}

#[tokio::test]
async fn a_bad_flag_exits_2_and_a_failed_start_exits_1_and_both_name_the_flag() {
    let ports = "--metrics-bind-addr=0 --health-probe-bind-addr=0 --webhook-bind-port=-1";
    for (args, code, named) in [
        ("--no-such-flag", 2, "--no-such-flag"),
        ("--cluster-name=c --enable-waf=maybe", 2, "--enable-waf"),
        ("--cluster-name=c --backend-security-group=web", 2, "--backend-security-group"),
        ("", 2, "--cluster-name"),
        ("diff --cluster-name=c", 2, "no command \"diff\""),
        ("--cluster-name=c rendre", 2, "no command \"rendre\""),
        ("/controller --cluster-name=c --enable-waf false --enable-shield true", 1, "--flag=false"),
        ("--cluster-name=c --kubeconfig=/no/such/file", 2, "--leader-election-namespace"),
        (
            "--cluster-name=c --kubeconfig=/no/such/file --leader-election-namespace=n",
            1,
            "--kubeconfig /no/such/file",
        ),
        ("--cluster-name=c", 1, "--kubeconfig is needed"),
    ] {
        let mut command = must(loopback_command(env!("CARGO_BIN_EXE_albatross"), "http://127.0.0.1:1"));
        command.env_remove("KUBERNETES_SERVICE_HOST").args(args.split_whitespace()).args(ports.split(' '));
        let ran = Ran::of(command).await;
        assert!(
            ran.code == Some(code) && ran.stderr.contains(named) && ran.stdout.is_empty(),
            "{args}: {ran:?}"
        );
    }
}
