//! The controller is killed at every AWS write of a change: once before the write lands, and once after,
//! with the reply lost. So no process lands more than one write, and each begins with nothing in memory.

use aws_sim::{Fault, Probe};
use sandbox::pki::{Authority, KeyKind};

use super::watch::Watch;
use super::*;
use crate::certificates::{importing, issuing, leaf};

struct Step {
    name: &'static str,
    edit: Edit,
    /// The IDs of the target groups that there are afterwards, with their stacks.
    groups: &'static [&'static str],
}

enum Edit {
    Apply(Vec<Value>),
    Delete(&'static [&'static str]),
}

fn apply(manifest: impl Manifest) -> Edit {
    Edit::Apply(must(manifest.objects()))
}

impl Step {
    async fn begin(&self, world: &World) {
        match &self.edit {
            Edit::Apply(objects) => world.apply(json!(objects)).await,
            Edit::Delete(objects) => {
                futures::future::join_all(objects.iter().map(|object| world.delete(object))).await;
            }
        }
    }

    async fn end(&self, world: &World) {
        let groups = async || {
            let state = state(world);
            let names: BTreeSet<_> =
                items(&state["target_groups"]).iter().map(|group| text(&group["name"])).collect();
            ensure!(names == self.groups.iter().copied().collect(), "there are {names:?}");
            Ok(())
        };
        world.until(&format!("the target groups after: {}", self.name), groups).await;
        if self.groups.is_empty() {
            world.nothing_is_left().await;
        }
        if let Edit::Delete(objects) = self.edit {
            futures::future::join_all(objects.iter().map(|object| world.gone(object))).await;
        }
        at_rest(world).await;
    }
}

/// Runs the steps undisturbed, then again with the crashes, and compares the account after each.
async fn survives_a_crash_at_every_write(world: &World, steps: &[Step], paths: &[&str]) {
    run_with_crashes(world, steps, run_undisturbed(world, steps).await, paths).await;
}

async fn run_undisturbed(world: &World, steps: &[Step]) -> Vec<Value> {
    let mut undisturbed = Vec::new();
    for step in steps {
        let mark = world.aws.mark();
        step.begin(world).await;
        world.until("the first write", async || !world.aws.writes_since(mark).is_empty()).await;
        step.end(world).await;
        undisturbed.push(state(world));
    }
    undisturbed
}

async fn run_with_crashes(world: &World, steps: &[Step], undisturbed: Vec<Value>, paths: &[&str]) {
    for (step, expected) in steps.iter().zip(undisturbed) {
        world.crash().await;
        // A load balancer that is being built or deleted has no before or after to keep to.
        let balancers = world.aws.snapshot().load_balancers.into_iter().filter(|_| !step.groups.is_empty());
        let probes = balancers
            .flat_map(|one| paths.iter().map(move |path| Probe::get(&one.dns_name, 80, "a.org", path)));
        let watch = Watch::start(world, probes.collect());
        step.begin(world).await;

        let mut crashes = 0;
        while run_until_a_write(world, step, &expected, crashes % 2 == 1).await {
            crashes += 1;
            assert!(crashes < 100, "{} never ends", step.name);
        }
        assert!(crashes >= 2);
        assert_eq!(state(world), expected, "{}", step.name);
        watch.finish(world);
        println!("{}: {crashes} crashes", step.name);
    }
}

/// Starts a controller and kills it at its first write. Says false if it finished the step without one.
async fn run_until_a_write(world: &World, step: &Step, expected: &Value, lands: bool) -> bool {
    let first =
        world.aws.inject(if lands { Fault::hold_reply() } else { Fault::hold() }.on_writes().times(1));
    let others = world.aws.inject(Fault::hold().on_writes());
    must(world.run(&world.launch()));
    let finished = async {
        world
            .until(&format!("the undisturbed result of: {}", step.name), async || {
                let now = state(world);
                ensure!(now == *expected, "the difference is {}", json!(json_patch::diff(&now, expected)));
                Ok(())
            })
            .await;
        step.end(world).await;
    };
    let has_written = tokio::select! {
        () = first.reached() => true,
        () = finished => false,
    };
    if has_written {
        world.crash().await;
    }
    first.discard();
    others.discard();
    has_written
}

fn setup() -> Setup {
    // Nothing lags here, and each process would wait that long before it calls a stack gone.
    World::setup().without_webhooks().arg("--aws-read-lag=0s").arg(NO_CLIENT_LIMITS)
}

