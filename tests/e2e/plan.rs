//! `albatross plan`, against what the controller then does.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::*;
use crate::render::stream;

/// Runs `plan` with the manifests in a file, and checks that it writes nothing to AWS.
async fn plan(world: &World, manifests: &[&dyn Manifest], args: &[&str]) -> Ran {
    let (file, mark) = (world.scratch.path("manifests.json"), world.aws.mark());
    std::fs::write(&file, stream(manifests)).unwrap();
    let files = if manifests.is_empty() { vec![] } else { vec!["-f", file.to_str().unwrap()] };
    let ran = world.cli(&[&["plan"], &files[..], args].concat()).await;
    world.wrote_nothing_since(mark);
    ran
}

impl Ran {
    /// Whether this was a `plan` that found nothing to do. If not, what it printed.
    pub fn has_no_changes(self) -> Result<(), String> {
        let is_empty = self.code == Some(0) && self.stdout.starts_with("No changes;");
        if is_empty { Ok(()) } else { Err(self.stdout + &self.stderr) }
    }
}

fn steps(ran: &Ran) -> Vec<Value> {
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    items(&report["stacks"]).iter().flat_map(|stack| items(&stack["changes"])).cloned().collect()
}

fn tally<'a>(actions: impl Iterator<Item = &'a str>) -> BTreeMap<String, usize> {
    actions.fold(BTreeMap::new(), |mut counts, action| {
        *counts.entry(action.to_owned()).or_default() += 1;
        counts
    })
}

/// Waits until the AWS writes since `mark` are those that `ran` foretold, and until a new plan is empty.
/// How targets and the nodes' rules are batched into calls depends on timing, so those are not counted.
async fn comes_true(world: &World, ran: &Ran, mark: usize) {
    assert_eq!(ran.code, Some(1), "{ran:?}");
    let mut steps = steps(ran);
    steps.retain(|step| !text(&step["resource"]).contains(&world.network.node_security_group));
    let is_counted = |action: &&str| {
        !["Wait", "TargetGroupBinding", "egisterTargets"].iter().any(|end| action.ends_with(end))
    };
    let foretold = tally(steps.iter().map(|step| text(&step["action"])).filter(is_counted));
    let made = || {
        let mut calls = world.aws.writes_since(mark);
        calls.retain(|call| {
            call.error.is_none() && call.params["GroupId"] != world.network.node_security_group
        });
        tally(calls.iter().map(|call| call.action.as_str()).filter(is_counted))
    };
    let all_made = async || if made() == foretold { Ok(()) } else { Err(format!("{:?}", made())) };
    world.until(&format!("the writes {foretold:?}"), all_made).await;
    world.settle().await;
    world.until("a plan with no changes", async || plan(world, &[], &[]).await.has_no_changes()).await;
    assert_eq!(made(), foretold);
}

#[tokio::test]
async fn it_foretells_exactly_the_writes_of_a_creation_an_edit_and_a_deletion() {
    let world = World::setup().without_webhooks().start().await;
    world.apps(&["web", "api"]).await;
    world.pods("web", 1).await;
    world.pods("api", 1).await;
    let member = |name: &str| Ingress::new(name).group("site");
    let shop = member("shop").annotation("tags", "team=a").path("/", "web");
    let db = App::new("db").nlb("instance");
    let mark = world.aws.mark();
    let creation = plan(&world, &[&shop, &db], &["-o", "json"]).await;
    assert_eq!(world.list("ingresses").await, [] as [Value; 0]);
    world.apply(&shop).await;
    world.apply(&db).await;
    comes_true(&world, &creation, mark).await;

    // A newcomer in front renumbers the other member's rule. The Service keeps its node port and its class.
    let api = member("api").annotation("group.order", "-1").path("/api", "api");
    let shop = shop.annotation("tags", "team=b").annotation("healthcheck-path", "/ready");
    let db = db.service_spec("loadBalancerSourceRanges", json!(["192.0.2.0/24"]));
    let mut classless = db.clone();
    classless.service["spec"].as_object_mut().unwrap().remove("loadBalancerClass");
    let (before, mark) = (world.object("ingress/shop").await, world.aws.mark());
    let outline = plan(&world, &[&api, &shop, &classless], &[]).await.stdout;
    let outline = outline.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "Ingress group site",
        "(Ingress default/shop) ~ healthCheckConfig.path / -> /ready",
        "~ tags.team a -> b",
        "~ rule for path /* on 80: priority 1 -> ",
        "+ conditions path /api | /api/*",
        "[destructive] - ingress tcp 80 from 0.0.0.0/0",
        "1 destructive; 2 stacks checked.",
    ] {
        assert!(outline.contains(words), "{words:?} is not in {outline}");
    }
    let edit = plan(&world, &[&api, &shop, &classless], &["-o", "json"]).await;
    assert_eq!(world.object("ingress/shop").await, before);
    // Applied one by one, the edits would be planned one by one.
    world.stop().await;
    for manifest in [&api as &dyn Manifest, &shop, &db] {
        world.apply(manifest).await;
    }
    assert_eq!(steps(&plan(&world, &[], &["-o", "json"]).await), steps(&edit));
    world.restart().await;
    comes_true(&world, &edit, mark).await;

    world.stop().await;
    for object in ["ingress/shop", "ingress/api", "service/db"] {
        world.delete(object).await;
    }
    let mark = world.aws.mark();
    let deletion = plan(&world, &[], &["-o", "json"]).await;
    assert!(steps(&deletion).iter().all(|step| step["destructive"] == true || step["effect"] == "wait"));
    world.restart().await;
    comes_true(&world, &deletion, mark).await;
    world.nothing_is_left().await;
}

