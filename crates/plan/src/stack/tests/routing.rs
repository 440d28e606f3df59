use albatross_model::observed::TargetState;
use albatross_model::*;
use itertools::Itertools;

use super::cloud::{Cloud, live_actions, wait_of};
use super::site::*;
use crate::{HoldReason, Op, Until, forecast, is_warm_up};

fn many(count: usize) -> Vec<(&'static str, &'static str)> {
    (0..count).map(|index| (&*format!("/app-{index}/*").leak(), "red")).collect()
}

fn weights(cloud: &mut Cloud, index: usize) -> Vec<Option<i32>> {
    let Some(Action::Forward { config }) = live_actions(cloud, index).last() else { panic!("no forward") };
    config.target_groups.iter().map(|group| group.weight).collect()
}

/// One that has just verified `model` after a start.
fn verified(model: &Model) -> Cloud {
    let mut cloud = Cloud::serving(model);
    assert_eq!(cloud.converge(model), ["read"], "only the listener's certificates are read");
    cloud
}

#[test]
fn changing_one_path_costs_two_calls_whatever_the_size() {
    for count in [1, 90] {
        let mut routes = many(count);
        routes.push(("/*", "green"));
        let mut cloud = verified(&site(&routes));
        routes[count / 2].0 = "/moved/*";
        assert_eq!(cloud.converge(&site(&routes)), ["ModifyRule", "read tags"]);
    }
}

#[test]
fn inserting_or_removing_a_rule_costs_no_call_for_the_rules_behind_it() {
    let routes = [many(45), vec![("/*", "green")]].concat();
    for (rest, insertion) in [
        (&routes[..45], &["CreateRule", "SetRulePriorities"][..]),
        (&routes, &["read", "CreateRule", "SetRulePriorities"]),
    ] {
        let mut cloud = verified(&site(rest));
        assert_eq!(cloud.converge(&site(&[&[("/new", "red")], rest].concat())), insertion);
        cloud.restart();
        assert_eq!(cloud.writes(&site(rest)), ["DeleteRule", "SetRulePriorities"]);
    }
}

#[test]
fn what_aws_reads_back_in_another_form_is_not_written_again() {
    let model = edited(&site(&[("/a", "red"), ("/b", "red")]), |model| {
        let rule = model.rules.get_mut("443:1").unwrap();
        rule.conditions.insert(0, Condition::HostHeader { config: Patterns::wildcards(["a.org", "b.org"]) });
        rule.actions.insert(0, oidc("1", None));
        let config =
            Redirect { port: Some("8443".into()), status_code: "HTTP_301".into(), ..Redirect::default() };
        model.rules.get_mut("443:2").unwrap().actions = vec![Action::Redirect { config }];
    });
    let mut cloud = Cloud::serving(&model);
    let rules = &mut cloud.live().load_balancers[0].listeners[0].rules;
    rules[0].spec.conditions[0] = Condition::HostHeader { config: Patterns::wildcards(["b.org", "a.org"]) };
    rules[0].spec.conditions.reverse();
    rules[0].tags = Some(pairs([("ingress.k8s.aws/resource", "443:7")]));
    for action in rules.iter_mut().flat_map(|rule| &mut rule.spec.actions) {
        match action {
            Action::Forward { config } => {
                config.target_groups[0].weight = Some(1);
                config.stickiness = Some(Stickiness { enabled: Some(false), duration_seconds: None });
            }
            Action::AuthenticateOidc { config } => {
                (config.secret_version, config.session.scope) = (None, Some("openid".into()));
            }
            Action::Redirect { config } => config.host = Some("#{host}".into()),
            _ => {}
        }
    }
    assert_eq!(cloud.converge(&model), ["read"]);
}

