//! The one read that admitting a TargetGroupBinding needs.

use albatross_model::IpFamily;

use crate::client::Call;
use crate::{Aws, Error};

/// What a binding must agree with, in AWS's spelling: the group may be of a kind that cannot be bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetGroupSummary {
    pub arn: String,
    pub target_type: String,
    pub ip_family: IpFamily,
    pub vpc_id: String,
    pub protocol: String,
}

impl Aws {
    /// Describes anyone's target group, by ARN or by name.
    pub async fn target_group_summary(&self, arn_or_name: &str) -> Result<TargetGroupSummary, Error> {
        let call = || Call::elb("DescribeTargetGroups", arn_or_name);
        let send = || match arn_or_name.starts_with("arn:") {
            true => self.elb().describe_target_groups().target_group_arns(arn_or_name).send(),
            false => self.elb().describe_target_groups().names(arn_or_name).send(),
        };
        let reply = self.call(call(), send).await?;
        let group = reply.target_groups().first().ok_or_else(|| call().incomplete("TargetGroups"))?;
        Ok(TargetGroupSummary {
            arn: group.target_group_arn().ok_or_else(|| call().incomplete("TargetGroupArn"))?.to_owned(),
            target_type: group.target_type().map(ToString::to_string).unwrap_or_default(),
            ip_family: group
                .ip_address_type()
                .and_then(|kind| kind.as_str().parse().ok())
                .unwrap_or_default(),
            vpc_id: group.vpc_id().unwrap_or_default().to_owned(),
            protocol: group.protocol().map(ToString::to_string).unwrap_or_default(),
        })
    }
}