#[tokio::test]
async fn it_reads_the_deployments_flags_and_reports_holds_refusals_and_missing_features() {
    let world = World::setup().values(json!({"defaultTags": {"owner": "platform"}})).start().await;
    world.apps(&["web"]).await;
    let shop = Ingress::new("shop").path("/", "web");
    world.apply(&shop).await;
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    world.settle().await;
    let bare = async |args: &[&str]| {
        let mut command = world.command();
        command.arg("plan").arg("--kubeconfig").arg(world.control_plane.admin_kubeconfig()).args(args);
        Ran::of(command).await
    };

    let inherited = bare(&[]).await;
    assert_eq!(
        (inherited.code, inherited.stdout.as_str()),
        (Some(0), "No changes; 1 stack checked.\n"),
        "{inherited:?}"
    );
    assert!(inherited.stderr.contains("the flags of Deployment kube-system/albatross"), "{inherited:?}");
    let overridden = bare(&["--deployment=kube-system/albatross", "--default-tags=owner=me"]).await;
    assert!(overridden.code == Some(1) && overridden.stdout.contains("platform  ->  me"), "{overridden:?}");
    assert_eq!(bare(&["--deployment=kube-system/none"]).await.code, Some(2));

    let tags = "--default-tags=owner=platform";
    let held = plan(&world, &[&shop.clone().annotation("scheme", "internal")], &[tags]).await;
    assert!(
        held.code == Some(1) && held.stdout.contains("held:") && !held.stdout.contains("destructive"),
        "{held:?}"
    );
    let refused = plan(&world, &[&shop.annotation("scheme", "public")], &[tags]).await;
    assert!(refused.code == Some(2) && refused.stderr.contains("manifests.json:"), "{refused:?}");
    assert!(refused.stdout.starts_with("No changes, 1 refused"), "{refused:?}");
}

#[tokio::test]
async fn it_foretells_targets_and_the_rules_in_their_security_groups() {
    let world = World::setup().without_webhooks().start().await;
    world.apply(App::new("web").replicas(2)).await;
    world.apply(Ingress::new("shop").path("/", "web")).await;
    world.spreads_over(&world.hostname("ingress/shop").await, "/", "web", 2).await;
    world.settle().await;
    world.stop().await;
    let state = || {
        let aws = world.aws.snapshot();
        let targets = aws.target_groups.iter().flat_map(|group| group.registered());
        let rules = aws.security_group(&world.network.node_security_group).unwrap().ingress.iter();
        let rules = rules.filter(|rule| rule.description.iter().any(|text| text.contains("k8s.aws")));
        let targets: BTreeSet<_> = targets.map(|target| format!("{}:{}", target.id, target.port)).collect();
        (targets, rules.map(|rule| format!("{rule:?}")).collect::<Vec<_>>())
    };
    let (old_targets, _) = state();

    world.scale("web", 1).await;
    world.pods("web", 1).await;
    world.annotate("ingress/shop", "alb.ingress.kubernetes.io/healthcheck-port", Some("9000")).await;
    let mut db = App::new("db").nlb("instance");
    db.service["spec"]["ports"][0]["nodePort"] = 31000.into();
    world.apply(db).await;
    world.pods("db", 1).await;
    let values = |steps: &[Value], action: &str, side: &str| -> BTreeSet<String> {
        let steps = steps
            .iter()
            .filter(|step| step["action"] == action && !text(&step["resource"]).contains("Managed"));
        steps.flat_map(|step| items(&step["fields"])).map(|field| text(&field[side]).to_owned()).collect()
    };
    let has_seen_the_pod_go = async || {
        let steps = steps(&plan(&world, &[], &["-o", "json"]).await);
        (values(&steps, "DeregisterTargets", "before").len() == 1).then_some(steps)
    };
    let steps = world.until("the plan to drop a target", has_seen_the_pod_go).await;
    let kept = &old_targets - &values(&steps, "DeregisterTargets", "before");
    let foretold = &kept | &values(&steps, "RegisterTargets", "after");
    assert_eq!(foretold.len(), 4);
    for (action, side, ports) in
        [("Authorize", "after", "TCP 8080-31000 "), ("Revoke", "before", "TCP 8080-8080 ")]
    {
        let rules = Vec::from_iter(values(&steps, &format!("{action}SecurityGroupIngress"), side));
        assert!(matches!(rules.as_slice(), [rule] if rule.starts_with(ports)), "{rules:?}");
    }

    world.restart().await;
    world
        .until("the plan to come true", async || {
            let (targets, rules) = state();
            targets == foretold
                && matches!(rules.as_slice(), [rule] if rule.contains("8080") && rule.contains("31000"))
        })
        .await;
}

