use albatross_api::NetworkingProtocol;
use albatross_model::Source;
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

fn holding(groups: &[(&str, &[Rule])]) -> Ledger {
    let group = |rules: &[Rule]| Group {
        live: Some(rules.iter().map(|it| (it.clone(), true)).collect()),
        ..Group::default()
    };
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
    let claim = Claim::new(binding, groups, Completeness::Complete, has_leftovers);
    Vec::from_iter(ledger.enter(&key(binding), claim).groups)
}

#[test]
fn a_rule_goes_only_after_its_successor_in_another_group_and_its_last_target() {
    let (web, old) = ([binding("web", 1, "sg-lb")], [rule("sg-lb", 80)]);
    let mut ledger = holding(&[(NODES, &old), ("sg-pods", &[])]);
    claim(&mut ledger, &web[0], &[(NODES, rule("sg-lb", 80))], false);
    claim(&mut ledger, &web[0], &[("sg-pods", rule("sg-lb", 80))], true);
    assert_eq!(ledger.plan("sg-pods", &web, true, false).authorize, old);
    assert_eq!(ledger.standing(&key(&web[0]), &web[0]), Standing::Pending);

    ledger.groups.get_mut("sg-pods").unwrap().live = Some([(rule("sg-lb", 80), true)].into());
    assert_eq!(ledger.after_pass().bindings, [key(&web[0])]);
    assert_eq!(ledger.standing(&key(&web[0]), &web[0]), Standing::InPlace);
    assert_eq!(ledger.plan(NODES, &web, true, false).revoke, []);

    assert!(ledger.release_leftovers(&key(&web[0])).groups.contains(NODES));
    assert_eq!(ledger.plan(NODES, &web, true, false).revoke, old);
}

#[test]
fn a_group_that_waited_for_a_binding_is_gone_over_when_that_turns_out_to_need_nothing() {
    let (idle, stale) = ([binding("idle", 1, "sg-lb")], [rule("sg-lb", 80)]);
    let mut ledger = holding(&[(NODES, &stale)]);
    assert_eq!(ledger.plan(NODES, &idle, true, false).revoke, []);
    assert_eq!(claim(&mut ledger, &idle[0], &[], false), [NODES]);
    assert_eq!(ledger.plan(NODES, &idle, true, false).revoke, stale);
}

#[test]
fn a_claim_that_repeats_the_last_calls_for_no_pass_and_one_for_an_older_spec_does_not_count() {
    let (web, needs) = (binding("web", 1, "sg-lb"), [(NODES, rule("sg-lb", 80))]);
    let mut ledger = holding(&[(NODES, &[rule("sg-lb", 80)])]);
    assert_eq!(claim(&mut ledger, &web, &needs, false), [NODES]);
    assert_eq!(claim(&mut ledger, &web, &needs, false), [""; 0]);
    assert_eq!(ledger.standing(&key(&web), &web), Standing::InPlace);
    assert_eq!(ledger.standing(&key(&web), &binding("web", 2, "sg-lb")), Standing::Pending);
}

#[test]
fn a_withdrawal_waits_for_a_pass_that_began_after_it() {
    let web = binding("web", 1, "sg-lb");
    let mut ledger = holding(&[(NODES, &[rule("sg-lb", 80)])]);
    claim(&mut ledger, &web, &[(NODES, rule("sg-lb", 80))], false);
    let earlier = ledger.revision;
    claim(&mut ledger, &binding("web", 2, "sg-lb"), &[], false);

    for (revision, standing) in [(earlier, Standing::Pending), (ledger.revision, Standing::InPlace)] {
        ledger.groups.get_mut(NODES).unwrap().done = Some(revision);
        assert_eq!(ledger.withdrawal(&key(&web)), standing);
    }
}
