//! Hosts that have owners.

use std::collections::BTreeSet;

use albatross_model::Condition;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::scene::*;

const SHARE: &str = "albatross/share-hosts-with";
const PAY: &str = "pay.example.com";

fn site(host: &str, path: &str) -> [Value; 1] {
    [rule(host, &[&format!("Prefix {path} web")])]
}

fn host_condition(field: &str, value: &str) -> String {
    json!([{"field": "host-header", "hostHeaderConfig": {field: [value]}}]).to_string()
}

/// `shop/pay` is live on its host, and hosts have owners.
fn owned(pairs: Pairs) -> Scene {
    let mut scene = Scene::new();
    scene.term("alb", "host-ownership", "true").service("blog/web", &[]).service("wiki/web", &[]);
    scene.routed("pay", pairs, &site(PAY, "/cart")).deploy();
    scene
}

#[test]
fn a_rule_that_could_take_a_request_for_anothers_host_is_refused_however_it_is_written() {
    let by_header = json!([{"field": "http-header", "httpHeaderConfig": {"httpHeaderName": "X-Team", "values": ["blog"]}}]);
    for (host, conditions, is_refused) in [
        (PAY, None, true),
        ("*.example.com", None, true),
        ("", None, true),
        ("blog.example.com", Some(host_condition("values", "PAY.example.com")), true),
        ("", Some(host_condition("values", "p?y.*")), true),
        ("", Some(host_condition("regexValues", r"^pay\.")), true),
        ("", Some(by_header.to_string()), true),
        ("blog.example.com", None, false),
        ("*.pay.example.com", None, false),
        ("blog.example.com", Some(by_header.to_string()), false),
        ("", Some(host_condition("regexValues", r"^blog\.")), false),
    ] {
        for order in ["-5", "5"] {
            let mut pairs = vec![("group.order", order)];
            pairs.extend(conditions.as_deref().map(|json| ("conditions.web", json)));
            let built = owned(&[]).routed("blog/login", &pairs, &site(host, "/login")).build();
            match is_refused {
                true => {
                    built.assert_refused("blog/login", "pay.example.com, which belongs to namespace shop")
                }
                false => {
                    assert_eq!(built.outcomes(), "blog/login=current pay=current", "{host} {conditions:?}")
                }
            }
        }
    }
    let built = owned(&[]).specified("blog/rest", &[], json!({"defaultBackend": backend("web")})).build();
    built.assert_refused("blog/rest", "spec.defaultBackend");
}

#[test]
fn a_host_under_anothers_wildcard_needs_its_leave_and_is_then_safe_from_third_parties() {
    let mut scene = owned(&[]);
    scene.routed("pay", &[("group.order", "9")], &site("*.example.com", "/")).deploy();
    scene.routed("blog/site", &[], &site("blog.example.com", "/"));
    scene
        .build()
        .assert_refused("blog/site", "have blog added to albatross/share-hosts-with on Ingress shop/pay");

    scene
        .routed("pay", &[("group.order", "9"), (SHARE, "*")], &site("*.example.com", "/"))
        .deploy()
        .assert_clean();
    let built = scene.routed("wiki/site", &[], &site("blog.example.com", "/wiki")).build();
    built.assert_refused("wiki/site", "belongs to namespace blog");
}

#[test]
fn a_guest_can_neither_pass_the_host_on_nor_stand_in_its_owners_way() {
    let mut scene = owned(&[(SHARE, "blog")]);
    scene.routed("blog/login", &[(SHARE, "wiki")], &site(PAY, "/login")).deploy().assert_clean();
    scene.routed("wiki/help", &[], &site(PAY, "/help"));
    scene.routed("more", &[], &site(PAY, "/more"));
    assert_eq!(scene.deploy().outcomes(), "blog/login=current more=current pay=current wiki/help=absent");

    // The owner's leave is enough, whatever the guest says.
    scene.routed("blog/login", &[], &site(PAY, "/login")).routed(
        "pay",
        &[(SHARE, "blog, wiki")],
        &site(PAY, "/cart"),
    );
    scene.deploy().assert_clean();
}

#[test]
fn the_owner_stays_the_owner_when_a_guest_shares_back_and_when_the_record_is_lost() {
    let mut scene = owned(&[(SHARE, "blog")]);
    scene.routed("blog/login", &[], &site(PAY, "/login")).deploy();
    scene.records.clear();
    scene.deploy().assert_clean();

    scene
        .routed("pay", &[], &site(PAY, "/cart"))
        .routed("blog/login", &[(SHARE, "shop")], &site(PAY, "/login"))
        .deploy();
    scene.routed("blog/more", &[], &site(PAY, "/more")).build().assert_refused("blog/more", "namespace shop");
}

