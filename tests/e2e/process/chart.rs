//! What is shipped beside the binary, checked without a cluster.

use std::collections::BTreeSet;
use std::fs;

use regex::Regex;

use super::*;

async fn render(args: &[&str]) -> Ran {
    let base =
        ["template", "albatross", "charts/albatross", "--namespace=kube-system", "--kube-version=1.34.0"];
    run_tool("helm", &[&base, args].concat()).await
}

fn container(release: &Release) -> &Value {
    &must(release.find("Deployment"))["spec"]["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn the_kustomize_base_is_the_chart() {
    for template in ["certificate", "deployment", "ingressclass", "rbac", "webhooks"] {
        let only = format!("--show-only=templates/{template}.yaml");
        let rendered = render(&["--set=clusterName=unset,creator=kustomize", &only]).await;
        let is_kept = |line: &&str| {
            !(line.is_empty() || line.starts_with("# Source") || line.contains("--cluster-name"))
        };
        let body: String = rendered.stdout.lines().filter(is_kept).map(|line| format!("{line}\n")).collect();
        let expected =
            format!("# Generated from the chart: UPDATE_DOCS=1 scripts/test --test e2e kustomize\n{body}");
        let path = project_file(&format!("config/controller/{template}.yaml"));
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &expected).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), expected, "{}", rendered.stderr);
    }
    let built = run_tool("kustomize", &["build", "config"]).await;
    let names = |yaml: String| must(yaml.objects()).iter().map(name_of).collect::<BTreeSet<_>>();
    assert_eq!(names(built.stdout), names(render(&["--set=clusterName=c", "--include-crds"]).await.stdout));
}

#[tokio::test]
async fn rendering_twice_gives_the_same_hardened_release() {
    let args = ["--set=clusterName=c,serviceMonitor.enabled=true"];
    let (first, second) = tokio::join!(render(&args), render(&args));
    assert_eq!(first.stdout, second.stdout);
    assert!(first.stdout.contains("\n  replicas: 2\n"));
    let release = must(Release::of(first.stdout));
    let security = &container(&release)["securityContext"];
    assert!(security["runAsNonRoot"] == true && security["readOnlyRootFilesystem"] == true);
    assert_eq!(must(release.find("PodDisruptionBudget"))["spec"]["maxUnavailable"], 1);
    assert_eq!(must(release.find("ServiceMonitor"))["spec"]["endpoints"][0]["port"], "metrics-server");
    let is_sensitive = |rule: &&Value| {
        ["secrets", "webhookconf"].iter().any(|kind| rule["resources"].to_string().contains(kind))
    };
    let sensitive: Vec<_> =
        release.objects.iter().flat_map(|role| items(&role["rules"])).filter(is_sensitive).collect();
    assert_eq!(sensitive.len(), 2);
    assert!(sensitive.iter().all(|rule| rule["resourceNames"] == json!(["albatross-webhook"])));
}

#[test]
fn the_image_can_be_pinned_and_resources_are_requested_unless_some_are_given() {
    let field = |values: Value, field: &str| container(&must(Release::chart(&values)))[field].clone();
    let digest = format!("sha256:{}", "0f".repeat(32));
    let image =
        |tag: Value| field(json!({"image": {"repository": "r/a", "tag": tag, "digest": digest}}), "image");
    assert_eq!(
        [image(Value::Null), image(json!("v1"))],
        [format!("r/a@{digest}"), format!("r/a:v1@{digest}")]
    );
    assert!(Release::chart(&json!({"image": {"digest": "0f0f"}})).is_err());

    assert_eq!(
        field(json!({"resources": {}}), "resources"),
        json!({"requests": {"cpu": "100m", "memory": "128Mi"}})
    );
    for own in [json!({"limits": {"memory": "100Mi"}}), json!({"requests": {}})] {
        assert_eq!(field(json!({"resources": own}), "resources"), own);
    }
}

/// Helm reads no file outside the chart, so the chart has copies.
#[test]
fn the_chart_installs_the_alerts_and_the_dashboard_of_config_on_request() {
    let [alerts, dashboard] = ["alerts.yaml", "dashboard.json"].map(|name| {
        let original = fs::read_to_string(project_file(&format!("config/monitoring/{name}"))).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(project_file(&format!("charts/albatross/monitoring/{name}")), &original).unwrap();
        }
        original
    });
    let plain = must(Release::chart(&json!({})));
    assert!(plain.find("PrometheusRule").is_err() && plain.find("ConfigMap").is_err());
    let on = json!({"enabled": true, "namespace": "monitoring", "additionalLabels": {"release": "stack"}});
    let release = must(Release::chart(&json!({"prometheusRule": on, "grafanaDashboard": on})));
    let (rule, map) = (must(release.find("PrometheusRule")), must(release.find("ConfigMap")));
    let is_current = rule["spec"] == serde_saphyr::from_str::<Value>(&alerts).unwrap()
        && map["data"]["albatross.json"] == dashboard;
    assert!(is_current, "the chart's copies are stale: run this test with UPDATE_DOCS=1");
    assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
    for metadata in [&rule["metadata"], &map["metadata"]] {
        assert!(metadata["namespace"] == "monitoring" && metadata["labels"]["release"] == "stack");
    }
}

