//! Listeners and rules.

use albatross_model::observed::{LiveListener, LiveRule};
use albatross_model::{
    Certificate, Listener, MutualAuthentication, MutualAuthenticationMode, Rule, Switch, Tags, Token,
};
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::action::read_actions;
use super::condition::{read_condition, read_transform};
use super::{parsed, port, spelt, text};

/// A listener with no rules yet, or the name of the field that it cannot be read without.
pub(crate) fn read_listener(
    listener: sdk::Listener,
    load_balancer: &str,
) -> Result<LiveListener, &'static str> {
    let port = port(listener.port).ok_or("Port")?;
    let protocol = parsed(listener.protocol).ok_or("known Protocol")?;
    let certificates = listener.certificates.into_iter().flatten().filter(|it| it.is_default != Some(false));
    let spec = Listener {
        certificates: certificates
            .filter_map(|it| Some(Certificate { arn: it.certificate_arn? }))
            .take(1)
            .collect(),
        ssl_policy: listener.ssl_policy.filter(|policy| !policy.is_empty()),
        alpn_policy: listener.alpn_policy.unwrap_or_default(),
        mutual_authentication: listener.mutual_authentication.and_then(read_mutual_authentication),
        ..Listener::new(Token::literal(load_balancer), port, protocol, read_actions(listener.default_actions))
    };
    let arn = listener.listener_arn.ok_or("ListenerArn")?;
    Ok(LiveListener { arn, spec, rules: Vec::new(), tags: None, attributes: None, sni_certificates: None })
}

fn read_mutual_authentication(settings: sdk::MutualAuthenticationAttributes) -> Option<MutualAuthentication> {
    Some(MutualAuthentication {
        mode: parsed(settings.mode)?,
        trust_store_arn: text(settings.trust_store_arn),
        ignore_client_certificate_expiry: settings.ignore_client_certificate_expiry,
        advertise_trust_store_ca_names: parsed(settings.advertise_trust_store_ca_names),
    })
}

pub(crate) fn write_mutual_authentication(
    settings: &MutualAuthentication,
) -> sdk::MutualAuthenticationAttributes {
    let builder = sdk::MutualAuthenticationAttributes::builder().mode(settings.mode.to_string());
    if settings.mode != MutualAuthenticationMode::Verify {
        return builder.build();
    }
    builder
        .trust_store_arn(&settings.trust_store_arn)
        .set_ignore_client_certificate_expiry(settings.ignore_client_certificate_expiry)
        .advertise_trust_store_ca_names(spelt(settings.advertise_trust_store_ca_names.unwrap_or(Switch::Off)))
        .build()
}

pub(crate) fn write_certificate(arn: &str) -> sdk::Certificate {
    sdk::Certificate::builder().certificate_arn(arn).build()
}

pub(crate) fn is_default_rule(rule: &sdk::Rule) -> bool {
    rule.is_default == Some(true) || rule.priority() == Some("default")
}

/// A rule, or the name of the field that it cannot be read without.
pub(crate) fn read_rule(rule: sdk::Rule, listener: &str) -> Result<LiveRule, &'static str> {
    let spec = Rule {
        listener: Token::literal(listener),
        priority: parsed(rule.priority).ok_or("Priority")?,
        actions: read_actions(rule.actions),
        conditions: rule.conditions.into_iter().flatten().map(read_condition).collect(),
        transforms: rule.transforms.into_iter().flatten().map(read_transform).collect(),
        tags: Tags::new(),
    };
    Ok(LiveRule { arn: rule.rule_arn.ok_or("RuleArn")?, spec, tags: None })
}
