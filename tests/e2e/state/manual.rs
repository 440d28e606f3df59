//! Runs the steps of docs/troubleshooting.md, each on a cluster that has the symptom.

use aws_sim::Service::Ec2;

use super::deletions::{group_of, name_in_a_rule};
use super::*;

/// Runs the commands at the top and under a heading. Checks that they show `sign`, and that the section's table has it.
async fn shows(world: &World, heading: &str, sign: &str) {
    let page = std::fs::read_to_string(project_file("docs/troubleshooting.md")).unwrap();
    let top = page.split("\n## ").next().unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    assert!(section.lines().any(|row| row.starts_with('|') && row.contains(sign)), "{heading} lacks {sign}");
    let look = async || {
        let mut output = String::new();
        for line in top.lines().chain(section.lines()).filter(|line| !line.is_empty()) {
            let (ran, failure) = match line.split(' ').collect::<Vec<_>>().as_slice() {
                ["albatross", args @ ..] => (world.cli(args).await, 2),
                ["kubectl", args @ ..] => (world.kubectl(args).await, 1),
                _ => continue,
            };
            output += &ran.stderr;
            assert!(ran.code != Some(failure) || ran.stderr.contains(sign), "{ran:?}");
            // Events linger, so only the section's own commands may show a state.
            output += if section.contains(line) || sign.contains("CRD") { &ran.stdout } else { "" };
        }
        if output.contains(sign) { Ok(()) } else { Err(output) }
    };
    world.until(&format!("the steps for {heading} to show {sign}"), look).await;
}

fn shop(path: &str) -> Ingress {
    Ingress::new("shop")
        .rule("shop.example.com", "Prefix", path, "web")
        .annotation(NO_DRAINING.0, NO_DRAINING.1)
}

#[tokio::test]
async fn each_symptoms_steps_show_its_cause_and_the_fix_ends_it() {
    let world = World::setup().without_webhooks().replicas(0).start().await;
    world.apply(shop("/").annotation("scheme", "public")).await;
    shows(&world, "No address", "NotObserved").await;
    world.restart().await;
    shows(&world, "No address", "Refused").await;
    world.apply(shop("/")).await;
    let (alb, url) = (world.hostname("ingress/shop").await, "http://shop.example.com/api");

    world.answers(&alb, url, 503).await;
    shows(&world, "503", "BackendNotFound").await;
    world.apply(App::new("web").service_spec("selector", json!({"app": "wbe"}))).await;
    shows(&world, "503", "NoEndpoints").await;
    // First, or the corrected selector would race with the Pod's end.
    world.scale("web", 0).await;
    world.until("the Pod to go", async || world.list("pods").await.is_empty()).await;
    world.apply(App::new("web").replicas(0)).await;
    shows(&world, "503", "Applied").await;
    world.answers(&alb, url, 503).await;
    world.apply(App::new("web")).await;
    world.serves(&alb, url, "web").await;

    world.apply(shop("/shop")).await;
    world.answers(&alb, url, 404).await;
    shows(&world, "404", "default action").await;
    world.apply(shop("/api").annotation("scheme", "public")).await;
    shows(&world, "404", "Refused").await;
    world.apply(shop("/api").annotation("albatross/paused", "true")).await;
    shows(&world, "404", "Paused").await;
    world.answers(&alb, url, 404).await;
    world.apply(shop("/api")).await;
    world.serves(&alb, url, "web").await;

    world.apply(shop("/").annotation("healthcheck-port", "9999")).await;
    shows(&world, "502 or 504", "unhealthy").await;
    world.apply(shop("/")).await;
    world
        .until("a healthy target", async || world.cli(&["explain", url]).await.stdout.contains(" healthy"))
        .await;

    let key = "alb.ingress.kubernetes.io/load-balancer-attributes";
    world.apply(shop("/").annotation(key, "deletion_protection.enabled=true")).await;
    assert_eq!(world.cli(&["status", "ingress/shop", "--wait"]).await.code, Some(0));
    world.delete("ingress/shop").await;
    shows(&world, "A deletion is stuck", "DeletionProtected").await;
    world.annotate("ingress/shop", key, Some("deletion_protection.enabled=false")).await;
    world.nothing_is_left().await;
}

