//! Rules on a load balancer that someone else owns.

use aws_sim::{Fault, LoadBalancer, Service};

use crate::harness::*;

fn elb(world: &World, action: &str, params: Value) {
    world.aws.call(Service::Elb, action, params).unwrap();
}

fn answer(status: &str) -> Value {
    json!([{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": status, "ContentType": "text/plain"}}])
}

/// Makes an ALB by hand, tagged `team=<name>`, that lets everyone in to port 80.
fn foreign_alb(world: &World, name: &str) -> LoadBalancer {
    let group = super::open_group(world, name, 80, "0.0.0.0/0");
    let tags = json!([{"Key": "team", "Value": name}]);
    let subnets = &world.network.public_subnets;
    elb(
        world,
        "CreateLoadBalancer",
        json!({"Name": name, "Subnets": subnets, "SecurityGroups": [group], "Tags": tags}),
    );
    world.load_balancer(name)
}

/// Gives it a listener that answers 410, with foreign rules before and inside the priorities from 100.
fn foreign_listener(world: &World, alb: &LoadBalancer) -> String {
    let listener =
        json!({"LoadBalancerArn": alb.arn, "Protocol": "HTTP", "Port": 80, "DefaultActions": answer("410")});
    elb(world, "CreateListener", listener);
    let arn = world.load_balancer(&alb.name).listeners.remove(0).arn;
    [5, 101].into_iter().for_each(|priority| foreign_rule(world, &arn, priority));
    arn
}

fn foreign_rule(world: &World, listener: &str, priority: u16) {
    let conditions = json!([{"Field": "path-pattern", "Values": [format!("/theirs/{priority}")]}]);
    let rule = json!({"ListenerArn": listener, "Priority": priority, "Conditions": conditions, "Actions": answer("202")});
    elb(world, "CreateRule", rule);
}

/// The ALB without our rules, and the priorities of those.
fn split(world: &World, name: &str) -> (Value, Vec<u32>) {
    let mut alb = world.load_balancer(name);
    let ours = alb.listeners[0]
        .rules
        .extract_if(.., |rule| !rule.tags.is_empty())
        .map(|rule| rule.priority)
        .collect();
    (json!(alb), ours)
}

fn class(annotations: Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass",
        "metadata": {"name": "shared", "annotations": annotations}, "spec": {"controller": "albatross/existing-listener"}})
}

fn by_tags(team: &str, priorities: &str) -> Value {
    let tags = format!("team={team}");
    class(
        json!({"albatross/load-balancer-tags": tags, "albatross/listener-ports": "80", "albatross/priority-range": priorities}),
    )
}

fn guest(name: &str) -> Ingress {
    Ingress::new(name).class("shared").without("scheme")
}

async fn priorities_become(world: &World, alb: &str, wanted: &[u32]) {
    let look = async || {
        Some(split(world, alb).1)
            .filter(|found| found != wanted)
            .map_or(Ok(()), |found| Err(format!("{found:?}")))
    };
    world.until(&format!("our rules to have the priorities {wanted:?}"), look).await;
}

#[tokio::test]
async fn rules_are_created_edited_and_deleted_through_a_crash_and_nothing_foreign_changes() {
    let world = World::setup().arg("--feature-gates=ListenerRulesTagging=false").start().await;
    world.apps(&["web", "api"]).await;
    let alb = foreign_alb(&world, "edge");
    let listener = foreign_listener(&world, &alb);
    let (theirs, _) = split(&world, "edge");
    world
        .apply(class(json!({"albatross/listener-arns": listener, "albatross/priority-range": "100-199"})))
        .await;

    let fault = world.aws.inject(Fault::hold_reply().on("CreateRule").times(1));
    world.apply(guest("shop").path("/shop", "web")).await;
    priorities_become(&world, "edge", &[100]).await;
    world.crash().await;
    fault.discard();
    world.restart().await;
    assert_eq!(world.hostname("ingress/shop").await, alb.dns_name);
    world.serves(&alb.dns_name, "/shop", "web").await;
    assert_eq!(split(&world, "edge"), (theirs.clone(), vec![100]));
    assert_eq!(
        world.object("ingress/shop").await["metadata"]["finalizers"],
        json!(["listener.albatross/shared"])
    );

    world.apply(guest("shop").path("/shop/api", "api").path("/shop", "web")).await;
    world.serves(&alb.dns_name, "/shop/api", "api").await;
    priorities_become(&world, "edge", &[100, 102]).await;
    world.answers(&alb.dns_name, "/theirs/101", 202).await;
    world.answers(&alb.dns_name, "/other", 410).await;
    world.second_pass_writes_nothing().await;
    let planned = world.cli(&["plan"]).await;
    assert_eq!(planned.code, Some(0), "{planned:?}");
    for (path, priority, ingresses) in [("/shop", 102, json!(["default/shop"])), ("/theirs/5", 5, json!([]))]
    {
        let ran = world.cli(&["explain", &format!("http://{}{path}", alb.dns_name), "-o", "json"]).await;
        let rule = serde_json::from_str::<Value>(&ran.stdout).unwrap()["loadBalancers"][0]["rule"].take();
        assert_eq!((&rule["priority"], &rule["ingresses"]), (&json!(priority), &ingresses), "{ran:?}");
    }

    // With no class and no memory, only their tags lead to the rules.
    let fixed = json!({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "503"}});
    world.apply(guest("down").action("/down", "down", &fixed)).await;
    world.delete("ingress/shop").await;
    world.gone("ingress/shop").await;
    world.answers(&alb.dns_name, "/down", 503).await;
    world.stop().await;
    world.delete("ingressclass/shared").await;
    world.restart().await;
    world.warning("ingress/down", "no such IngressClass").await;
    world.answers(&alb.dns_name, "/down", 503).await;
    world.delete("ingress/down").await;
    world.nothing_is_left().await;
    assert_eq!(split(&world, "edge"), (theirs, vec![]));
    let writes = world.aws.writes_since(0);
    assert!(
        writes.iter().all(|call| !call.action.contains("Listener") && !call.action.contains("LoadBalancer"))
    );
}

