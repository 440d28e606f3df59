//! Tests of when the ledger authorizes, keeps and revokes backend rules.

use albatross_api::NetworkingProtocol;
use albatross_model::Source;
use albatross_plan::binding::custody::LiveGroup;
use serde_json::json;

use super::*;

const NODES: &str = "sg-nodes";

fn key(binding: &TargetGroupBinding) -> Key {
    Key::of(&binding.metadata)
}

fn rule(source: &str, port: u16) -> Rule {
    let flow = Flow { source: Source::Group(source.into()), protocol: NetworkingProtocol::Tcp };
    Rule { flow, from_port: port, to_port: port }
}

fn binding(name: &str, generation: i64, source: &str) -> Arc<TargetGroupBinding> {
    let ingress = json!([{"from": [{"securityGroup": {"groupID": source}}], "ports": [{}]}]);
    let spec = json!({"serviceRef": {"name": name, "port": 80}, "networking": {"ingress": ingress}});
    let metadata = json!({"name": name, "namespace": "default", "generation": generation});
    Arc::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

fn live(rules: &[Rule]) -> LiveGroup {
    LiveGroup { rules: rules.iter().map(|it| (it.clone(), true)).collect(), is_exclusive: true }
}

fn holding(groups: &[(&str, &[Rule])]) -> Ledger {
    let group = |rules: &[Rule]| Group { live: Some(live(rules)), ..Group::default() };
    let groups = groups.iter().map(|(id, rules)| (id.to_string(), group(rules))).collect();
    Ledger { groups, discovery: Discovery::Done, ..Ledger::default() }
}

fn claim(
    ledger: &mut Ledger,
    binding: &TargetGroupBinding,
    needs: &[(&str, Rule)],
    has_leftovers: bool,
) -> Vec<String> {
    let wants = |rule: &Rule| Wants { needed: [rule.clone()].into(), ..Wants::default() };
    let groups = needs.iter().map(|(id, rule)| (id.to_string(), wants(rule))).collect();
    let leftovers = if has_leftovers { Leftovers::Any } else { Leftovers::NONE };
    let claim = Claim::new(binding, groups, Completeness::Complete, leftovers);
    Vec::from_iter(ledger.enter(&key(binding), claim).groups)
}

#[test]
fn a_rule_goes_only_after_its_successor_in_another_group_and_its_last_target() {
    let (web, old) = ([binding("web", 1, "sg-lb")], [rule("sg-lb", 80)]);
    let mut ledger = holding(&[(NODES, &old), ("sg-pods", &[])]);
    claim(&mut ledger, &web[0], &[(NODES, rule("sg-lb", 80))], false);
    claim(&mut ledger, &web[0], &[("sg-pods", rule("sg-lb", 80))], true);
    assert_eq!(ledger.plan("sg-pods", &web, Room::Enough).authorize, old);
    assert_eq!(ledger.rule_status(&key(&web[0]), &web[0]), RuleStatus::Pending);

    ledger.groups.get_mut("sg-pods").unwrap().live = Some(live(&old));
    assert_eq!(ledger.after_pass().bindings, [key(&web[0])]);
    assert_eq!(ledger.rule_status(&key(&web[0]), &web[0]), RuleStatus::InPlace);
    assert_eq!(ledger.plan(NODES, &web, Room::Enough).revoke, []);

    assert!(ledger.note_leftovers(&key(&web[0]), Leftovers::NONE).groups.contains(NODES));
    assert_eq!(ledger.plan(NODES, &web, Room::Enough).revoke, old);
}

#[test]
fn a_group_that_waited_for_a_binding_is_gone_over_when_that_turns_out_to_need_nothing() {
    let (idle, stale) = ([binding("idle", 1, "sg-lb")], [rule("sg-lb", 80)]);
    let mut ledger = holding(&[(NODES, &stale)]);
    assert_eq!(ledger.plan(NODES, &idle, Room::Enough).revoke, []);
    assert_eq!(claim(&mut ledger, &idle[0], &[], false), [NODES]);
    assert_eq!(ledger.plan(NODES, &idle, Room::Enough).revoke, stale);
}

#[test]
fn a_claim_that_repeats_the_last_calls_for_no_pass_and_one_for_an_older_spec_does_not_count() {
    let (web, needs) = (binding("web", 1, "sg-lb"), [(NODES, rule("sg-lb", 80))]);
    let mut ledger = holding(&[(NODES, &[rule("sg-lb", 80)])]);
    assert_eq!(claim(&mut ledger, &web, &needs, false), [NODES]);
    assert_eq!(claim(&mut ledger, &web, &needs, false), [""; 0]);
    assert_eq!(ledger.rule_status(&key(&web), &web), RuleStatus::InPlace);
    assert_eq!(ledger.rule_status(&key(&web), &binding("web", 2, "sg-lb")), RuleStatus::Pending);
}

#[test]
fn a_withdrawal_waits_for_a_pass_that_began_after_it() {
    let web = binding("web", 1, "sg-lb");
    let mut ledger = holding(&[(NODES, &[rule("sg-lb", 80)])]);
    claim(&mut ledger, &web, &[(NODES, rule("sg-lb", 80))], false);
    let earlier = ledger.revision;
    claim(&mut ledger, &binding("web", 2, "sg-lb"), &[], false);

    for (revision, rule_status) in [(earlier, RuleStatus::Pending), (ledger.revision, RuleStatus::InPlace)] {
        ledger.groups.get_mut(NODES).unwrap().done = Some(revision);
        assert_eq!(ledger.withdrawal(&key(&web)), rule_status);
    }
}

/// A ledger after a restart, whose one binding has been served and now names a source that AWS refuses.
fn restarted(generation: i64, recorded: Option<i64>) -> (Ledger, [Arc<TargetGroupBinding>; 1]) {
    let mut web = binding("web", generation, "sg-typo");
    Arc::make_mut(&mut web).metadata.finalizers = Some(vec![albatross_api::BINDING_FINALIZER.to_owned()]);
    let mut ledger = holding(&[(NODES, &[rule("sg-lb", 80), rule("sg-stale", 80)])]);
    let web = [web];
    ledger.begin(&web);
    let rules = BTreeMap::from([(NODES.to_owned(), [rule("sg-lb", 80)].into())]);
    let entry = recorded.map(|generation| ("default/web".to_owned(), Entry { generation, rules }));
    _ = ledger.recall(vec![Page { bindings: entry.into_iter().collect(), ..Page::default() }]);
    claim(&mut ledger, &web[0], &[(NODES, rule("sg-typo", 80))], false);
    (ledger, web)
}

#[test]
fn a_record_narrows_what_a_failing_binding_holds_back_unless_it_is_two_edits_old() {
    let stale = [rule("sg-stale", 80)];
    for (recorded, revoked) in
        [(Some(4), &stale[..]), (Some(3), &stale), (Some(2), &[]), (Some(5), &[]), (None, &[])]
    {
        let (mut ledger, web) = restarted(4, recorded);
        assert_eq!(ledger.plan(NODES, &web, Room::Enough).revoke, revoked, "{recorded:?}");
        let entries = (0..PAGES).map(|page| ledger.page(page).bindings.len()).sum::<usize>();
        assert_eq!(entries, revoked.len(), "what is not known is not recorded");
    }
}

#[test]
fn room_for_one_binding_is_not_made_from_the_working_rule_of_another() {
    let (mut ledger, web) = restarted(4, Some(3));
    let mut yielded = |source| ledger.plan(NODES, &web, Room::MakeFor(&[rule(source, 80)])).revoke;
    assert_eq!(yielded("sg-other"), [rule("sg-stale", 80)]);
    assert_eq!(yielded("sg-typo"), [rule("sg-lb", 80), rule("sg-stale", 80)]);
}

#[test]
fn old_targets_keep_only_the_rules_of_their_ports_and_of_sources_that_are_still_named() {
    let (web, old) =
        ([binding("web", 2, "sg-lb")], [rule("sg-lb", 80), rule("sg-lb", 81), rule("sg-dropped", 80)]);
    let mut ledger = holding(&[(NODES, &[&old[..], &[rule("sg-lb", 90)]].concat())]);
    let wants = [(NODES.to_owned(), Wants { needed: old.clone().into(), ..Wants::default() })].into();
    let earlier = Claim::new(&binding("web", 1, "sg-lb"), wants, Completeness::Complete, Leftovers::NONE);
    _ = ledger.enter(&key(&web[0]), earlier);
    claim(&mut ledger, &web[0], &[(NODES, rule("sg-lb", 90))], true);
    assert_eq!(ledger.plan(NODES, &web, Room::Enough).revoke, old[2..]);
    assert_eq!(ledger.plan(NODES, &web, Room::MakeFor(&[rule("sg-other", 80)])).revoke, old[2..]);

    _ = ledger.note_leftovers(&key(&web[0]), Leftovers::OnPorts([80].into()));
    assert_eq!(ledger.plan(NODES, &web, Room::Enough).revoke, [old[2].clone(), old[1].clone()]);
}

#[test]
fn a_new_port_waits_for_its_rule_while_only_terminating_pods_serve() {
    let (web, old) = (binding("web", 1, "sg-lb"), rule("sg-lb", 80));
    let mut ledger = holding(&[(NODES, std::slice::from_ref(&old))]);
    let groups = [(NODES.to_owned(), Wants { kept: [old].into(), ..Wants::default() })].into();
    _ = ledger.enter(&key(&web), Claim::new(&web, groups, Completeness::Complete, Leftovers::Any));
    assert!(!ledger.admits(&key(&web), 8080, &[80].into()));
}

#[test]
fn among_many_claims_a_pass_can_wait_unless_a_rule_is_missing_or_the_binding_was_edited() {
    let mut ledger = holding(&[(NODES, &[rule("sg-alb", 80)])]);
    let mut slack = |name: usize, generation, port| {
        let binding = binding(&name.to_string(), generation, "sg-alb");
        let wants = Wants { needed: [rule("sg-alb", port)].into(), ..Wants::default() };
        let claim =
            Claim::new(&binding, [(NODES.to_owned(), wants)].into(), Completeness::Complete, Leftovers::NONE);
        ledger.enter(&key(&binding), claim).slack
    };
    let slacks = (0..=400).map(|name| slack(name, 1, 80)).collect_vec();
    assert_eq!((slacks[0], slacks[400]), (Duration::ZERO, Duration::from_millis(100)));
    assert_eq!([slack(401, 1, 81), slack(400, 2, 80)], [Duration::ZERO; 2]);
}
