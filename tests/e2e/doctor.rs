//! `albatross doctor` passes a healthy cluster, and finds each fault that is planted in it.

use aws_sim::{Fault, InterfaceSpec, Service, SubnetSpec};

use crate::harness::*;

struct Report(Value);

impl Report {
    fn of(ran: Ran) -> Self {
        let report = Self(serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}")));
        assert_eq!(ran.code, Some(i32::from(!report.with_status("problem").is_empty())), "{ran:?}");
        report
    }

    fn with_status(&self, status: &str) -> Vec<&str> {
        items(&self.0["checks"])
            .iter()
            .filter(|it| it["status"] == status)
            .map(|it| text(&it["name"]))
            .collect()
    }

    fn check(&self, name: &str) -> &Value {
        items(&self.0["checks"]).iter().find(|it| it["name"] == name).unwrap()
    }

    #[track_caller]
    fn finds(&self, check: &str, problem: &str, fix: &str) {
        let check = self.check(check);
        let matches = |it: &Value| text(&it["problem"]).contains(problem) && text(&it["fix"]).contains(fix);
        assert!(items(&check["findings"]).iter().any(matches), "no {problem:?} with {fix:?} in {check:#}");
    }
}

async fn doctor(world: &World) -> Report {
    Report::of(world.cli(&["doctor", "-o", "json"]).await)
}

fn second_controller(args: &[&str]) -> Value {
    let labels = json!({"app.kubernetes.io/name": "aws-load-balancer-controller"});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": format!("rival-{}", args.len()), "labels": labels},
        "spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels}, "spec": {"containers": [{"name": "controller", "image": "aws-load-balancer-controller", "args": args}]},
        }},
    })
}

