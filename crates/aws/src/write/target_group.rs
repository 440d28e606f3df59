//! Writes to target groups.

use albatross_model::{Attributes, HealthCheck, IpFamily, TargetGroup};
use albatross_plan::Output;
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::created;
use crate::client::Call;
use crate::wire::target_group::write_matcher;
use crate::wire::{non_empty, spelt, write_tags};
use crate::{Aws, Error};

/// Create and modify take the same settings in unrelated types.
macro_rules! with_health_check {
    ($request:expr, $check:expr) => {
        $request
            .health_check_enabled(true)
            .set_health_check_port($check.port.map(|port| port.to_string()))
            .set_health_check_protocol($check.protocol.map(spelt))
            .set_health_check_path($check.path.clone())
            .set_matcher($check.matcher.as_ref().map(write_matcher))
            .set_health_check_interval_seconds($check.interval_seconds)
            .set_health_check_timeout_seconds($check.timeout_seconds)
            .set_healthy_threshold_count($check.healthy_threshold_count)
            .set_unhealthy_threshold_count($check.unhealthy_threshold_count)
    };
}

impl Aws {
    pub(super) async fn create_target_group(&self, spec: &TargetGroup) -> Result<Output, Error> {
        let call = Call::elb("CreateTargetGroup", &spec.name).tagged(&spec.tags);
        // Regions without IPv6 target groups refuse the parameter, even as `ipv4`.
        let family =
            (spec.ip_address_type == IpFamily::Ipv6).then_some(sdk::TargetGroupIpAddressTypeEnum::Ipv6);
        let request = with_health_check!(self.elb().create_target_group(), spec.health_check)
            .name(&spec.name)
            .vpc_id(self.vpc_id())
            .target_type(spelt(spec.target_type))
            .port(spec.port.into())
            .protocol(spelt(spec.protocol))
            .set_protocol_version(spec.protocol_version.map(spelt))
            .set_ip_address_type(family)
            .set_target_control_port(spec.target_control_port.map(Into::into))
            .set_tags(write_tags(&spec.tags));
        let made = self.call(call.clone(), || request.clone().send()).await?.target_groups;
        created(&call, "TargetGroupArn", made.into_iter().flatten().find_map(|it| it.target_group_arn))
    }

    pub(super) async fn modify_health_check(&self, arn: &str, check: &HealthCheck) -> Result<(), Error> {
        let request = with_health_check!(self.elb().modify_target_group(), check).target_group_arn(arn);
        self.call(Call::elb("ModifyTargetGroup", arn), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn modify_target_group_attributes(
        &self,
        arn: &str,
        attributes: &Attributes,
    ) -> Result<(), Error> {
        let pairs = attributes
            .iter()
            .map(|(key, value)| sdk::TargetGroupAttribute::builder().key(key).value(value).build());
        let request = self
            .elb()
            .modify_target_group_attributes()
            .target_group_arn(arn)
            .set_attributes(non_empty(pairs));
        self.call(Call::elb("ModifyTargetGroupAttributes", arn), || request.clone().send()).await.map(drop)
    }

    pub(super) async fn register_alb(&self, arn: &str, alb: &str, port: u16) -> Result<(), Error> {
        let send = || self.elb().register_targets().target_group_arn(arn).targets(target(alb, port)).send();
        self.call(Call::elb("RegisterTargets", arn), send).await.map(drop)
    }

    pub(super) async fn deregister_alb(&self, arn: &str, alb: &str, port: u16) -> Result<(), Error> {
        let send = || self.elb().deregister_targets().target_group_arn(arn).targets(target(alb, port)).send();
        self.call(Call::elb("DeregisterTargets", arn), send).await.map(drop)
    }
}

fn target(alb: &str, port: u16) -> sdk::TargetDescription {
    sdk::TargetDescription::builder().id(alb).port(port.into()).build()
}
