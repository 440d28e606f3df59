//! What [`graft`] keeps, and what it lets the other members change.

use albatross_model::{
    Certificate, Condition, HealthCheck, IpFamily, LoadBalancerType, MANAGED_SECURITY_GROUP_ID, Patterns,
    Protocol, Redirect, Rule, Scheme, Source, StackId, SubnetMapping, Tags, TargetGroup, TargetType,
};

use super::*;
use crate::forecast::Rehearsal;
use crate::{Outputs, Policy, forecast};

/// A group on port 80. Each rule is a path, and the member whose target group it forwards to, if any.
fn group(rules: &[(&str, Option<&str>)]) -> Model {
    let mut model = Model::empty(StackId::Group("site".into()));
    let mut load_balancer = LoadBalancer::new("site".into(), LoadBalancerType::Application, Scheme::Internal);
    load_balancer.subnets = vec![SubnetMapping::new("subnet-a")];
    load_balancer.security_groups = vec![Token::to(MANAGED_SECURITY_GROUP_ID)];
    model.load_balancers.insert(LOAD_BALANCER_ID.into(), load_balancer);
    let managed = SecurityGroup {
        name: "site".into(),
        description: SecurityGroup::MANAGED_DESCRIPTION.into(),
        tags: Tags::new(),
        ingress: [from("0.0.0.0/0")].into(),
    };
    model.security_groups.insert(MANAGED_SECURITY_GROUP_ID.into(), managed);
    let not_found = vec![Action::plain_response(404, None)];
    model
        .listeners
        .insert("80".into(), Listener::new(Token::to(LOAD_BALANCER_ID), 80, Protocol::Http, not_found));
    for ((path, member), priority) in rules.iter().zip(1..) {
        let action = member.map_or(Action::plain_response(200, None), |member| {
            let id = format!("shop/{member}-web:80");
            model.target_groups.insert(id.clone(), target_group(member));
            Action::forward_to(Token::to(id))
        });
        let rule = Rule {
            listener: Token::to("80"),
            priority,
            actions: vec![action],
            conditions: vec![Condition::PathPattern { config: Patterns::wildcards([*path]) }],
            transforms: Vec::new(),
            tags: Tags::new(),
        };
        model.rules.insert(rule_id(80, priority), rule);
    }
    model
}

fn target_group(name: &str) -> TargetGroup {
    TargetGroup {
        name: name.into(),
        target_type: TargetType::Ip,
        port: 80,
        protocol: Protocol::Http,
        protocol_version: None,
        ip_address_type: IpFamily::Ipv4,
        health_check: HealthCheck::default(),
        attributes: Tags::new(),
        tags: Tags::new(),
        target_control_port: None,
    }
}

fn from(cidr: &str) -> Permission {
    let source = Source::Cidr(cidr.parse().unwrap());
    Permission { protocol: "tcp".into(), from_port: Some(80), to_port: Some(80), source }
}

fn deployed(model: &Model) -> Observed {
    let (mut stack, mut outputs) =
        (Rehearsal::new(Observed::default(), Policy::default()), Outputs::default());
    for change in forecast(model, &Observed::default(), &Policy::default()).changes {
        stack.perform(&change, &mut outputs);
    }
    assert_eq!(stack.observed.listeners().flat_map(|one| &one.rules).count(), model.rules.len());
    stack.observed
}

/// The member `broken`, which comes after the model's first `earlier` rules.
fn broken(earlier: u16) -> [UnrecordedMember; 1] {
    [UnrecordedMember {
        target_group_prefix: "shop/broken-".to_owned(),
        follows: (1..=earlier).map(|n| rule_id(80, n)).collect(),
    }]
}

fn known(recorded: Option<&Model>) -> Others<'_> {
    static NOTHING: BTreeSet<SharedSetting> = BTreeSet::new();
    Others { target_group_prefixes: &[], recorded, stated: &NOTHING }
}

fn paths(model: &Model) -> Vec<String> {
    let conditions = model.rules_of("80").into_iter().flat_map(|(_, rule)| &rule.conditions);
    let path = |one: &Condition| match one {
        Condition::PathPattern { config } => config.values.concat(),
        other => panic!("{other:?}"),
    };
    conditions.map(path).collect()
}

fn writes(model: &Model, live: &Observed) -> Vec<&'static str> {
    let policy = Policy { keep_unknown_tags: true, ..Policy::default() };
    let plan = forecast(model, live, &policy);
    assert_eq!((&plan.holds, &plan.reads), (&Vec::new(), &BTreeSet::new()));
    plan.changes.iter().map(|change| change.op.action()).collect()
}

#[test]
fn the_model_of_what_is_live_changes_nothing() {
    let model = group(&[("/a", Some("a")), ("/fixed", None)]);
    let live = deployed(&model);
    assert_eq!(writes(&model_of(&model.id, &live), &live), [""; 0]);
}

#[test]
fn with_no_member_built_everything_stays() {
    let was = group(&[("/x", Some("broken")), ("/fixed", None)]);
    let (live, mut model) = (deployed(&was), Model::empty(was.id.clone()));
    graft(&mut model, &live, known(None), &broken(0));
    assert_eq!(writes(&model, &live), [""; 0]);
}

#[test]
fn an_edited_rule_keeps_its_side_of_an_unrecorded_members_catch_all() {
    let live = deployed(&group(&[("/a", Some("a")), ("/*", Some("broken")), ("/z", Some("z"))]));
    let mut model = group(&[("/a2", Some("a")), ("/z2", Some("z"))]);
    let renamed = graft(&mut model, &live, known(None), &broken(1));
    assert_eq!(paths(&model), ["/a2", "/*", "/z2"]);
    assert_eq!(renamed["80:2"], "80:3");
}

