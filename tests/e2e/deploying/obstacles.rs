//! What can stand in a change's way: quotas, taken names, hand deletions, a load balancer that cannot change.

use std::time::Duration;

use aws_sim::{CertificateSpec, Probe, Service};

use super::watch::Watch;
use super::*;

fn probes(alb: &str, paths: &[&str]) -> Vec<Probe> {
    paths.iter().map(|path| Probe::get(alb, 80, "example.com", path)).collect()
}

#[tokio::test]
async fn someone_elses_resources_of_the_same_name_are_noticed_and_left_alone() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let shop = || ingress("shop").annotation("load-balancer-name", "shop").path("/", "web");
    world.apply(shop()).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/", "web").await;
    let creates: Vec<_> = ["CreateTargetGroup", "CreateLoadBalancer"]
        .map(|action| world.aws.calls().into_iter().rfind(|call| call.action == action).unwrap())
        .into();
    world.delete("ingress/shop").await;
    world.nothing_is_left().await;

    // The same settings, so that AWS answers a create with the stranger's resource.
    let custom =
        must(world.aws.add_security_group(&world.network.vpc_id, "custom", Tags::new()).map_err(Into::into));
    for mut create in creates {
        create.params["Tags"] = json!([{"Key": "owner", "Value": "terraform"}]);
        if create.action == "CreateLoadBalancer" {
            create.params["SecurityGroups"] = json!([custom]);
        }
        world.aws.call(Service::Elb, &create.action, create.params).unwrap();
    }
    let theirs = |world: &World| {
        let aws = world.aws.snapshot();
        json!([aws.load_balancers, aws.target_groups])
    };
    let before = theirs(&world);

    world.apply(shop().annotation("security-groups", &custom)).await;
    world.warning("ingress/shop", "so it is left alone").await;
    world.settle().await;
    assert_eq!(theirs(&world), before);
    world.delete("ingress/shop").await;
    world.gone("ingress/shop").await;
    assert_eq!(theirs(&world), before);
}

#[tokio::test]
async fn at_the_rule_quota_a_safe_order_is_found_or_the_owner_is_told_first() {
    let world = World::setup().aws(|aws| aws.quotas.rules_per_load_balancer = 2).start().await;
    world.apps(&["one", "two"]).await;
    let shop = |rules: [(&str, &str); 2]| {
        rules
            .iter()
            .fold(ingress("shop"), |shop, (path, app)| shop.rule("", "ImplementationSpecific", path, app))
    };
    world.apply(shop([("/a*", "one"), ("/b*", "two")])).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/b", "two").await;
    at_rest(&world).await;

    let watch = Watch::start(&world, probes(&alb, &["/a", "/b", "/c", "/d"]));
    world.apply(shop([("/b*", "two"), ("/*", "one")])).await;
    world.serves(&alb, "/c", "one").await;
    at_rest(&world).await;
    watch.finish(&world);
    assert!(world.events("ingress/shop").await.iter().all(|event| !event.warning));

    world.apply(shop([("/*x", "one"), ("/*y*", "two")])).await;
    world.warning("ingress/shop", "quota of rules, so old rules go before the new ones stand").await;
    world.serves(&alb, "/y", "two").await;
    world.serves(&alb, "/yx", "one").await;
    world.answers(&alb, "/b", 404).await;
}

#[tokio::test]
async fn certificates_and_listeners_are_added_before_the_old_ones_go() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let [old, new] = [(); 2].map(|()| world.aws.add_certificate(CertificateSpec::new(&["shop.example.com"])));
    let shop = |certificate: &str, port: u16| {
        (ingress("shop").path("/", "web").annotation("certificate-arn", certificate))
            .annotation("listen-ports", &json!([{"HTTPS": port}]).to_string())
    };
    world.apply(shop(&old, 443)).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "https://shop.example.com/", "web").await;
    at_rest(&world).await;
    let writes = async |manifest: Ingress| {
        let mark = world.aws.mark();
        world.apply(manifest).await;
        world.until("a write", async || !world.aws.writes_since(mark).is_empty()).await;
        at_rest(&world).await;
        Vec::from_iter(world.aws.writes_since(mark).into_iter().map(|call| call.action))
    };
    assert_eq!(
        writes(shop(&new, 443)).await,
        ["AddListenerCertificates", "ModifyListener", "RemoveListenerCertificates"]
    );

    let moved = writes(shop(&new, 8443)).await;
    let at = |action: &str| moved.iter().position(|write| write == action).unwrap();
    assert!(at("CreateRule") < at("DeleteListener").min(at("RevokeSecurityGroupIngress")), "{moved:?}");
    world.serves(&alb, "https://shop.example.com:8443/", "web").await;
}

#[tokio::test]
async fn a_target_group_that_was_deleted_by_hand_comes_back_with_its_binding() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    world.apply(ingress("shop").path("/", "web")).await;
    let alb = world.hostname("ingress/shop").await;
    world.serves(&alb, "/", "web").await;
    world.stop().await;

    let (rule, group) =
        (world.load_balancer(&alb).listeners[0].rules[0].arn.clone(), world.target_groups(&alb).remove(0));
    world.aws.call(Service::Elb, "DeleteRule", json!({"RuleArn": rule})).unwrap();
    world.aws.call(Service::Elb, "DeleteTargetGroup", json!({"TargetGroupArn": group.arn})).unwrap();
    world.restart().await;
    world.serves(&alb, "/", "web").await;
    let binding = world.object(&format!("tgb/{}", group.name)).await;
    assert_eq!(binding["spec"]["targetGroupARN"], world.target_groups(&alb)[0].arn);
}

#[tokio::test]
async fn a_change_of_scheme_is_held_and_with_consent_the_new_load_balancer_comes_first() {
    let world = World::setup().aws(|aws| aws.target_group_release = Duration::from_secs(1)).start().await;
    world.apps(&["web"]).await;
    world.apply(ingress("shop").path("/a", "web")).await;
    let old = world.hostname("ingress/shop").await;
    world.serves(&old, "/a", "web").await;

    let internal = || ingress("shop").annotation("scheme", "internal").path("/b", "web");
    world.apply(internal()).await;
    world.warning("ingress/shop", "albatross/allow-replacement").await;
    world.serves(&old, "/b", "web").await;
    assert_eq!(world.aws.snapshot().load_balancers.len(), 1);

    world.aws.configure(|aws| aws.provisioning = Duration::from_secs(3));
    let mark = world.aws.mark();
    world.apply(internal().annotation("albatross/allow-replacement", "true")).await;
    let moved = async || Some(world.hostname("ingress/shop").await).filter(|name| *name != old);
    let new = world.until("the new hostname", moved).await;
    world.serves(&new, "/b", "web").await;
    let writes = world.aws.writes_since(mark);
    let [created, deleted] = ["CreateLoadBalancer", "DeleteLoadBalancer"]
        .map(|action| writes.iter().find(|call| call.action == action).unwrap().at);
    assert!(deleted >= created + Duration::from_secs(3));
    assert_eq!(world.errors(), [] as [Value; 0]);
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn a_member_joins_a_load_balancer_that_is_still_provisioning_without_a_wait() {
    let world = World::setup().aws(|aws| aws.provisioning = Duration::from_secs(3600)).start().await;
    world.apps(&["web"]).await;
    world.apply(ingress("first").group("site").path("/a", "web")).await;
    let alb = world.hostname("ingress/first").await;
    world.apply(ingress("second").group("site").path("/b", "web")).await;
    assert_eq!(world.hostname("ingress/second").await, alb);
    world.until("both rules", async || world.load_balancer(&alb).listeners[0].rules.len() == 2).await;
}
