//! The two IAM policies that controllers run under in the field.

use serde_json::Value;

use crate::account::{ACCOUNT_ID, Account, elb_kind};
use crate::error::{ApiError, Result};
use crate::ledger::{Call, Service, strings};
use crate::settings::Policy;

/// What a policy asks of a call, in terms of its cluster tag.
#[derive(Clone, Copy)]
enum Grant {
    Never,
    Always,
    /// The request carries the tag.
    Requested,
    /// The resource carries it.
    Owned,
    /// The resource carries it, and the request does not name it.
    OwnedAndUntouched,
}

/// What upstream's policy and kOps's grant.
fn grants(service: Service, action: &str, resource: Option<&str>) -> (Grant, Grant) {
    use Grant::*;
    match service {
        Service::Elb => match action {
            "CreateLoadBalancer" | "CreateTargetGroup" => (Requested, Requested),
            "CreateListener" | "CreateRule" => (Always, Requested),
            "DeleteLoadBalancer" | "DeleteTargetGroup" | "ModifyTargetGroup" => (Owned, Owned),
            "ModifyLoadBalancerAttributes" | "ModifyTargetGroupAttributes" => (Owned, Owned),
            "ModifyListenerAttributes" | "ModifyCapacityReservation" => (Owned, Owned),
            "SetIpAddressType" | "SetSecurityGroups" | "SetSubnets" => (Owned, Owned),
            "ModifyIpPools" => (Owned, Never),
            "DeleteListener" | "DeleteRule" | "ModifyListener" | "ModifyRule" => (Always, Owned),
            "AddListenerCertificates" | "RemoveListenerCertificates" => (Always, Owned),
            "RegisterTargets" | "DeregisterTargets" => (Always, Owned),
            "AddTags" | "RemoveTags" => match resource.and_then(elb_kind) {
                Some("listener" | "listener-rule") => (Always, Owned),
                _ => (OwnedAndUntouched, Owned),
            },
            "DescribeAccountLimits" => (Never, Never),
            _ => (Always, Always),
        },
        Service::Ec2 => match action {
            "DescribeAvailabilityZones" | "DescribeVpcs" | "DescribeSubnets" => (Always, Always),
            "DescribeSecurityGroups" | "DescribeInstances" | "DescribeNetworkInterfaces" => (Always, Always),
            "DescribeRouteTables" => (Always, Never),
            "CreateSecurityGroup" => (Always, Requested),
            "DeleteSecurityGroup" => (Owned, Owned),
            "AuthorizeSecurityGroupIngress" | "RevokeSecurityGroupIngress" => (Always, Owned),
            "CreateTags" | "DeleteTags" if resource.is_some_and(|id| id.starts_with("sg-")) => {
                (OwnedAndUntouched, OwnedAndUntouched)
            }
            _ => (Never, Never),
        },
        Service::Acm if !matches!(action, "ListCertificates" | "DescribeCertificate") => (Never, Never),
        Service::Wafv2 if action == "ListWebACLs" => (Never, Never),
        _ => (Always, Always),
    }
}

pub(crate) fn authorize(policy: &Policy, account: &Account, call: &Call) -> Result<()> {
    let (key, value) = match policy {
        _ if call.role.is_some() => return Ok(()),
        Policy::AllowAll => return Ok(()),
        Policy::Upstream => ("elbv2.k8s.aws/cluster", None),
        Policy::Kops { cluster } => ("KubernetesCluster", Some(cluster.as_str())),
    };
    let is_ours = |found: &str| value.is_none_or(|value| value == found);
    let sent = sent_tags(&call.params);
    let requested = sent.iter().any(|&(name, found)| name == key && is_ours(found));
    let untouched = sent.iter().all(|&(name, _)| name != key);
    let resources = resources(call);
    // A resource that does not exist is left for the action to report.
    let owned = resources
        .iter()
        .filter_map(|id| account.tags(id))
        .all(|it| it.get(key).is_some_and(|it| is_ours(it)));

    let (upstream, kops) = grants(call.service, &call.action, resources.first().copied());
    let allowed = match if *policy == Policy::Upstream { upstream } else { kops } {
        Grant::Never => false,
        Grant::Always => true,
        Grant::Requested => requested,
        Grant::Owned => owned,
        Grant::OwnedAndUntouched => owned && untouched,
    };
    if !allowed {
        return Err(refusal(account, call, &call.action));
    }
    if call.action == "CreateSecurityGroup" && !sent.is_empty() && !requested {
        return Err(refusal(account, call, "CreateTags"));
    }
    Ok(())
}

/// The keys and values that a call sets or removes.
fn sent_tags(params: &Value) -> Vec<(&str, &str)> {
    let lists = [&params["Tags"], &params["Tag"], &params["TagSpecification"][0]["Tag"]];
    let tags = lists.into_iter().filter_map(Value::as_array).flatten();
    let pairs =
        tags.filter_map(|tag| Some((tag["Key"].as_str()?, tag["Value"].as_str().unwrap_or_default())));
    pairs.chain(strings(&params["TagKeys"]).into_iter().map(|key| (key, ""))).collect()
}

fn resources(call: &Call) -> Vec<&str> {
    const NAMES: [&str; 8] = [
        "RuleArn",
        "ListenerArn",
        "TargetGroupArn",
        "LoadBalancerArn",
        "ResourceArns",
        "GroupId",
        "ResourceId",
        "RoleArn",
    ];
    NAMES.iter().filter_map(|name| call.params.get(name)).flat_map(strings).collect()
}

/// AWS's denial of `action`.
pub(crate) fn refusal(account: &Account, call: &Call, action: &str) -> ApiError {
    let service = call.service.name();
    let name = call.params["Name"].as_str().unwrap_or_default();
    let resource = match (call.action.as_str(), resources(call).first()) {
        ("CreateTargetGroup", _) => account.arn(service, &format!("targetgroup/{name}/*")),
        ("CreateLoadBalancer", _) => {
            let kind = if call.params["Type"] == "network" { "net" } else { "app" };
            account.arn(service, &format!("loadbalancer/{kind}/{name}/*"))
        }
        ("CreateSecurityGroup", _) => account.arn(service, "security-group/*"),
        (_, Some(id)) if id.starts_with("sg-") => account.arn(service, &format!("security-group/{id}")),
        (_, Some(arn)) => (*arn).to_owned(),
        (_, None) => "*".to_owned(),
    };
    let denial = format!(
        "User: arn:aws:sts::{ACCOUNT_ID}:assumed-role/controller/session is not authorized to perform: \
         {service}:{action} on resource: {resource} because no identity-based policy allows the \
         {service}:{action} action"
    );
    match call.service {
        Service::Ec2 => ApiError::new(
            "UnauthorizedOperation",
            format!("You are not authorized to perform this operation. {denial}"),
        ),
        Service::Elb | Service::Sts => ApiError::new("AccessDenied", denial),
        _ => ApiError::new("AccessDeniedException", denial),
    }
}