#[tokio::test]
async fn a_class_waits_for_its_listener_shares_its_range_and_can_be_moved() {
    let world = World::new().await;
    world.apps(&["web", "api"]).await;
    let alb = foreign_alb(&world, "edge");
    world.apply(by_tags("edge", "100-103")).await;
    world.apply(guest("shop").path("/shop", "web")).await;
    assert_eq!(world.event("ingress/shop", "the listener on port 80").await.reason, "WaitingForListener");
    assert_eq!(world.metrics().await.sum("albatross_refused_objects", &[]), 0.0);
    let listener = foreign_listener(&world, &alb);
    world.serves(&alb.dns_name, "/shop", "web").await;

    // Taken since the listener was read.
    foreign_rule(&world, &listener, 102);
    let (theirs, _) = split(&world, "edge");
    world.apply(guest("store").path("/store", "api")).await;
    world.serves(&alb.dns_name, "/store", "api").await;
    world.apply(guest("late").path("/late", "api")).await;
    world.warning("ingress/late", "2 priorities in 100-103").await;
    world.apply(guest("shop").path("/shop", "api")).await;
    world.serves(&alb.dns_name, "/shop", "api").await;
    assert_eq!(split(&world, "edge"), (theirs.clone(), vec![100, 103]));

    world.apply(by_tags("edge", "200-299")).await;
    world.serves(&alb.dns_name, "/late", "api").await;
    priorities_become(&world, "edge", &[200, 201, 202]).await;

    // Too narrow for what is live, which therefore stays.
    world.apply(by_tags("edge", "200-200")).await;
    world.warning("ingress/store", "1 priorities in 200-200").await;
    world.settle().await;
    world.serves(&alb.dns_name, "/store", "api").await;

    let next = foreign_alb(&world, "next");
    foreign_listener(&world, &next);
    world.apply(by_tags("next", "200-299")).await;
    world.serves(&next.dns_name, "/store", "api").await;
    assert_eq!(split(&world, "edge"), (theirs, vec![]));
    world
        .until("the status to follow", async || world.hostname("ingress/store").await == next.dns_name)
        .await;
    world.second_pass_writes_nothing().await;
}

#[tokio::test]
async fn gc_takes_a_guests_leavings_off_a_load_balancer_that_stays() {
    let world = World::new().await;
    world.apps(&["web"]).await;
    let alb = foreign_alb(&world, "edge");
    foreign_listener(&world, &alb);
    let (theirs, _) = split(&world, "edge");
    world.apply(by_tags("edge", "100-199")).await;
    world.apply(guest("shop").path("/shop", "web")).await;
    world.serves(&alb.dns_name, "/shop", "web").await;
    world.settle().await;
    world.stop().await;
    assert_eq!(world.cli(&["gc", "-o", "json"]).await.stdout.trim(), r#"{"resources":[]}"#);

    for object in [world.list("ingresses").await, world.list("tgb").await].concat() {
        world.delete(&name_of(&object)).await;
        world.patch(&name_of(&object), json!({"metadata": {"finalizers": null}})).await;
    }
    let orphans: Value = serde_json::from_str(&world.cli(&["gc", "-o", "json"]).await.stdout).unwrap();
    let kinds: Vec<_> = items(&orphans["resources"]).iter().map(|item| text(&item["kind"])).collect();
    assert_eq!(kinds, ["listenerRule", "targetGroup"]);

    let ran = world.cli(&["gc", "--cluster-gone", "--delete"]).await;
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert_eq!(split(&world, "edge"), (theirs, vec![]));
    world.nothing_is_left().await;
}