#[tokio::test]
async fn values_written_for_upstream_become_flags_that_the_binary_takes() {
    let release = must(Release::chart(&json!({
        "image": {"repository": "public.ecr.aws/eks/aws-load-balancer-controller", "tag": "v3.5.0"},
        "region": "eu-west-1", "vpcId": null, "enableWaf": false, "enableShield": null, "awsMaxRetries": 5,
        "defaultTags": {"cost centre": 12345678, "teams": "a,b"}, "externalManagedTags": ["x", "y"],
        "awsApiThrottle": "EC2:Describe=1:2", "syncPeriod": "1h", "keepTLSSecret": true, "enableCertManager": true,
        "controllerConfig": {"featureGates": {"NLBSecurityGroup": false, "ALBGatewayAPI": false}},
        "objectSelector": {"matchExpressions": null, "matchLabels": null}, "env": {"PORT": 8080},
    })));
    let container = container(&release);
    assert!(text(&container["image"]).starts_with("albatross:"));
    assert_eq!(container["env"], json!([{"name": "PORT", "value": "8080"}]));
    assert_eq!(must(release.find("Certificate"))["spec"]["secretName"], "albatross-webhook");
    let args: Vec<&str> = items(&container["args"]).iter().map(text).collect();
    assert_eq!(
        args,
        [
            "--aws-api-throttle=EC2:Describe=1:2",
            "--aws-max-retries=5",
            "--aws-region=eu-west-1",
            "--cluster-name=sandbox",
            r#"--default-tags=cost centre=12345678,"teams=a,b""#,
            "--default-target-type=instance",
            "--enable-waf=false",
            "--external-managed-tags=x,y",
            "--feature-gates=ALBGatewayAPI=false,NLBSecurityGroup=false",
            "--ingress-class=alb",
            "--sync-period=1h",
        ]
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_albatross"));
    command.args(["render", "-f", "-"]).args(args);
    let ran = Ran::of(command).await;
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
}

#[tokio::test]
async fn gateway_values_are_honoured_and_a_class_is_made_only_on_request() {
    assert!(must(Release::chart(&json!({}))).find("GatewayClass").is_err());
    let release = must(Release::chart(&json!({
        "gatewayClass": {"create": true, "loadBalancerConfiguration": "public"},
        "controllerConfig": {"featureGates": {"NLBGatewayAPI": true}}, "nlbGatewayMaxConcurrentReconciles": 7,
    })));
    let class = must(release.find("GatewayClass"));
    let parameters = json!({"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "namespace": "kube-system", "name": "public"});
    assert_eq!(class["metadata"]["name"], "albatross");
    assert_eq!(class["spec"], json!({"controllerName": "albatross/gateway", "parametersRef": parameters}));
    assert!(
        items(&container(&release)["args"]).contains(&"--nlb-gateway-max-concurrent-reconciles=7".into())
    );
}

#[tokio::test]
async fn every_flag_that_the_chart_can_pass_exists() {
    let template = fs::read_to_string(project_file("charts/albatross/templates/_args.tpl")).unwrap();
    let manual = fs::read_to_string(project_file("docs/flags.md")).unwrap();
    let entry = Regex::new(r#"(?m)^  "([a-z0-9-]+)" "#).unwrap();
    let flags: Vec<_> =
        entry.captures_iter(&template).map(|found| format!("| `--{}` |", &found[1])).collect();
    assert!(flags.len() > 50);
    assert_eq!(flags.iter().find(|flag| !manual.contains(*flag)), None);
}

#[tokio::test]
async fn a_value_that_cannot_be_honoured_is_refused_by_name() {
    for (value, name) in [
        ("clusterName=", "clusterName"),
        ("certDiscovery.mode=some", "mode"),
        ("webhookTLS.cert=pem", "webhookTLS"),
        ("enableWAF=false", "enableWAF"),
        ("defaultTargetType=pod", "defaultTargetType"),
    ] {
        let ran = render(&["--set=clusterName=c", "--set", value]).await;
        assert!(ran.code == Some(1) && ran.stderr.contains(name), "{value}: {}", ran.stderr);
    }
}

#[tokio::test]
async fn the_value_that_has_no_use_is_still_taken() {
    let allowed = render(&["--set=clusterName=c,allowUnsupported=true"]).await;
    assert!(allowed.stdout.contains("--allow-unsupported=true"), "{}", allowed.stderr);
}

#[test]
fn the_iam_policy_grants_every_call_in_the_source() {
    let policies = ["policy", "import-certificates", "issue-certificates", "accelerators"].map(|name| {
        let policy = fs::read_to_string(project_file(&format!("config/iam/{name}.json"))).unwrap();
        serde_json::from_str::<Value>(&policy).unwrap()["Statement"].to_string().to_lowercase()
    });
    assert!(policies.iter().all(|one| one.len() < 6000), "a managed policy holds 6,144 characters");
    let statements = policies.concat();
    let call = Regex::new(
        r"\.(elb|ec2|acm|route53|wafv2|waf_regional|shield|globalaccelerator)\(\)\s*\.([a-z_0-9]+)\(\)",
    )
    .unwrap();
    let mut actions = BTreeSet::new();
    for file in walkdir::WalkDir::new(project_file("crates/aws/src")).into_iter().flatten() {
        for found in call.captures_iter(&fs::read_to_string(file.path()).unwrap_or_default()) {
            let service = found[1].replace("elb", "elasticloadbalancing").replace('_', "-");
            actions.insert(format!("\"{service}:{}\"", found[2].replace('_', "")));
        }
    }
    assert!(actions.len() > 50, "{actions:?}");
    actions.retain(|action| {
        !statements.contains(action) && !action.starts_with("\"elasticloadbalancing:describe")
    });
    assert_eq!(actions, BTreeSet::new());
}