const URL: &str = "http://shop.example.com/";

#[tokio::test]
async fn the_steps_show_a_wrong_class_zone_or_security_group_and_a_closed_path() {
    let world = World::setup().without_webhooks().start().await;
    let subnets = &world.network.public_subnets;
    world.apply(with_template(App::new("web"), |it| it["spec"]["nodeName"] = "node-2".into())).await;
    let controller = json!({"controller": "k8s.io/ingress-nginx"});
    world.apply(json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "nginx"}, "spec": controller})).await;
    world.apply(shop("/").class("nginx")).await;
    shows(&world, "No address", "does not ask for albatross").await;

    let shop = |path| shop(path).group("g");
    world.aws.configure(|aws| aws.provisioning = Duration::from_secs(5));
    world.apply(shop("/").annotation("subnets", &subnets[..2].join(","))).await;
    shows(&world, "No address", "Pending").await;
    shows(&world, "503", "ZoneNotEnabled").await;
    world.apply(shop("/").annotation("subnets", &subnets.join(","))).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, URL, "web").await;

    let guard = |protocol: &str| {
        let guard = Ingress::new("guard").group("g").annotation("group.order", "-1");
        let denial = json!({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "403"}});
        guard.action("/", "deny", &denial).annotation("backend-protocol", protocol)
    };
    world.apply(guard("h2").path("/other", "web")).await;
    shows(&world, "503", "This path is closed until its Ingress is corrected").await;
    world.apply(guard("HTTP")).await;
    world.answers(&alb, URL, 403).await;
    world.delete("ingress/guard").await;

    let own = world.aws.add_security_group(&world.network.vpc_id, "own", <_>::default()).unwrap();
    let open =
        json!([{"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}]);
    world
        .aws
        .call(Ec2, "AuthorizeSecurityGroupIngress", json!({"GroupId": own, "IpPermissions": open}))
        .unwrap();
    let guarded = shop("/").annotation("security-groups", &own);
    world.apply(&guarded).await;
    shows(&world, "502 or 504", "BLOCKED").await;
    world.apply(guarded.annotation("manage-backend-security-group-rules", "true")).await;
    world
        .until("the way to be open", async || !world.cli(&["explain", URL]).await.stdout.contains("BLOCKED"))
        .await;
    world.serves(&alb, URL, "web").await;
}

#[tokio::test]
async fn the_steps_show_a_missing_crd_and_a_deletion_that_is_paused_or_blocked() {
    let world = World::setup().without_webhooks().private().start().await;
    world.apps(&["web"]).await;
    world.delete("customresourcedefinition/targetgroupbindings.elbv2.k8s.aws").await;
    world.apply(shop("/")).await;
    shows(&world, "No address", "CRD is missing").await;
    assert_eq!(
        world.kubectl(&["apply", "-k", project_file("config/crd").to_str().unwrap()]).await.code,
        Some(0)
    );
    world.serves(&world.hostname("ingress/shop").await, URL, "web").await;

    let (_, rule) = name_in_a_rule(&world, &group_of(&world, "k8s-default-shop"));
    world.annotate("ingress/shop", "albatross/paused", Some("true")).await;
    world.delete("ingress/shop").await;
    shows(&world, "A deletion is stuck", "Paused").await;
    world.annotate("ingress/shop", "albatross/paused", None).await;
    shows(&world, "A deletion is stuck", "DeletionBlocked").await;
    world.aws.call(Ec2, "RevokeSecurityGroupIngress", rule).unwrap();
    world.nothing_is_left().await;
}