#[tokio::test]
async fn an_ingress_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().start().await;
    world.apps(&["web", "next"]).await;
    let other = ingress("other").group("b").path("/other", "web");
    let shop = || ingress("shop").group("a");
    let stay = ingress("stay").group("a").action(
        "/",
        "hello",
        &json!({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "200"}}),
    );
    let edited = |backend| shop().path("/new", backend).path("/shop", backend);
    let steps = [
        Step {
            name: "create",
            edit: apply(json!([shop().path("/shop", "web").0, stay.0, other.0])),
            groups: &["a default/shop-web:80", "b default/other-web:80"],
        },
        Step {
            name: "edit",
            edit: apply(edited("web")),
            groups: &["a default/shop-web:80", "b default/other-web:80"],
        },
        Step {
            name: "change of backend",
            edit: apply(edited("next")),
            groups: &["a default/shop-next:80", "b default/other-web:80"],
        },
        Step {
            name: "move between groups",
            edit: apply(edited("next").group("b")),
            groups: &["b default/shop-next:80", "b default/other-web:80"],
        },
        Step {
            name: "delete",
            edit: Edit::Delete(&["ingress/shop", "ingress/stay", "ingress/other"]),
            groups: &[],
        },
    ];
    survives_a_crash_at_every_write(&world, &steps, &["/shop", "/new", "/other", "/"]).await;
}

#[tokio::test]
async fn a_service_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().start().await;
    let app = |target_type| {
        let app = App::new("db").nlb(target_type).annotation(NO_DRAINING.0, NO_DRAINING.1);
        let mut service = app.service;
        service["spec"]["ports"][0]["nodePort"] = json!(30080);
        App { service, ..app }
    };
    let restricted =
        |target_type| app(target_type).service_spec("loadBalancerSourceRanges", json!(["203.0.113.0/24"]));
    let groups = &["default/db default/db:80"];
    let steps = [
        Step { name: "create", edit: apply(app("ip")), groups },
        Step { name: "edit", edit: apply(restricted("ip")), groups },
        Step { name: "change of backend", edit: apply(restricted("instance")), groups },
        Step { name: "delete", edit: Edit::Delete(&["service/db"]), groups: &[] },
    ];
    survives_a_crash_at_every_write(&world, &steps, &["/"]).await;
}

#[tokio::test]
async fn a_gateway_with_an_alb_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().gateways().start().await;
    world.apps(&["web", "next"]).await;
    let gateway = Gateway::new("edge", "alb").listener("HTTP", 80);
    let moved = json!({"type": "RequestRedirect", "requestRedirect": {"hostname": "new.example.com"}});
    let rest = Route::http("rest", "edge").rule(json!({"filters": [moved]}));
    let shop = || Route::http("shop", "edge");
    let edited = |backend| shop().path("/shop/new", backend).path("/shop", backend);
    let web = &["default/edge default/edge:default-shop:HTTPRoute-default-web:8080"];
    let next = &["default/edge default/edge:default-shop:HTTPRoute-default-next:8080"];
    let steps = [
        Step {
            name: "create",
            edit: apply(json!([rest.0, shop().path("/shop", "web").0, gateway.0])),
            groups: web,
        },
        Step { name: "edit", edit: apply(edited("web")), groups: web },
        Step { name: "change of backend", edit: apply(edited("next")), groups: next },
        Step { name: "new listener", edit: apply(gateway.listener("HTTP", 8080)), groups: next },
        Step { name: "deletion of a route", edit: Edit::Delete(&["httproute/rest"]), groups: next },
        Step { name: "delete", edit: Edit::Delete(&["gateway/edge", "httproute/shop"]), groups: &[] },
    ];
    survives_a_crash_at_every_write(&world, &steps, &["/shop", "/shop/new", "/"]).await;
}

#[tokio::test]
async fn a_gateway_with_an_nlb_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().gateways().start().await;
    world.apps(&["db", "next"]).await;
    let gateway = Gateway::new("edge", "nlb").listener("TCP", 80).configured_by("edge");
    let open_to =
        |range| configuration("LoadBalancerConfiguration", "edge", json!({"sourceRanges": [range]}));
    let route = |backend| Route::new("TCPRoute", "db", "edge").backend(backend, 80);
    let db = &["default/edge default/edge:default-db:TCPRoute-default-db:8080"];
    let next = &["default/edge default/edge:default-db:TCPRoute-default-next:8080"];
    let steps = [
        Step {
            name: "create",
            edit: apply(json!([open_to("0.0.0.0/0"), route("db").0, gateway.0])),
            groups: db,
        },
        Step { name: "change of backend", edit: apply(route("next")), groups: next },
        Step { name: "edit", edit: apply(open_to("203.0.113.0/24")), groups: next },
        Step { name: "new listener", edit: apply(gateway.listener("TCP", 5432)), groups: next },
        Step { name: "delete", edit: Edit::Delete(&["gateway/edge", "tcproute/db"]), groups: &[] },
    ];
    survives_a_crash_at_every_write(&world, &steps, &["/"]).await;
}

