//! `albatross explain`, against what the data plane really does.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::*;
use crate::render::{SHOP, offline, stream};

fn explained(ran: &Ran) -> Value {
    let output: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(ran.code, Some(i32::from(output["delivered"] != true)), "{ran:?}");
    output["loadBalancers"][0].clone()
}

fn explain_offline(manifests: &str, args: &[&str]) -> Value {
    explained(&offline(&[&["explain", "-f", "-", "-o", "json"], args].concat(), manifests))
}

#[test]
fn offline_it_names_the_rule_its_ingress_and_the_rules_that_it_hides() {
    let office = json!([{"field": "source-ip", "sourceIPConfig": {"values": ["192.0.2.0/24"]}}]).to_string();
    let member = |name: &str, path: &str| Ingress::new(name).group("site").path(path, "web");
    let manifests = stream(&[
        &App::new("web"),
        &member("a-office", "/").annotation("conditions.web", &office),
        &member("b-all", "/"),
        &member("c-cart", "/cart"),
    ]);
    let ran = offline(&["explain", "-f", "-", "example.com/cart/1"], &manifests);
    let (_, outline) = ran.stdout.split_once('\n').unwrap();
    let wanted = "  listener           HTTP:80
  security groups    let it in
  rule               2: path /*
  Ingress            default/b-all
  action             forward to k8s-";
    assert!(outline.starts_with(wanted), "{ran:?}");
    assert!(
        outline.contains("hides              rule 3 (path /cart | /cart/*) of Ingress default/c-cart"),
        "{outline}"
    );
    assert!(outline.contains("of Ingress default/a-office matches first; try --source"), "{outline}");
    assert!(outline.contains("Service          default/web:80"), "{outline}");
    let from_office = explain_offline(&manifests, &["example.com/cart/1", "--source", "192.0.2.7"]);
    assert_eq!(from_office["rule"]["ingresses"], json!(["default/a-office"]));
}

#[test]
fn offline_it_says_why_no_load_balancer_would_get_a_request() {
    let guarded = App::new("dns").nlb("ip").without_ports().port("dns", "UDP", 53, 53);
    let manifests =
        stream(&[&SHOP, &guarded.service_spec("loadBalancerSourceRanges", json!(["192.0.2.0/24"]))]);
    for (args, code, words) in [
        (&["http://shop.example.com/other"][..], 0, "respond 404"),
        (&["http://other.example.com/cart"], 1, "no load balancer serves other.example.com"),
        (&["http://other.example.com/cart", "-H", "host: SHOP.example.com:80"], 0, "default/web:80"),
        (&["https://shop.example.com/cart"], 1, "none takes https on port 443; it has HTTP:80"),
        (&["udp://dns.example.com:53"], 0, "only from 192.0.2.0/24"),
        (&["udp://dns.example.com:53", "--source", "192.0.2.7"], 0, "default/dns:53"),
        (&["udp://dns.example.com:53", "--source", "198.51.100.7"], 1, "BLOCKED by k8s-default-dns-"),
        (&["tcp://dns.example.com:53"], 1, "no load balancer"),
        (&["tcp://dns.example.com"], 2, "it needs a port"),
        (&["/cart"], 2, "it has no host"),
    ] {
        let ran = offline(&[&["explain", "-f", "-", "-o", "text"], args].concat(), &manifests);
        assert!(
            ran.code == Some(code) && format!("{}{}", ran.stdout, ran.stderr).contains(words),
            "{args:?}: {ran:?}"
        );
    }
}

#[tokio::test]
async fn live_it_shows_pods_health_and_the_security_group_in_the_way_without_writing() {
    let world = World::new().await;
    world.apply(App::new("web").replicas(2)).await;
    world.apply(App::new("db").nlb("instance")).await;
    let member = |name: &str| Ingress::new(name).group("site").annotation("inbound-cidrs", "203.0.113.0/24");
    world.apply(member("a-shop").rule("shop.example.com", "Prefix", "/", "web")).await;
    world.apply(member("b-cart").rule("shop.example.com", "Prefix", "/cart", "web")).await;
    // With a group of its own, nothing opens its targets' port.
    let own = world.aws.add_security_group(&world.network.vpc_id, "own", aws_sim::Tags::new()).unwrap();
    let cut_off = Ingress::new("cut-off").annotation("security-groups", &own);
    world.apply(cut_off.rule("cut.example.com", "Prefix", "/", "web")).await;
    let (alb, nlb) = (world.hostname("ingress/b-cart").await, world.hostname("service/db").await);
    world.spreads_over(&alb, "http://shop.example.com/cart", "web", 2).await;
    world.serves_tcp(&nlb, 80, "db").await;
    for object in ["ingress/a-shop", "ingress/b-cart", "ingress/cut-off"] {
        world.event(object, "SuccessfullyReconciled").await;
    }
    world.settle().await;
    world.stop().await;
    let versions = async || {
        let objects =
            [world.list("ingresses").await, world.list("services").await, world.list("tgb").await].concat();
        objects.iter().map(|object| object["metadata"]["resourceVersion"].clone()).collect::<Vec<_>>()
    };
    let (mark, before) = (world.aws.mark(), versions().await);
    let explain =
        async |args: &[&str]| explained(&world.cli(&[&["explain", "-o", "json"], args].concat()).await);

    let cart = explain(&["http://shop.example.com/cart", "--source", "203.0.113.7"]).await;
    assert_eq!((text(&cart["dnsName"]), &cart["access"]), (alb.as_str(), &json!({"verdict": "open"})));
    assert_eq!(cart["rule"]["ingresses"], json!(["default/a-shop"]));
    assert_eq!(cart["hiddenRules"][0]["ingresses"], json!(["default/b-cart"]));
    let targets = items(&cart["targetGroups"][0]["targets"]);
    for pod in world.pods("web", 2).await {
        let target = targets.iter().find(|target| target["id"] == pod["status"]["podIP"]).unwrap();
        assert_eq!(target["pod"], format!("default/{}", text(&pod["metadata"]["name"])));
        assert_eq!((text(&target["health"]), &target["blockedBy"]), ("healthy", &Value::Null));
    }

    let stranger = explain(&["http://shop.example.com/", "--source", "192.0.2.7"]).await;
    assert_eq!(stranger["access"]["verdict"], "blocked");
    let cut_off = explain(&["http://cut.example.com/"]).await;
    assert_eq!(cut_off["access"], json!({"verdict": "blocked", "securityGroups": [own], "sources": []}));
    assert_eq!(
        cut_off["targetGroups"][0]["targets"][0]["blockedBy"], world.network.node_security_group,
        "{cut_off:#}"
    );
    let db = explain(&[&format!("tcp://{nlb}:80")]).await;
    assert!(text(&db["targetGroups"][0]["targets"][0]["node"]).starts_with("node-"), "{db:#}");
    assert_eq!(explain(&["http://unknown.example.com:81/"]).await, Value::Null);

    world.wrote_nothing_since(mark);
    assert_eq!(versions().await, before);
}

const HOSTS: [&str; 5] =
    ["a.example.com", "b.example.com", "ab.example.com", "x.a.example.com", "example.com"];
const PATHS: [&str; 8] = ["/", "/a", "/a/", "/a/b", "/A", "/ab", "/b/a.png", "/b"];

/// Two conditions, of different fields.
fn conditions() -> impl Strategy<Value = Vec<Value>> {
    let one_of = |field: &'static str, config: &'static str, choices: Vec<Value>| {
        select(choices).prop_map(move |choice| json!({"field": field, config: choice}))
    };
    let values = |lists: &[&[&str]]| lists.iter().map(|list| json!({"values": list})).collect::<Vec<_>>();
    let mut hosts = values(&[&["A.example.com"], &["*.example.com"], &["?.example.com", "example.com"]]);
    hosts.push(json!({"regexValues": ["^a.?\\.example\\.com$"]}));
    let mut paths = values(&[&["/a"], &["/a*"], &["/a/*", "/b"], &["*.png"], &["/?"]]);
    paths.push(json!({"regexValues": ["^/[ab]/"]}));
    let headers =
        [json!({"values": ["BLUE"]}), json!({"values": ["gr*"]}), json!({"regexValues": ["^b.*e$"]})];
    let headers = headers.map(|mut config| {
        config["httpHeaderName"] = "X-Colour".into();
        config
    });
    let queries =
        [json!({"key": "v", "value": "1"}), json!({"value": "T?o"}), json!({"key": "*", "value": "1"})];
    let each = vec![
        one_of("host-header", "hostHeaderConfig", hosts),
        one_of("path-pattern", "pathPatternConfig", paths),
        one_of("http-header", "httpHeaderConfig", headers.into()),
        one_of("query-string", "queryStringConfig", queries.map(|pair| json!({"values": [pair]})).into()),
        one_of("http-request-method", "httpRequestMethodConfig", values(&[&["POST"], &["GET", "PUT"]])),
        one_of("source-ip", "sourceIPConfig", values(&[&["192.0.2.0/25"], &["198.51.100.0/24"]])),
    ];
    each.prop_flat_map(|each| subsequence(each, 2..=2))
}

/// An Ingress whose every rule answers with its own name.
fn generated_ingress(name: &str, runner: &mut TestRunner) -> Ingress {
    let mut ingress = Ingress::new(name).annotation("inbound-cidrs", "192.0.2.0/24,198.51.100.0/24");
    let mut paths = Vec::new();
    for index in 0..8 {
        let rule = format!("rule-{index}");
        let action = json!({"type": "fixed-response", "fixedResponseConfig": {"statusCode": "200", "messageBody": rule}});
        ingress = ingress.annotation(&format!("actions.{rule}"), &action.to_string());
        ingress = ingress
            .annotation(&format!("conditions.{rule}"), &json!(sample(conditions(), runner)).to_string());
        let backend = json!({"service": {"name": rule, "port": {"name": "use-annotation"}}});
        paths.push(json!({"pathType": "ImplementationSpecific", "backend": backend}));
    }
    ingress.0["spec"]["rules"] = json!([{"http": {"paths": paths}}]);
    ingress
}

fn sample<S: Strategy>(strategy: S, runner: &mut TestRunner) -> S::Value {
    strategy.new_tree(runner).unwrap().current()
}

#[tokio::test]
async fn it_agrees_with_the_data_plane_on_generated_rules_and_requests() {
    let (world, runner) = (World::new().await, &mut TestRunner::deterministic());
    let ingresses = ["one", "two", "three", "four"].map(|name| (name, generated_ingress(name, runner)));
    for (_, ingress) in &ingresses {
        world.apply(ingress).await;
    }
    let mut outcomes = std::collections::BTreeSet::new();
    for (name, ingress) in &ingresses {
        world.event(&format!("ingress/{name}"), "SuccessfullyReconciled").await;
        let (alb, manifests) = (world.hostname(&format!("ingress/{name}")).await, stream(&[ingress]));
        for round in 0..40 {
            let mut pick = |choices: &[&'static str]| sample(select(choices.to_vec()), runner);
            let (host, path, query) = (pick(&HOSTS), pick(&PATHS), pick(&["", "?v=1", "?V=two&w=1", "?w=2"]));
            let (method, colour) = (pick(&["GET", "POST", "DELETE"]), pick(&["blue", "Green", "red"]));
            let source = pick(&["192.0.2.7", "192.0.2.7", "192.0.2.200", "198.51.100.7", "203.0.113.7"]);
            let request = Request::new(&alb, &format!("http://{host}{path}{query}")).method(method);
            let request = request.header("x-colour", colour).source(source.parse().unwrap());
            let real = match world.send(&request).await {
                Ok(reply) if reply.status == 200 => format!("respond 200 \"{}\"", reply.body),
                Ok(reply) => format!("respond {}", reply.status),
                Err(_) => "blocked".to_owned(),
            };

            let (url, host, colour) = (
                format!("http://{alb}{path}{query}"),
                format!("Host: {host}"),
                format!("x-colour: {colour}"),
            );
            let args = [&url, "-X", method, "-H", &host, "-H", &colour, "--source", source];
            let trace = match round % 10 {
                0 => explained(&world.cli(&[&["explain", "-o", "json"][..], &args].concat()).await),
                _ => explain_offline(&manifests, &args),
            };
            let told =
                if trace["access"]["verdict"] == "blocked" { "blocked" } else { text(&trace["actions"][0]) };
            assert_eq!(told, real, "{request:?}\n{manifests}");
            outcomes.insert(real);
        }
    }
    assert_eq!(
        outcomes.len(),
        10,
        "some rule, the default or the security group was never reached: {outcomes:?}"
    );
}