#[test]
fn a_host_is_free_once_its_owner_no_longer_serves_it_and_not_while_the_owner_is_only_refused() {
    for has_record in [true, false] {
        let mut scene = owned(&[]);
        scene.records.retain(|_, _| has_record);
        scene.routed("blog/login", &[], &site(PAY, "/login"));
        scene.routed("pay", &[("healthcheck-port", "none")], &site("other.example.com", "/"));
        scene.build().assert_refused("blog/login", "namespace shop");
        let built = scene.routed("pay", &[], &site("other.example.com", "/")).build();
        assert_eq!(built.outcomes(), "blog/login=current pay=current");
    }
}

#[test]
fn a_newcomer_that_is_refused_for_another_reason_owns_nothing() {
    let mut scene = owned(&[]);
    scene.routed("blog/first", &[("scheme", "internet-facing")], &site("new.example.com", "/"));
    scene.routed("pay", &[("scheme", "internal")], &site(PAY, "/cart"));
    scene.routed("wiki/second", &[], &site("new.example.com", "/a"));
    assert_eq!(scene.build().outcomes(), "blog/first=absent pay=current wiki/second=current");
}

#[test]
fn copying_a_live_redirect_and_claiming_to_be_served_gives_no_right_to_its_host() {
    let redirect = json!({"type": "redirect", "redirectConfig": {"host": "x.org", "statusCode": "HTTP_301"}})
        .to_string();
    let (mut scene, paths) = (owned(&[]), [rule("old.example.com", &["Prefix / @away"])]);
    scene.routed("old", &[("actions.away", &redirect)], &paths).deploy();
    scene
        .routed("blog/copy", &[("actions.away", &redirect), (SHARE, "*")], &paths)
        .served
        .insert("blog/copy".to_owned());
    scene.build().assert_refused("blog/copy", "namespace shop");
}