#[tokio::test]
async fn an_import_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().importing(&["default"]).start().await;
    world.apps(&["web"]).await;
    let root = Authority::new("root");
    let secret = |key| root.issue(&leaf("a.org").key(key)).secret("tls");
    let shop = importing("shop", "a.org", "tls").annotation(NO_DRAINING.0, NO_DRAINING.1);
    let groups = &["default/shop default/shop-web:80"];
    let steps = [
        Step { name: "create", edit: apply(json!([secret(KeyKind::P256), shop.0])), groups },
        Step { name: "renewal", edit: apply(secret(KeyKind::P256)), groups },
        Step { name: "change of key type", edit: apply(secret(KeyKind::P384)), groups },
        Step { name: "delete", edit: Edit::Delete(&["ingress/shop"]), groups: &[] },
    ];
    survives_a_crash_at_every_write(&world, &steps, &["/"]).await;
    assert_eq!(landed(&world, "ImportCertificate"), 2 * 3, "each run imports three times");
}

#[tokio::test]
async fn an_issuance_ends_the_same_after_a_crash_at_every_write() {
    let world = setup().issuing().start().await;
    world.apps(&["web"]).await;
    let zone = world.aws.add_hosted_zone("org", false);
    let shop = || issuing("shop", "b.org").annotation(NO_DRAINING.0, NO_DRAINING.1);
    let groups = &["default/shop default/shop-web:80"];
    let steps = [
        Step { name: "create", edit: apply(shop()), groups },
        Step { name: "another host", edit: apply(shop().rule("c.org", "Prefix", "/", "web")), groups },
        Step { name: "another first host", edit: apply(shop().rule("a.org", "Prefix", "/", "web")), groups },
        Step { name: "delete", edit: Edit::Delete(&["ingress/shop"]), groups: &[] },
    ];
    let undisturbed = run_undisturbed(&world, &steps).await;
    world.aws.remove_dns_records(&zone);
    run_with_crashes(&world, &steps, undisturbed, &[]).await;
    assert_eq!(landed(&world, "RequestCertificate"), 2 * 3, "each run requests three times");
}

fn landed(world: &World, action: &str) -> usize {
    world.aws.writes_since(0).iter().filter(|call| call.action == action && call.error.is_none()).count()
}

#[tokio::test]
async fn a_rule_that_was_rewritten_for_another_member_gets_its_tags_after_a_crash() {
    let world = World::setup().without_webhooks().arg("--drift-scan-interval=0").start().await;
    world.apps(&["web"]).await;
    let member = |name: &str, paths: &[&str]| {
        let empty = Ingress::new(name).group("site").annotation("tags", &format!("{name}=yes"));
        paths.iter().fold(empty, |ingress, path| ingress.path(path, "web"))
    };
    world.apply(member("a", &["/a", "/old"])).await;
    world.apply(member("b", &["/b"])).await;
    let alb = world.hostname("ingress/b").await;
    world.serves(&alb, "/b", "web").await;
    world.serves(&alb, "/old", "web").await;
    at_rest(&world).await;
    world.stop().await;

    world.apply(member("a", &["/a"])).await;
    world.apply(member("b", &["/new", "/b"])).await;
    let tagging = world.aws.inject(aws_sim::Fault::hold().on("RemoveTags"));
    world.restart().await;
    tagging.reached().await;
    world.crash().await;
    tagging.discard();
    // The next leader's first deploy gets nowhere, since it needs a binding.
    world.apps(&["api"]).await;
    world.apply(Ingress::new("c").group("site").path("/c", "api")).await;
    let release = world.hold_the_list_of_pods().await;
    must(world.run(&world.launch()));
    let waits =
        async || world.object("ingress/c").await["metadata"].to_string().contains("list the cluster's Pods");
    world.until("a deploy to wait for the Pods", waits).await;
    release.send_replace(true);
    let teams = || {
        let rules = world.load_balancer(&alb).listeners.remove(0).rules;
        Vec::from_iter(rules.iter().map(|rule| ["a", "b"].map(|team| rule.tags.contains_key(team))))
    };
    world
        .until("each rule to have its own tags", async || {
            teams() == [[true, false], [false, true], [false, true], [false, false]]
        })
        .await;
}