#[test]
fn an_oidc_rule_is_written_only_when_its_secret_has_changed_since_the_record() {
    let with = |action: Action| {
        edited(&site(&[("/", "red")]), |model| {
            model.rules.get_mut("443:1").unwrap().actions.insert(0, action)
        })
    };
    let mut cloud = Cloud::serving(&with(oidc("1", None)));
    let Action::AuthenticateOidc { config } = &mut live_actions(&mut cloud, 0)[0] else { panic!() };
    config.secret_version = None;
    assert!(cloud.writes(&with(oidc("2", None))).is_empty(), "with no record the rule is adopted");
    assert!(cloud.writes(&with(oidc("2", Some("2")))).is_empty());
    assert_eq!(cloud.writes(&with(oidc("3", Some("2")))), ["ModifyRule"]);
    assert!(cloud.writes(&with(oidc("3", Some("2")))).is_empty(), "the record may lag behind the write");
}

#[test]
fn a_rule_with_unknown_oidc_credentials_keeps_the_live_ones_or_else_refuses_its_requests() {
    let known = site_with(&[443], &[route("/", "red").guarded()], None);
    let recalled = edited(&known, |model| {
        let config = Oidc { issuer: "https://other.example.com".into(), ..Oidc::default() };
        model.rules.get_mut("443:1").unwrap().actions[0] =
            Action::AuthenticateOidc { config: Box::new(config) };
    });
    let mut cloud = Cloud::serving(&known);
    let Op::ModifyRule { spec, .. } = &cloud.plan(&recalled).changes[0].op else { panic!() };
    let Action::AuthenticateOidc { config } = &spec.actions[0] else { panic!() };
    assert_eq!((config.client_id.reveal(), config.client_secret.reveal()), (Some("client"), None));

    cloud.live().load_balancers[0].listeners[0].rules.clear();
    assert!(cloud.advance(&recalled).notices[0].message.contains("answers 503"));
    assert_eq!(*live_actions(&mut cloud, 0), [Action::plain_response(503, None)]);
}

#[test]
fn a_new_backend_is_staged_at_weight_zero_and_the_old_one_drains_before_it_goes() {
    let (old, new) = (site(&[("/", "red")]), site(&[("/", "green")]));
    let mut cloud = Cloud::serving(&old);
    let mut waits = Vec::new();
    while let Some(wait) = cloud.advance(&new).changes.first().and_then(wait_of).cloned() {
        waits.push((wait.until, weights(&mut cloud, 0)));
        cloud.pass(&wait);
        if wait.until == Until::BindingGone {
            cloud.live().target_groups[0].targets.as_mut().unwrap()[0].state = Some(TargetState::Draining);
        }
    }
    let switched = |until| (until, vec![None]);
    let staged = (Until::Registered, vec![Some(1), Some(0)]);
    assert_eq!(
        waits,
        [staged, switched(Until::Unused), switched(Until::BindingGone), switched(Until::Drained)]
    );
    assert_eq!(cloud.live().target_groups.len(), 1);
}

#[test]
fn a_sticky_backend_is_warmed_on_a_last_rule_that_nothing_matches() {
    for (old, new) in [("red", "sticky"), ("sticky", "red")] {
        let (mut cloud, new) = (Cloud::serving(&site(&[("/", old)])), site(&[("/", new)]));
        cloud.advance(&new);
        let last = &cloud.live().load_balancers[0].listeners[0].rules[1].spec;
        assert!(last.priority == 50_000 && is_warm_up(&last.conditions));
        cloud.converge(&new);
        assert_eq!(cloud.live().load_balancers[0].listeners[0].rules.len(), 1);
    }
}

/// Lets every wait for a first target run out, and returns the holds.
fn hold(cloud: &mut Cloud, model: &Model) -> Vec<HoldReason> {
    let plan = cloud.advance(model);
    let waits = plan.changes.iter().filter_map(wait_of).filter(|wait| wait.until == Until::Registered);
    cloud.policy().learnt.expired.extend(waits.cloned());
    cloud.advance(model).holds.iter().map(|hold| hold.reason).collect()
}