#[test]
fn what_is_live_when_hosts_get_owners_stays_is_reported_and_cannot_widen() {
    let mut scene = Scene::new();
    scene.routed("dev/first", &[], &site(PAY, "/a")).routed("late", &[], &site(PAY, "/b"));
    let before = scene.deploy();
    let after = scene.term("alb", "host-ownership", "true").deploy();
    assert_eq!(after.json, before.json);
    after.assert_warned("late", "belongs to namespace dev. It stays because it is live");
    after.assert_warned(
        "dev/first",
        "of Ingress shop/late is live, and can take requests for pay.example.com",
    );

    let to_api = [rule(PAY, &["Prefix /b api"])];
    assert_eq!(scene.routed("late", &[], &to_api).build().outcomes(), "dev/first=current late=current");
    for (pairs, paths) in [
        (&[][..], site(PAY, "/c")),
        (&[("group.order", "-1")], site(PAY, "/b")),
        (&[("listen-ports", r#"[{"HTTP":80},{"HTTP":81}]"#)], site(PAY, "/b")),
    ] {
        scene.routed("late", pairs, &paths).build().assert_refused("late", "belongs to namespace dev");
    }
}

/// The namespaces whose live rules take some request for a host.
fn receivers(scene: &Scene, host: &str) -> BTreeSet<String> {
    let takes = |condition: &Condition| match condition {
        Condition::HostHeader { config } => {
            let wildcards =
                config.values.iter().map(|text| format!("^{}$", regex::escape(text).replace(r"\*", ".*")));
            wildcards
                .chain(config.regex_values.clone())
                .any(|it| regex::Regex::new(&it).unwrap().is_match(host))
        }
        _ => true,
    };
    let routes = scene.live.listeners().flat_map(|listener| {
        let rules = listener.rules.iter().filter(|rule| rule.spec.conditions.iter().all(takes));
        rules.flat_map(|rule| &rule.spec.actions).chain(&listener.spec.default_actions)
    });
    let groups = routes.flat_map(|action| action.target_groups()).filter_map(|token| token.as_literal());
    groups.map(|id| id.split('/').next().unwrap().to_owned()).collect()
}

#[test]
fn in_seeded_histories_one_namespace_at_most_receives_each_hosts_requests_and_keeps_them() {
    const NAMES: [&str; 5] = ["a.x.org", "b.x.org", "a.y.org", "c.a.x.org", "z.org"];
    let wide = ["*.x.org", "*.a.x.org", "*.org", ""];
    let members = ["one", "two", "blog/one", "blog/two", "wiki/one"];
    let (mut refused, mut served) = (0, 0);
    for seed in 0..60 {
        let (mut scene, rng) = (owned(&[]), &mut rand::rngs::StdRng::seed_from_u64(seed));
        for step in 0..12 {
            let (before, records) = (NAMES.map(|host| receivers(&scene, host)), scene.records.clone());
            let member = *members.choose(rng).unwrap();
            let host = if rng.random_bool(0.75) { NAMES.choose(rng) } else { wide.choose(rng) };
            let regex = host_condition("regexValues", ["^a[.]", "y[.]org$"].choose(rng).unwrap());
            let order = rng.random_range(-2..3).to_string();
            let mut pairs = vec![("group.order", &*order)];
            match rng.random_range(0..10) {
                0 => _ = scene.specified(member, &pairs, json!({"defaultBackend": backend("web")})),
                1 => _ = scene.routed(member, &[("conditions.web", &regex)], &site("", "/")),
                2 => {
                    _ = (
                        scene.ingresses.remove(member),
                        scene.records.remove(member),
                        scene.served.remove(member),
                    )
                }
                kind => {
                    pairs.extend((kind == 3).then_some(("healthcheck-port", "none")));
                    scene.routed(member, &pairs, &site(host.unwrap(), &format!("/{step}")));
                }
            }
            let outcomes = scene.deploy().outcomes();
            refused += outcomes.matches("absent").count();
            for (host, before) in NAMES.into_iter().zip(before) {
                let now = receivers(&scene, host);
                served += now.len();
                assert!(now.len() <= 1, "seed {seed}, step {step}: {now:?} receive requests for {host}");
                // A host is lost only by a change to its owner's records: an edit, a deletion, or a retry that now fits.
                let has_changed = |owner: &String| {
                    records.iter().any(|(key, good)| {
                        name(key).namespace == *owner && scene.records.get(key) != Some(good)
                    })
                };
                assert!(
                    now == before || before.iter().all(has_changed),
                    "seed {seed}, step {step}: {host}: {before:?} to {now:?}"
                );
            }
        }
    }
    assert!(refused > 100 && served > 500, "{refused} refused, {served} served");
}

fn forget(scene: &mut Scene, member: &str) {
    (_, _, _) = (scene.ingresses.remove(member), scene.records.remove(member), scene.served.remove(member));
}

#[test]
fn renaming_an_ingress_makes_no_guest_an_owner_and_no_owner_a_guest() {
    let mut scene = owned(&[(SHARE, "blog")]);
    scene.routed("blog/login", &[], &site(PAY, "/login")).deploy();
    scene.routed("pay", &[], &site(PAY, "/cart")).deploy();
    forget(&mut scene, "blog/login");
    let built = scene.routed("blog/again", &[(SHARE, "wiki")], &site(PAY, "/again")).build();
    built.assert_refused("blog/again", "belongs to namespace shop");

    let mut scene = owned(&[(SHARE, "blog")]);
    scene.routed("blog/login", &[(SHARE, "wiki")], &site(PAY, "/login")).deploy();
    forget(&mut scene, "pay");
    let built = scene.routed("till", &[], &site(PAY, "/till")).deploy();
    assert_eq!(built.outcomes(), "blog/login=current till=current");
    scene.routed("blog/more", &[], &site(PAY, "/more")).build().assert_refused("blog/more", "namespace shop");
}

#[test]
fn a_guest_that_inherits_a_host_is_not_displaced_by_a_later_one_that_has_no_record() {
    let mut scene = owned(&[(SHARE, "blog")]);
    scene.routed("blog/login", &[(SHARE, "wiki")], &site(PAY, "/login")).deploy();
    forget(&mut scene, "pay");
    scene.routed("wiki/help", &[(SHARE, "*")], &site(PAY, "/help")).deploy().assert_clean();
    scene.records.remove("wiki/help");
    scene
        .routed("back", &[], &site(PAY, "/back"))
        .build()
        .assert_refused("back", "belongs to namespace blog");
}

#[test]
fn a_rule_that_only_stays_cannot_be_copied_into_an_ingress_that_comes_earlier() {
    let (mut scene, own) = (owned(&[(SHARE, "blog")]), rule("blog.example.com", &["Prefix / web"]));
    let first = [("group.order", "-1000")];
    scene.routed("blog/site", &first, std::slice::from_ref(&own));
    scene.routed("blog/login", &[("group.order", "5")], &site(PAY, "/login")).deploy();
    let [copy] = site(PAY, "/login");
    scene.routed("pay", &[], &site(PAY, "/cart")).routed("blog/site", &first, &[own, copy]);
    scene.build().assert_refused("blog/site", "belongs to namespace shop");
}