#[tokio::test]
async fn it_hides_oidc_credentials() {
    let world = World::setup().replicas(0).without_webhooks().start().await;
    let data = json!({"clientID": "the-client", "clientSecret": "the-secret"});
    world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "oidc", "namespace": "default"}, "stringData": data})).await;
    let url = "https://login.example.com";
    let oidc = json!({"issuer": url, "authorizationEndpoint": url, "tokenEndpoint": url, "userInfoEndpoint": url, "secretName": "oidc"});
    let certificate = world.aws.add_certificate(aws_sim::CertificateSpec::new(&["shop.example.com"]));
    let shop =
        Ingress::new("shop").annotation("certificate-arn", &certificate).annotation("auth-type", "oidc");
    let shop = shop.annotation("auth-idp-oidc", &oidc.to_string()).path("/", "web");
    for format in ["text", "json"] {
        let ran = plan(&world, &[&shop, &App::new("web")], &["-o", format]).await;
        assert!(ran.stdout.contains("oidc.clientSecret") && ran.stdout.contains(url), "{ran:?}");
        assert!(!format!("{ran:?}").contains("the-"), "{ran:?}");
    }
}

#[tokio::test]
async fn commands_find_the_cluster_as_kubectl_does_and_the_controller_does_not() {
    let world = World::setup().replicas(0).start().await;
    let run = async |args: &[&str]| {
        let mut command = world.command();
        command.env("KUBECONFIG", world.control_plane.admin_kubeconfig()).args(args);
        command.args(["--cluster-name", CLUSTER_NAME, "--aws-vpc-id", &world.network.vpc_id]);
        Ran::of(command).await
    };
    for name in ["plan", "gc"] {
        let ran = run(&[name]).await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
    }
    let listeners = ["--metrics-bind-addr=0", "--health-probe-bind-addr=0", "--webhook-bind-port=-1"];
    let controller = run(&[&listeners[..], &["--leader-election-namespace=default"]].concat()).await;
    assert!(controller.stderr.contains("--kubeconfig is needed"), "{controller:?}");
}

#[tokio::test]
async fn turning_off_the_protection_of_a_deleted_owner_is_planned_as_a_deletion() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let shop = |is_protected: bool| {
        let attribute = format!("deletion_protection.enabled={is_protected}");
        Ingress::new("shop").path("/", "web").annotation("load-balancer-attributes", &attribute)
    };
    world.apply(shop(true)).await;
    // The binding controller must be done too, or its writes would be taken for `plan`'s.
    world.serves(&world.hostname("ingress/shop").await, "/", "web").await;
    world.delete("ingress/shop").await;
    world.warning("ingress/shop", "DeletionProtected").await;

    let ran = plan(&world, &[&shop(false)], &["--output=json"]).await;
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let planned: Vec<_> =
        items(&report["stacks"][0]["changes"]).iter().map(|step| text(&step["action"])).collect();
    assert!(planned.starts_with(&["ModifyLoadBalancerAttributes", "DeleteLoadBalancer"]), "{ran:?}");
    world.apply(shop(false)).await;
    world.nothing_is_left().await;
}
