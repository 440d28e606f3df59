//! The two IAM policies that controllers run under in the field, and the statements for certificates.

use serde_json::Value;

use crate::account::{ACCOUNT_ID, Account, elb_kind};
use crate::error::{ApiError, Result};
use crate::ledger::{Call, Service, strings};
use crate::settings::{Policy, Settings};

const CLUSTER_TAG: &str = "elbv2.k8s.aws/cluster";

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
        Service::Route53 | Service::GlobalAccelerator => (Never, Never),
        Service::Wafv2 if action == "ListWebACLs" => (Never, Never),
        _ => (Always, Always),
    }
}

/// Whether the optional statements for certificates allow a call. They name upstream's tag under either policy.
fn allows_for_certificates(settings: &Settings, account: &Account, call: &Call, unseen: bool) -> bool {
    let (issuance, import) = (settings.allow_certificate_issuance, settings.allow_certificate_import);
    let requested = || sent_tags(&call.params).iter().any(|&(key, _)| key == CLUSTER_TAG);
    let tags = call.params["CertificateArn"].as_str().and_then(|arn| account.tags(arn));
    let owned = !unseen && tags.is_some_and(|tags| tags.contains_key(CLUSTER_TAG));
    match (call.service, call.action.as_str()) {
        (Service::Acm, "ListTagsForCertificate") => issuance || import,
        (Service::Acm, "DeleteCertificate") => (issuance || import) && owned,
        (Service::Acm, "GetCertificate") => import && owned,
        (Service::Acm, "AddTagsToCertificate") => issuance || (import && requested()),
        (Service::Acm, "RequestCertificate") => issuance && requested(),
        (Service::Acm, "ImportCertificate") => import && (requested() || owned),
        (Service::Route53, "ListHostedZones" | "ChangeResourceRecordSets") => issuance,
        _ => false,
    }
}

/// Whether the optional policy for Global Accelerator allows a call.
fn allows_for_accelerators(settings: &Settings, account: &Account, call: &Call) -> bool {
    const KIND: (&str, &str) = ("aga.k8s.aws/resource", "GlobalAccelerator");
    let is_ours =
        |tags: &[(&str, &str)]| tags.contains(&KIND) && tags.iter().any(|&(key, _)| key == CLUSTER_TAG);
    let mut arns = ["AcceleratorArn", "ListenerArn", "EndpointGroupArn", "ResourceArn"]
        .iter()
        .filter_map(|name| call.params[name].as_str());
    let accelerator =
        arns.next().and_then(|arn| account.accelerators.get(crate::api::accelerator::root(arn)));
    let own: Vec<_> =
        accelerator.iter().flat_map(|it| &it.tags).map(|(key, value)| (&**key, &**value)).collect();
    let sent = sent_tags(&call.params);
    let is_untouched = sent.iter().all(|&(key, _)| key != CLUSTER_TAG);
    settings.allow_accelerators
        && call.service == Service::GlobalAccelerator
        && match call.action.as_str() {
            "CreateAccelerator" => is_ours(&sent),
            "TagResource" if is_ours(&sent) => true,
            action => action.starts_with("List") || is_ours(&own) && is_untouched,
        }
}

/// `unseen` says that the call names a resource whose tags IAM cannot see, as it is too young or not ours.
pub(crate) fn authorize(settings: &Settings, account: &Account, call: &Call, unseen: bool) -> Result<()> {
    if settings.denied_actions.contains(&call.action) {
        return Err(refusal(account, call, &call.action));
    }
    let tags_certificate = call.service == Service::Acm && !sent_tags(&call.params).is_empty();
    if tags_certificate && settings.denied_actions.contains("AddTagsToCertificate") {
        return Err(refusal(account, call, "AddTagsToCertificate"));
    }
    let policy = &settings.policy;
    let (key, value) = match policy {
        _ if call.role.is_some() => return Ok(()),
        Policy::AllowAll => return Ok(()),
        Policy::Upstream => (CLUSTER_TAG, None),
        Policy::Kops { cluster } => ("KubernetesCluster", Some(cluster.as_str())),
    };
    let is_ours = |found: &str| value.is_none_or(|value| value == found);
    let sent = sent_tags(&call.params);
    let requested = sent.iter().any(|&(name, found)| name == key && is_ours(found));
    let untouched = sent.iter().all(|&(name, _)| name != key);
    let resources = resources(call);
    // A resource that does not exist has no tags, so a tag condition turns "not found" into a denial.
    let has_tag = |id: &&str| account.tags(id).and_then(|tags| tags.get(key)).is_some_and(|it| is_ours(it));
    let owned = !unseen && resources.iter().all(has_tag);

    let (upstream, kops) = grants(call.service, &call.action, resources.first().copied());
    let allowed = match if *policy == Policy::Upstream { upstream } else { kops } {
        Grant::Never => false,
        Grant::Always => true,
        Grant::Requested => requested,
        Grant::Owned => owned,
        Grant::OwnedAndUntouched => owned && untouched,
    };
    if !allowed
        && !allows_for_certificates(settings, account, call, unseen)
        && !allows_for_accelerators(settings, account, call)
    {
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

pub(crate) fn resources(call: &Call) -> Vec<&str> {
    const NAMES: [&str; 10] = [
        "RuleArn",
        "ListenerArn",
        "TargetGroupArn",
        "LoadBalancerArn",
        "ResourceArns",
        "GroupId",
        "ResourceId",
        "RoleArn",
        "CertificateArn",
        "HostedZoneId",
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
        ("ImportCertificate" | "RequestCertificate", None) => account.arn(service, "certificate/*"),
        (_, Some(id)) if call.service == Service::Route53 => format!("arn:aws:route53:::hostedzone/{id}"),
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
        Service::Elb | Service::Sts | Service::Route53 => ApiError::new("AccessDenied", denial),
        _ => ApiError::new("AccessDeniedException", denial),
    }
}
