use std::collections::BTreeSet;

use albatross_api::{Networking, NetworkingProtocol};
use albatross_model::Source;
use proptest::prelude::*;

use super::super::rules::*;
use super::*;

/// Reads `sg-1:80-90 10.0.0.0/8:443`.
fn rules<C: FromIterator<Rule>>(text: &str) -> C {
    let rule = |text: &str| {
        let (source, ports) = text.split_once(':').unwrap();
        let (from, to) = ports.split_once('-').unwrap_or((ports, ports));
        let source = source.parse().map_or_else(|_| Source::Group(source.into()), Source::Cidr);
        let flow = Flow { source, protocol: NetworkingProtocol::Tcp };
        Rule { flow, from_port: from.parse().unwrap(), to_port: to.parse().unwrap() }
    };
    text.split_whitespace().map(rule).collect()
}

#[derive(Default)]
struct Case {
    needed: &'static str,
    kept: &'static str,
    unknown: &'static str,
    ours: &'static str,
    theirs: &'static str,
    unmerged: bool,
}

impl Case {
    #[track_caller]
    fn gives(self, authorize: &str, revoke: &str) {
        let marked = |text, ours| rules::<Vec<_>>(text).into_iter().map(move |rule| (rule, ours));
        let live = marked(self.ours, true).chain(marked(self.theirs, false)).collect();
        let unknown = rules::<Vec<_>>(self.unknown).into_iter().map(|rule| rule.flow).collect();
        let wants = Wants { needed: rules(self.needed), kept: rules(self.kept) };
        let changes = changes(&wants, &unknown, &live, !self.unmerged);
        assert_eq!((changes.authorize, changes.revoke), (rules(authorize), rules(revoke)));
    }
}

#[test]
fn ports_from_one_group_become_one_range_and_cidrs_stay_apart() {
    let needed = "sg-1:8080 sg-1:32419 sg-2:80 10.0.0.0/8:1 10.0.0.0/8:3";
    Case { needed, ..Case::default() }.gives("10.0.0.0/8:1 10.0.0.0/8:3 sg-1:8080-32419 sg-2:80", "");
    Case { needed: "sg-1:0 sg-1:80", ..Case::default() }.gives("sg-1:0-65535", "");
    Case { needed: "sg-1:80 sg-1:90", unmerged: true, ..Case::default() }.gives("sg-1:80 sg-1:90", "");
}

#[test]
fn someone_elses_rule_is_never_revoked_and_serves_only_if_identical() {
    Case { needed: "sg-1:80", theirs: "sg-1:80 sg-2:22", ..Case::default() }.gives("", "");
    Case { needed: "sg-1:80", theirs: "sg-1:0-65535", ..Case::default() }.gives("sg-1:80", "");
}

#[test]
fn a_partial_view_adds_what_is_uncovered_and_neither_narrows_nor_revokes() {
    let partial = |needed| Case { needed, unknown: "sg-1:0", ours: "sg-1:80-90", ..Case::default() };
    partial("sg-1:85").gives("", "");
    partial("sg-1:95").gives("sg-1:80-95", "");
    Case { unknown: "", ..partial("sg-1:85") }.gives("sg-1:85", "sg-1:80-90");
}

#[test]
fn an_unknown_binding_holds_back_only_the_rules_of_its_own_sources() {
    Case { unknown: "sg-1:0", ours: "sg-1:80 sg-2:80", ..Case::default() }.gives("", "sg-2:80");
}

#[test]
fn a_rule_stays_while_traffic_may_still_be_on_its_way() {
    Case { needed: "sg-1:90", kept: "sg-1:80", ours: "sg-1:80", ..Case::default() }.gives("sg-1:90", "");
    Case { needed: "sg-1:90", kept: "sg-1:80", ours: "sg-1:80-90", ..Case::default() }.gives("", "");
    Case { kept: "sg-1:80", ..Case::default() }.gives("", "");
}