#[test]
fn the_other_rules_go_ahead_around_one_that_is_held() {
    let old = [("/gone", "red"), ("/shop", "red"), ("/*", "blue")];
    for (held, kept) in [
        // Another backend, another path and backend, and a new path.
        (vec![("/shop", "empty"), ("/*", "blue")], vec!["/shop", "/*"]),
        (vec![("/shop*", "empty"), ("/*", "blue")], vec!["/shop", "/*"]),
        (vec![("/shop", "red"), ("/new", "empty"), ("/*", "blue")], vec!["/shop", "/*"]),
        (vec![("/shop", "red"), ("/*", "empty")], vec!["/shop", "/*"]),
    ] {
        let mut cloud = Cloud::serving(&site(&old));
        assert_eq!(hold(&mut cloud, &site(&held)), [HoldReason::NoTargets], "{held:?}");
        let wanted = site(&[&[("/first", "blue")], &held[..]].concat());
        cloud.advance(&wanted);
        let path = |rule: &observed::LiveRule| match &rule.spec.conditions[..] {
            [Condition::PathPattern { config }] => Some(config.values[0].clone()),
            _ => None,
        };
        let rules = &cloud.live().load_balancers[0].listeners[0].rules;
        let paths = rules.iter().sorted_by_key(|rule| rule.spec.priority).filter_map(path).collect_vec();
        assert_eq!(paths, [&["/first"], &kept[..]].concat(), "{held:?}");

        cloud.turn_healthy();
        cloud.converge(&wanted);
        assert_eq!(cloud.live().load_balancers[0].listeners[0].rules.len(), held.len() + 1);
    }
}

#[test]
fn a_held_route_gets_no_more_clients_and_does_not_stay_without_its_limit_on_sources() {
    let inside = Source::Cidr("10.0.0.0/8".parse().unwrap());
    let private = edited(&site(&[("/", "red")]), |model| {
        model
            .security_groups
            .values_mut()
            .for_each(|group| group.ingress = [permission(443, inside.clone())].into());
    });
    let (mut cloud, public) = (Cloud::serving(&private), site(&[("/", "empty")]));
    assert_eq!(hold(&mut cloud, &public), [HoldReason::NoTargets]);
    assert!(!cloud.calls.contains(&"AuthorizeSecurityGroupIngress"));
    assert!(cloud.plan(&public).notices[0].message.contains("no more clients"));

    let limited = edited(&public, |model| {
        let sources = Condition::SourceIp { config: Values { values: vec!["10.0.0.0/8".to_owned()] } };
        model.rules.values_mut().for_each(|rule| rule.conditions.push(sources.clone()));
    });
    let mut cloud = Cloud::serving(&site(&[("/", "red")]));
    assert_eq!(hold(&mut cloud, &limited), []);
    assert!(cloud.live().listeners().flat_map(|it| &it.rules).all(|rule| rule.spec.conditions.len() == 2));
}

#[test]
fn with_no_way_to_move_rules_one_that_has_no_place_is_held() {
    let mut cloud = Cloud::serving(&site(&[("/a", "red")]));
    cloud.live().load_balancers[0].listeners[0].rules[0].spec.priority = 50_000;
    cloud.policy().learnt.cannot_reorder = true;
    let plan = cloud.advance(&site(&[("/a", "red"), ("/b", "red")]));
    assert!(plan.holds[0].message.contains("SetRulePriorities"), "{plan:?}");
}

#[test]
fn the_switch_is_direct_if_the_old_backend_is_down_if_aws_refuses_and_when_the_wait_runs_out() {
    let (old, new) = (site(&[("/", "red")]), site(&[("/", "green")]));
    let mut down = Cloud::serving(&old);
    down.live().target_groups[0].targets = Some(Vec::new());
    assert!(down.advance(&new).pending.is_empty());

    let mut staged = Cloud::serving(&old);
    let vacant = wait_of(&staged.advance(&new).changes[0]).unwrap().clone();
    let mut held = staged.clone();
    held.policy().learnt.expired.insert(vacant);
    assert_eq!(held.plan(&new).holds[0].reason, crate::HoldReason::NoTargets);
    // A route that lacks a sign-in does not stay.
    assert!(held.advance(&site_with(&[443], &[route("/", "green").guarded()], None)).pending.is_empty());

    let starting = albatross_model::observed::LiveTarget {
        state: Some(TargetState::Initial),
        ..crate::forecast::healthy_target()
    };
    staged.live().target_groups[1].targets = Some(vec![starting]);
    let wait = wait_of(&staged.advance(&new).changes[0]).unwrap().clone();
    let mut refused = staged.clone();
    staged.policy().learnt.expired.insert(wait);
    refused.policy().learnt.unstageable.insert("green".to_owned());
    for mut cloud in [staged, refused] {
        assert!(cloud.plan(&new).notices[0].message.contains("without being known to be healthy"));
        assert!(cloud.advance(&new).pending.is_empty());
    }
}

