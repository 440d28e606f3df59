//! Writes to listeners and rules.

use albatross_model::{Action, Attributes, Gate, Listener, Rule};
use albatross_plan::{Output, RuleToken};
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::created;
use crate::client::Call;
use crate::wire::action::write_actions;
use crate::wire::condition::{write_condition, write_transform};
use crate::wire::listener::{write_certificate, write_mutual_authentication};
use crate::wire::{literal, non_empty, spelt, write_tags};
use crate::{Aws, Error};

/// Create and modify take the same settings in unrelated types.
macro_rules! with_listener {
    ($aws:ident, $request:expr, $spec:ident) => {
        $request
            .port($spec.port.into())
            .protocol(spelt($spec.protocol))
            .set_default_actions($aws.actions(&$spec.default_actions))
            .set_certificates(non_empty($spec.certificates.first().map(|it| write_certificate(&it.arn))))
            .set_ssl_policy($spec.ssl_policy.clone())
            .set_alpn_policy(non_empty($spec.alpn_policy.clone()))
            .set_mutual_authentication($spec.mutual_authentication.as_ref().map(write_mutual_authentication))
    };
}

macro_rules! with_rule {
    ($aws:ident, $request:expr, $spec:ident) => {
        $request
            .set_actions($aws.actions(&$spec.actions))
            .set_conditions(non_empty($spec.conditions.iter().map(write_condition)))
            .set_transforms(non_empty($spec.transforms.iter().map(write_transform)))
    };
}

/// Takes the client IDs and secrets of `actions` out of an error: AWS quotes a value that it refuses.
fn without_secrets(actions: &[Action]) -> impl Fn(Error) -> Error {
    move |mut error| {
        for action in actions {
            let Action::AuthenticateOidc { config } = action else { continue };
            for hidden in [&config.client_secret, &config.client_id] {
                if let Some(text) = hidden.reveal().filter(|text| !text.is_empty()) {
                    error.message = error.message.replace(text, &format!("{hidden:?}"));
                }
            }
        }
        error
    }
}

impl Aws {
    fn actions(&self, actions: &[Action]) -> Option<Vec<sdk::Action>> {
        write_actions(actions, self.settings().gates.is_on(Gate::WeightedTargetGroups))
    }

    pub(super) async fn create_listener(&self, spec: &Listener) -> Result<Output, Error> {
        let call = Call::elb("CreateListener", literal(&spec.load_balancer)).tagged(&spec.tags);
        let request = with_listener!(self, self.elb().create_listener(), spec)
            .load_balancer_arn(literal(&spec.load_balancer))
            .set_tags(write_tags(&spec.tags));
        let reply = self.call(call.clone(), || request.clone().send()).await;
        let made = reply.map_err(without_secrets(&spec.default_actions))?.listeners;
        created(&call, "ListenerArn", made.into_iter().flatten().find_map(|it| it.listener_arn))
    }

    pub(super) async fn modify_listener(&self, arn: &str, spec: &Listener) -> Result<(), Error> {
        let request = with_listener!(self, self.elb().modify_listener(), spec).listener_arn(arn);
        let reply = self.call(Call::elb("ModifyListener", arn), || request.clone().send()).await;
        reply.map(drop).map_err(without_secrets(&spec.default_actions))
    }

    pub(super) async fn set_default_actions(&self, arn: &str, actions: &[Action]) -> Result<(), Error> {
        let send = || {
            self.elb().modify_listener().listener_arn(arn).set_default_actions(self.actions(actions)).send()
        };
        self.call(Call::elb("ModifyListener", arn), send).await.map(drop).map_err(without_secrets(actions))
    }

    pub(super) async fn modify_listener_attributes(
        &self,
        arn: &str,
        attributes: &Attributes,
    ) -> Result<(), Error> {
        let pairs = attributes
            .iter()
            .map(|(key, value)| sdk::ListenerAttribute::builder().key(key).value(value).build());
        let request =
            self.elb().modify_listener_attributes().listener_arn(arn).set_attributes(non_empty(pairs));
        self.call(Call::elb("ModifyListenerAttributes", arn), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn add_certificate(&self, arn: &str, certificate: &str) -> Result<(), Error> {
        let request = self
            .elb()
            .add_listener_certificates()
            .listener_arn(arn)
            .certificates(write_certificate(certificate));
        self.call(Call::elb("AddListenerCertificates", arn), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn remove_certificate(&self, arn: &str, certificate: &str) -> Result<(), Error> {
        let request = self
            .elb()
            .remove_listener_certificates()
            .listener_arn(arn)
            .certificates(write_certificate(certificate));
        self.call(Call::elb("RemoveListenerCertificates", arn), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn create_rule(&self, spec: &Rule) -> Result<Output, Error> {
        let call = Call::elb("CreateRule", literal(&spec.listener)).tagged(&spec.tags);
        let request = with_rule!(self, self.elb().create_rule(), spec)
            .listener_arn(literal(&spec.listener))
            .priority(spec.priority.into())
            .set_tags(write_tags(&spec.tags));
        let reply = self.call(call.clone(), || request.clone().send()).await;
        let made = reply.map_err(without_secrets(&spec.actions))?.rules;
        created(&call, "RuleArn", made.into_iter().flatten().find_map(|it| it.rule_arn))
    }

    pub(super) async fn modify_rule(
        &self,
        arn: &str,
        spec: &Rule,
        reset_transforms: bool,
    ) -> Result<(), Error> {
        let request = with_rule!(self, self.elb().modify_rule(), spec)
            .rule_arn(arn)
            .set_reset_transforms(reset_transforms.then_some(true));
        let reply = self.call(Call::elb("ModifyRule", arn), || request.clone().send()).await;
        reply.map(drop).map_err(without_secrets(&spec.actions))
    }

    pub(super) async fn set_rule_priorities(
        &self,
        first: &str,
        priorities: &[(RuleToken, u16)],
    ) -> Result<(), Error> {
        let pairs = priorities.iter().map(|(rule, priority)| {
            sdk::RulePriorityPair::builder().rule_arn(literal(rule)).priority((*priority).into()).build()
        });
        let request = self.elb().set_rule_priorities().set_rule_priorities(non_empty(pairs));
        self.call(Call::elb("SetRulePriorities", first), || request.clone().send()).await.map(drop)
    }
}