#[test]
fn the_marker_is_found_among_other_pairs() {
    let marked = [MARKER.to_owned(), format!("a=b,{MARKER}"), format!("see {MARKER},a=b")];
    assert!(marked.iter().all(|text| is_marked(text)));
    let unmarked = [String::new(), format!("x{MARKER}"), format!("{MARKER}x"), format!("{MARKER} too")];
    assert!(!unmarked.iter().any(|text| is_marked(text)));
}

#[test]
fn peers_and_ports_multiply_and_names_are_looked_up_in_the_pod() {
    let ports = |name, number| json!([{"name": name, "containerPort": number}]);
    let init =
        json!([{"ports": ports("once", 1)}, {"restartPolicy": "Always", "ports": ports("proxy", 15001)}]);
    let pod =
        pod("p", json!({"spec": {"containers": [{"ports": ports("http", 8080)}], "initContainers": init}}));
    let of = |from: Value, ports: Value, pod| {
        let networking: Networking = decode(json!({"ingress": [{"from": from, "ports": ports}]}));
        for_endpoint(&networking, pod).collect::<Result<Vec<_>, _>>()
    };
    let both = json!([{"ipBlock": {"cidr": "10.1.2.3/8"}}, {"ipBlock": {"cidr": "::/0"}, "securityGroup": {"groupID": "sg-1"}}]);
    let group = || json!([{"securityGroup": {"groupID": "sg-1"}}]);

    assert_eq!(of(both, json!([{}]), None), Ok(rules("10.0.0.0/8:0-65535 sg-1:0-65535")));
    assert_eq!(
        of(group(), json!([{"port": "http"}, {"port": "proxy"}]), Some(&pod)),
        Ok(rules("sg-1:8080 sg-1:15001"))
    );
    assert_eq!(of(group(), json!([]), None), Ok(Vec::new()));
    assert!(matches!(
        of(group(), json!([{"port": "once"}]), Some(&pod)),
        Err(NetworkingError::UnknownName { .. })
    ));
    assert_eq!(
        of(group(), json!([{"port": "http"}]), None),
        Err(NetworkingError::NamedNodePort("http".into()))
    );
    assert_eq!(of(group(), json!([{"port": 70000}]), None), Err(NetworkingError::Port(70000)));
    assert_eq!(of(json!([{}]), json!([{}]), None), Err(NetworkingError::EmptyPeer));
}

fn some_rules(widest: u16) -> impl Strategy<Value = BTreeSet<Rule>> {
    let rule = (prop::sample::select(&["sg-1", "sg-2", "10.0.0.0/8"]), 1..8u16, 0..=widest);
    let rule = rule.prop_map(|(source, from, width)| {
        rules::<Vec<_>>(&format!("{source}:{from}-{}", from + width)).remove(0)
    });
    prop::collection::btree_set(rule, 0..6)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn applying_the_changes_lets_in_all_that_is_wanted_and_leaves_nothing_to_do(
        needed in some_rules(0), kept in some_rules(0), unknown in some_rules(0),
        ours in some_rules(4), theirs in some_rules(4), ranges: bool,
    ) {
        let unknown = unknown.into_iter().take(1).map(|rule| rule.flow).collect();
        let wants = Wants { needed, kept };
        let before: LiveRules = ours.into_iter().map(|it| (it, true)).chain(theirs.into_iter().map(|it| (it, false))).collect();
        let first = changes(&wants, &unknown, &before, ranges);
        let mut live = before.clone();
        for rule in first.authorize {
            prop_assert!(live.insert(rule, true).is_none(), "a duplicate");
        }
        for rule in first.revoke {
            prop_assert!(!unknown.contains(&rule.flow) && live.remove(&rule) == Some(true));
        }
        prop_assert!(wants.needed.iter().all(|want| is_covered(want, &live)));
        prop_assert!(wants.kept.iter().all(|want| is_covered(want, &live) || !is_covered(want, &before)));
        let second = changes(&wants, &unknown, &live, ranges);
        prop_assert_eq!((second.authorize, second.revoke), (Vec::new(), Vec::new()));
    }
}