#[test]
fn an_empty_group_does_not_take_over_from_one_whose_targets_are_all_new() {
    let mut cloud = Cloud::serving(&site(&[("/", "red")]));
    let new = albatross_model::observed::LiveTarget {
        state: Some(TargetState::Initial),
        ..crate::forecast::healthy_target()
    };
    cloud.live().target_groups[0].targets = Some(vec![new]);
    let plan = cloud.advance(&site(&[("/", "green")]));
    assert_eq!(plan.changes.first().and_then(wait_of).map(|wait| wait.until), Some(crate::Until::Registered));
}

#[test]
fn a_wait_in_one_rule_holds_up_no_unrelated_change() {
    let mut cloud = Cloud::serving(&site(&[("/a", "red"), ("/b", "red"), ("/c", "red")]));
    let new = site(&[("/d", "red"), ("/e", "red"), ("/a", "green"), ("/b", "red")]);
    let pending = cloud.advance(&new).pending;
    assert_eq!(Vec::from_iter(pending.iter().map(|key| key.id.as_str())), ["443:3", "green"]);
    assert_eq!(cloud.live().load_balancers[0].listeners[0].rules.len(), 4);
}

#[test]
fn rules_that_upstream_parked_at_the_end_leave_room_for_new_ones() {
    let mut cloud = Cloud::serving(&site(&[("/a", "red"), ("/b", "red")]));
    cloud.live().load_balancers[0].listeners[0].rules[1].spec.priority = 50_000;
    cloud.converge(&site(&[("/a", "red"), ("/b", "red"), ("/c", "red")]));
    let rules = &cloud.live().load_balancers[0].listeners[0].rules;
    assert_eq!(Vec::from_iter(rules.iter().map(|rule| rule.spec.priority)), [1, 2, 3]);
}

#[test]
fn at_the_quota_a_change_that_would_pass_authentication_is_held() {
    let old = [route("/*", "red").guarded(), route("/open", "red")];
    let new = [route("/open", "red"), route("/a*", "red").guarded()];
    let mut cloud =
        Cloud::serving(&site_with(&[443], &[route("/a*", "red").guarded(), old[0].clone()], Some("red")));
    cloud.rule_quota = 2;
    let swapped =
        site_with(&[443], &[route("/*b", "red").guarded(), route("*c", "red").guarded()], Some("red"));
    let plan = cloud.advance(&swapped);
    assert_eq!(plan.holds[0].reason, HoldReason::RuleQuota);

    let mut cloud = Cloud::serving(&site_with(&[443], &old, None));
    cloud.rule_quota = 2;
    assert!(cloud.advance(&site_with(&[443], &new, None)).pending.is_empty());
}

#[test]
fn a_forecast_lists_the_writes_that_are_then_made() {
    let new = site(&[("/new", "blue"), ("/*", "green")]);
    let mut cloud = Cloud::serving(&site(&[("/*", "red")]));
    let forecast = loop {
        let forecast = forecast(&new, &cloud.view(), cloud.policy());
        if forecast.reads.is_empty() {
            break forecast;
        }
        cloud.read(&forecast.reads);
    };
    let writes = forecast.changes.iter().filter(|change| wait_of(change).is_none());
    assert_eq!(writes.map(|change| change.op.action()).counts(), cloud.writes(&new).into_iter().counts());
}