#[test]
fn the_live_order_beats_a_member_order_that_may_be_what_is_broken() {
    let live = deployed(&group(&[("/a", Some("a")), ("/*", Some("broken"))]));
    let mut model = group(&[("/a", Some("a"))]);
    graft(&mut model, &live, known(None), &broken(0));
    assert_eq!(writes(&model, &live), [""; 0]);
}

#[test]
fn a_rule_that_was_never_moved_does_not_put_an_unrecorded_members_behind_a_wider_one() {
    // `z` was there first, and the others were created behind it.
    let live = deployed(&group(&[("/z", Some("z")), ("/a/private", Some("broken")), ("/a/*", Some("c"))]));
    let mut model = group(&[("/a/*", Some("c")), ("/z", Some("z"))]);
    graft(&mut model, &live, known(None), &broken(0));
    assert_eq!(paths(&model), ["/a/private", "/a/*", "/z"]);
}

#[test]
fn a_rule_with_no_target_group_goes_only_if_the_record_shows_it_was_anothers() {
    let live = deployed(&group(&[
        ("/a", Some("a")),
        ("/theirs", None),
        ("/unknown", None),
        ("/gone", Some("gone")),
    ]));
    let (mut model, recorded) = (group(&[("/a", Some("a"))]), group(&[("/a", Some("a")), ("/theirs", None)]));
    graft(&mut model, &live, known(Some(&recorded)), &broken(1));
    assert_eq!(paths(&model), ["/a", "/unknown"]);
    assert_eq!(model.target_groups.keys().collect_vec(), ["shop/a-web:80"]);
}

#[test]
fn settings_that_only_an_unrecorded_member_can_have_made_stay() {
    let others = group(&[("/a", Some("a"))]);
    let mut was = others.clone();
    was.load_balancers.values_mut().for_each(|one| one.scheme = Scheme::InternetFacing);
    was.security_groups.values_mut().for_each(|one| one.ingress = [from("192.0.2.0/24")].into());
    let mut secure = Listener::new(
        Token::to(LOAD_BALANCER_ID),
        443,
        Protocol::Https,
        vec![Action::plain_response(404, None)],
    );
    secure.certificates = ["default", "sni"].map(|arn| Certificate { arn: arn.into() }).into();
    was.listeners.insert("443".into(), secure);
    let config = Redirect { port: Some("443".into()), status_code: "HTTP_301".into(), ..Redirect::default() };
    was.listeners.get_mut("80").unwrap().default_actions = vec![Action::Redirect { config }];
    was.rules = was
        .rules
        .into_values()
        .map(|rule| (rule_id(443, 1), Rule { listener: Token::to("443"), ..rule }))
        .collect();
    let live = deployed(&was);

    let mut model = others.clone();
    model.listeners.insert(
        "443".into(),
        Listener { certificates: vec![Certificate { arn: "sni".into() }], ..was.listeners["443"].clone() },
    );
    model.rules.extend(was.rules.clone());
    let recorded = model.clone();
    graft(&mut model, &live, known(Some(&recorded)), &broken(0));
    assert_eq!(writes(&model, &live), [""; 0]);
}

#[test]
fn a_setting_that_the_record_explains_is_the_others_to_change() {
    let recorded = group(&[("/a", Some("a"))]);
    let live = deployed(&group(&[("/a", Some("a")), ("/x", Some("broken"))]));
    let mut model = recorded.clone();
    model.security_groups.values_mut().for_each(|one| one.ingress = [from("192.0.2.0/24")].into());
    graft(&mut model, &live, known(Some(&recorded)), &broken(1));
    assert_eq!(writes(&model, &live), ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]);
}

#[test]
fn a_setting_that_a_sound_member_states_beats_the_live_one() {
    let live = deployed(&group(&[("/a", Some("a")), ("/x", Some("broken"))]));
    let mut model = group(&[("/a", Some("a"))]);
    model.security_groups.values_mut().for_each(|one| one.ingress = [from("192.0.2.0/24")].into());
    model.load_balancers.values_mut().for_each(|one| one.subnets.push(SubnetMapping::new("subnet-b")));
    model
        .listeners
        .values_mut()
        .for_each(|one| one.default_actions = vec![Action::plain_response(200, None)]);
    let mut unstated = model.clone();
    graft(&mut unstated, &live, known(None), &broken(1));
    assert_eq!(writes(&unstated, &live), [""; 0]);

    use SharedSetting::*;
    let stated = [Sources(80), Subnets(LOAD_BALANCER_ID), DefaultAction(80)].into();
    graft(&mut model, &live, Others { stated: &stated, ..known(None) }, &broken(1));
    assert_eq!(
        writes(&model, &live).into_iter().sorted().collect_vec(),
        ["AuthorizeSecurityGroupIngress", "ModifyListener", "RevokeSecurityGroupIngress", "SetSubnets"]
    );
}

#[test]
fn an_unrecorded_member_does_not_keep_the_rules_of_a_longer_name() {
    let live = deployed(&group(&[("/x", Some("broken")), ("/dropped", Some("broken-api"))]));
    let (mut model, names) = (group(&[]), [format!("shop/{}-", "broken-api")]);
    graft(&mut model, &live, Others { target_group_prefixes: &names, ..known(None) }, &broken(0));
    assert_eq!(paths(&model), ["/x"]);
}
