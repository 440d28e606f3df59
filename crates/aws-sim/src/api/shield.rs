//! Shield Advanced protections of load balancers.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Context, actions, request};
use crate::account::{LoadBalancer, digest, uuid_from};
use crate::error::{ApiError, Result, require};

actions! {
    malformed: "InvalidParameterException",
    unknown: "UnknownOperationException",
    "GetSubscriptionState" => subscription_state,
    "CreateProtection" => create,
    "DescribeProtection" => describe,
    "DeleteProtection" => delete,
}

const MISSING: &str = "ResourceNotFoundException";

fn subscription_state(cx: &mut Context, _: IgnoredAny) -> Result<Value> {
    Ok(json!({ "SubscriptionState": if cx.account.shield_subscribed { "ACTIVE" } else { "INACTIVE" } }))
}

fn protection_id(balancer: &LoadBalancer) -> String {
    uuid_from(digest(&balancer.arn))
}

request!(Create { name: String, resource_arn: String });

fn create(cx: &mut Context, Create { name, resource_arn: arn }: Create) -> Result<Value> {
    require!(cx.account.shield_subscribed, MISSING, "The subscription does not exist.");
    let balancer = cx.account.load_balancers.get_mut(&arn).filter(|it| it.is_application());
    let balancer = balancer
        .ok_or_else(|| ApiError::new("InvalidResourceException", format!("Unrecognized resource '{arn}'")))?;
    require!(
        balancer.shield_protection.is_none(),
        "ResourceAlreadyExistsException",
        "The protection already exists."
    );
    balancer.shield_protection = Some(name);
    Ok(json!({ "ProtectionId": protection_id(balancer) }))
}

request!(Lookup { protection_id: Option<String>, resource_arn: Option<String> });

fn protected<'a>(cx: &'a mut Context, lookup: Lookup) -> Result<&'a mut LoadBalancer> {
    let mut protected = cx.account.load_balancers.values_mut().filter(|it| it.shield_protection.is_some());
    protected
        .find(|it| {
            lookup.resource_arn.as_ref() == Some(&it.arn) || lookup.protection_id == Some(protection_id(it))
        })
        .ok_or_else(|| ApiError::new(MISSING, "The referenced protection does not exist."))
}

fn describe(cx: &mut Context, lookup: Lookup) -> Result<Value> {
    let it = protected(cx, lookup)?;
    Ok(json!({
        "Protection": { "Id": protection_id(it), "Name": it.shield_protection, "ResourceArn": it.arn },
    }))
}

fn delete(cx: &mut Context, lookup: Lookup) -> Result<Value> {
    protected(cx, lookup)?.shield_protection = None;
    Ok(json!({}))
}