#[tokio::test]
async fn a_healthy_cluster_passes_and_each_planted_fault_is_found_with_a_fix_that_ends_it() {
    let world = World::new().await;
    let (vpc_id, network) = (world.network.vpc_id.clone(), &world.network);
    world.apps(&["web"]).await;
    world
        .apply(Ingress::new("shop").annotation("target-type", "instance").path("/a", "web").path("/", "web"))
        .await;
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    world.settle().await;

    let mark = world.aws.mark();
    let healthy = doctor(&world).await;
    assert_eq!(healthy.with_status("ok").len(), 12, "{:#}", healthy.0);
    assert!(
        healthy.check("webhooks")["notes"].to_string().contains("reaches the webhooks"),
        "{:#}",
        healthy.0
    );
    assert!(healthy.check("permissions")["untested"].to_string().contains("every write"));
    let mut with_no_flags = world.command();
    with_no_flags.args(["doctor", "--kubeconfig"]).arg(world.control_plane.admin_kubeconfig());
    let ran = Ran::of(with_no_flags).await;
    assert!(ran.stdout.contains(&vpc_id) && ran.stdout.ends_with("\nNo problem was found.\n"), "{ran:?}");
    world.wrote_nothing_since(mark);
    assert!(world.list("ingressclassparams").await.iter().all(|it| !name_of(it).contains("doctor")));

    world.apply(Ingress::new("pods").annotation("target-type", "ip").path("/", "web")).await;
    world.serves(&world.hostname("ingress/pods").await, "/", "web").await;
    world.stop().await;
    let ec2 = |action: &str, params: Value| world.aws.call(Service::Ec2, action, params).unwrap();
    ec2(
        "DeleteTags",
        json!({"ResourceId": network.private_subnets[1..], "Tag": [{"Key": "kubernetes.io/role/internal-elb"}]}),
    );
    let add_public = |zone: &str, cidr: &str, free_addresses| {
        let (zone, tags) =
            (format!("{}{zone}", aws_sim::REGION), aws_sim::tags([("kubernetes.io/role/elb", "1")]));
        let spec = SubnetSpec {
            vpc_id: vpc_id.clone(),
            zone,
            cidr: cidr.parse().unwrap(),
            free_addresses,
            tags,
            ..SubnetSpec::default()
        };
        world.aws.add_subnet(spec).unwrap()
    };
    let (full, unrouted) = (add_public("d", "10.0.8.0/24", Some(3)), add_public("e", "10.0.9.0/24", None));
    let two_groups =
        ["one", "two"].map(|name| world.aws.add_security_group(&vpc_id, name, [].into()).unwrap());
    let spec = InterfaceSpec {
        subnet_id: network.private_subnets[0].clone(),
        security_groups: two_groups.to_vec(),
        ..InterfaceSpec::default()
    };
    for (name, instance) in
        [("untagged", world.aws.add_instance(spec).unwrap().id), ("ghost", "i-0123456789abcdef0".into())]
    {
        let spec = json!({"providerID": format!("aws:///us-west-2a/{instance}"), "unschedulable": true});
        world
            .apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}))
            .await;
    }
    let ranges: Vec<_> = (0..50).map(|n| json!({"CidrIp": format!("10.9.{n}.0/24")})).collect();
    let permission = json!({"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22, "IpRanges": ranges});
    let needless_rules = json!({"GroupId": network.node_security_group, "IpPermissions": [permission]});
    ec2("AuthorizeSecurityGroupIngress", needless_rules.clone());
    world.aws.configure(|settings| {
        settings.policy = aws_sim::Policy::AllowAll;
        (settings.quotas.load_balancers, settings.quotas.rules_per_load_balancer) = (2, 2);
    });
    world.aws.inject(Fault::fail("AccessDenied").on("DescribeTargetHealth"));
    world.apply(second_controller(&["--cluster-name=sandbox"])).await;
    world.apply(second_controller(&["--cluster-name=sandbox", "--leader-election-id=own"])).await;
    let no_authority = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    let patched = world
        .kubectl(&[
            "patch",
            "mutatingwebhookconfiguration",
            "albatross-webhook",
            "--type=json",
            "-p",
            no_authority,
        ])
        .await;
    assert_eq!(patched.code, Some(0), "{patched:?}");

    let report = doctor(&world).await;
    report.finds("permissions", "elasticloadbalancing:DescribeTargetHealth", "IAM policy");
    report.finds("subnets", "found in 1 of the 2 zones", "kubernetes.io/role/internal-elb=1");
    report.finds("subnets", &format!("{full} in us-west-2d has 3 free addresses"), "larger subnet");
    report.finds("subnets", &format!("{unrouted} is tagged for internet-facing"), "add the route");
    report.finds("node security groups", "Node untagged", "tag exactly one");
    report.finds("node security groups", "instance of Node ghost", "region");
    report.finds("quotas", "2 of 2 ALBs", "Service Quotas");
    report.finds("quotas", "default/shop has 2 of 2 rules", "another group");
    report.finds("quotas", &network.node_security_group, "revoke rules");
    report.finds("webhooks", "cannot call the webhooks", "Pods are ready");
    report.finds("webhooks", "caBundle of mtargetgroupbinding", "issues it");
    report.finds("controllers", "default/rival-1 and default/rival-2 do not share a lease", "remove one");
    report.finds("controllers", "no controller holds Lease", "/readyz");
    report.finds("readiness gates", "in namespace default, Pod web-", "pod-readiness-gate-inject=enabled");

    let tag = |resources: &[String], key: &str| {
        ec2("CreateTags", json!({"ResourceId": resources, "Tag": [{"Key": key, "Value": "1"}]}))
    };
    world.aws.clear_faults();
    tag(&network.private_subnets[1..], "kubernetes.io/role/internal-elb");
    world.aws.set_free_addresses(&full, 100).unwrap();
    world.aws.add_route_table(&vpc_id, &[full, unrouted], true).unwrap();
    tag(&two_groups[..1], &format!("kubernetes.io/cluster/{CLUSTER_NAME}"));
    world.aws.configure(|aws| (aws.quotas.load_balancers, aws.quotas.rules_per_load_balancer) = (50, 100));
    ec2("RevokeSecurityGroupIngress", needless_rules);
    for object in ["node/ghost", "deployment/rival-1", "deployment/rival-2"] {
        world.delete(object).await;
    }
    world.restart().await;
    world.inject_readiness_gates("default").await;
    assert_eq!(world.kubectl(&["rollout", "restart", "deployment/web"]).await.code, Some(0));
    let is_mended = async || {
        let report = Report::of(world.cli(&["doctor", "-o", "json"]).await);
        if report.with_status("ok").len() == 12 { Ok(()) } else { Err(format!("{:#}", report.0)) }
    };
    world.until("no problem to be left", is_mended).await;
}

#[tokio::test]
async fn missing_crds_webhooks_credentials_region_vpc_and_cluster_are_each_named() {
    let world = World::setup().private().empty().nodes(0).start().await;
    let field = "/spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/multiClusterTargetGroup";
    let outdate = json!([{"op": "remove", "path": field}]).to_string();
    for args in [
        &["delete", "crd", "ingressclassparams.elbv2.k8s.aws"][..],
        &["patch", "crd", "targetgroupbindings.elbv2.k8s.aws", "--type=json", "-p", &outdate],
    ] {
        let ran = world.kubectl(args).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
    }
    let report = doctor(&world).await;
    report.finds("CRDs", "ingressclassparams.elbv2.k8s.aws is missing", "kubectl apply");
    report.finds("CRDs", "drops these fields: multiClusterTargetGroup", "kubectl apply");
    report.finds("webhooks", "no webhook is registered", "chart");
    assert!(report.check("permissions")["untested"].to_string().contains("DescribeRules"));

    let without = async |variable: &str, vpc_id: &str| {
        let mut command = world.command();
        command.env_remove(variable).args([
            "doctor",
            "-o",
            "json",
            "--cluster-name",
            CLUSTER_NAME,
            "--aws-vpc-id",
            vpc_id,
        ]);
        Report::of(Ran::of(command).await)
    };
    let report = without("AWS_ACCESS_KEY_ID", &world.network.vpc_id).await;
    report.finds("AWS account", "no AWS credentials", "credentials");
    report.finds("cluster", "cannot be reached", "--kubeconfig");
    assert_eq!(report.with_status("untested").len(), 10);
    without("AWS_REGION", &world.network.vpc_id).await.finds(
        "AWS account",
        "region is unknown",
        "--aws-region",
    );
    without("KUBECONFIG", "vpc-0123456789abcdef0").await.finds(
        "AWS account",
        "has no vpc-0123456789abcdef0",
        "--aws-vpc-id",
    );

    let crds = project_file("config/crd");
    let ran = world.kubectl(&["apply", "-k", crds.to_str().unwrap()]).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    world.set_launch(must(world.install(&must(Release::chart(&json!({}))), albatross()).await));
    world.restart().await;
    world
        .until("no problem to be left", async || doctor(&world).await.with_status("problem").is_empty())
        .await;
}
