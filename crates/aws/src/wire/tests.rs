//! Replies that lack optional fields, or use only one of two forms.

use albatross_model::{Action, Condition, LoadBalancerType, Patterns, Scheme, Token, Transform};
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::action::read_actions;
use super::condition::{read_condition, read_transform};
use super::listener::{read_listener, read_rule};
use super::load_balancer::read_load_balancer;
use super::target_group::{read_target, read_target_group};

fn forward() -> sdk::builders::ActionBuilder {
    sdk::Action::builder().r#type(sdk::ActionTypeEnum::Forward)
}

#[test]
fn a_forward_reads_the_same_in_every_form() {
    let empty = || sdk::ForwardActionConfig::builder().build();
    let group = sdk::TargetGroupTuple::builder().target_group_arn("tg").build();
    let listed = || sdk::ForwardActionConfig::builder().target_groups(group.clone()).build();
    for action in [
        forward().target_group_arn("tg"),
        forward().forward_config(listed()),
        forward().forward_config(listed()).target_group_arn("tg"),
        forward().forward_config(empty()).target_group_arn("tg"),
        sdk::Action::builder().target_group_arn("tg"),
    ] {
        assert_eq!(read_actions(Some(vec![action.build()])), [Action::forward_to(Token::literal("tg"))]);
    }
}

#[test]
fn an_action_without_its_settings_equals_nothing_that_is_wanted() {
    for kind in sdk::ActionTypeEnum::values().iter().chain(&["teleport"]) {
        let action = sdk::Action::builder().r#type((*kind).into()).build();
        assert_eq!(read_actions(Some(vec![action])), [Action::Unknown { kind: (*kind).to_owned() }]);
    }
    assert_eq!(
        read_transform(sdk::RuleTransform::builder().build()),
        Transform::Unknown { kind: String::new() }
    );
}

#[test]
fn actions_are_read_in_the_order_in_which_they_run() {
    let oidc = sdk::AuthenticateOidcActionConfig::builder().client_secret("returned by an emulator").build();
    let actions = vec![
        forward().target_group_arn("tg").order(20).build(),
        sdk::Action::builder().authenticate_oidc_config(oidc).order(3).build(),
    ];
    let expected =
        [Action::AuthenticateOidc { config: Box::default() }, Action::forward_to(Token::literal("tg"))];
    assert_eq!(read_actions(Some(actions)), expected);
}

#[test]
fn a_path_reads_the_same_in_every_form() {
    let path = || sdk::RuleCondition::builder().field("path-pattern");
    let typed = || sdk::PathPatternConditionConfig::builder().values("/a").build();
    for condition in [
        path().values("/a"),
        path().path_pattern_config(typed()),
        path().path_pattern_config(typed()).values("/a"),
        path().path_pattern_config(sdk::PathPatternConditionConfig::builder().build()).values("/a"),
        sdk::RuleCondition::builder().path_pattern_config(typed()).values("/a"),
    ] {
        assert_eq!(
            read_condition(condition.build()),
            Condition::PathPattern { config: Patterns::wildcards(["/a"]) }
        );
    }
    assert_eq!(read_condition(path().build()), Condition::Unknown { kind: "path-pattern".into() });
}

#[test]
fn a_load_balancer_is_read_from_its_arn_and_dns_name_alone() {
    let read = |kind: &str| {
        let arn = format!("arn:aws:elasticloadbalancing:r:1:loadbalancer/{kind}/shop/0123");
        read_load_balancer(
            sdk::LoadBalancer::builder().load_balancer_arn(arn).dns_name("internal-shop.elb").build(),
        )
    };
    let spec = read("app").unwrap().spec;
    assert_eq!(
        (&*spec.name, spec.kind, spec.scheme),
        ("shop", LoadBalancerType::Application, Scheme::Internal)
    );
    assert_eq!(read("gwy"), None);
}

#[test]
fn what_cannot_be_identified_is_never_made_up() {
    assert_eq!(read_load_balancer(sdk::LoadBalancer::builder().build()), None);
    assert_eq!(read_target_group(sdk::TargetGroup::builder().target_group_arn("a/b/c").build()), None);
    assert_eq!(read_target(sdk::TargetHealthDescription::builder().build()), None);
    assert_eq!(read_listener(sdk::Listener::builder().listener_arn("l").build(), "lb"), Err("Port"));
    assert_eq!(read_rule(sdk::Rule::builder().rule_arn("r").build(), "l"), Err("Priority"));
}
