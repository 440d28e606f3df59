//! Global Accelerator. Each write is tried on a copy of its accelerator, which replaces that only if it is valid.

mod groups;
mod listeners;
mod rules;

use serde_json::{Value, json};

use super::{Context, Pair, actions, is_made_of, page, request};
use crate::account::{ACCOUNT_ID, Accelerator, Tags, digest};
use crate::error::{ApiError, Result, require};

actions! {
    malformed: "InvalidArgumentException",
    unknown: "UnknownOperationException",
    "CreateAccelerator" => create,
    "DescribeAccelerator" => describe,
    "ListAccelerators" => list,
    "UpdateAccelerator" => update,
    "DeleteAccelerator" => delete,
    "ListTagsForResource" => list_tags,
    "TagResource" => tag,
    "UntagResource" => untag,
    "CreateListener" => listeners::create,
    "ListListeners" => listeners::list,
    "UpdateListener" => listeners::update,
    "DeleteListener" => listeners::delete,
    "CreateEndpointGroup" => groups::create,
    "DescribeEndpointGroup" => groups::describe,
    "ListEndpointGroups" => groups::list,
    "UpdateEndpointGroup" => groups::update,
    "DeleteEndpointGroup" => groups::delete,
    "AddEndpoints" => groups::add_endpoints,
    "RemoveEndpoints" => groups::remove_endpoints,
}

/// The only region that has the API.
pub(crate) const REGION: &str = "us-west-2";
const INVALID: &str = "InvalidArgumentException";
const OVER_QUOTA: &str = "LimitExceededException";

/// The ARN of the accelerator that a listener or a group is part of.
pub(crate) fn root(arn: &str) -> &str {
    arn.split("/listener/").next().unwrap_or_default()
}

fn not_found(arn: &str) -> ApiError {
    let kind = match arn.matches('/').count() {
        3 => "Listener",
        5 => "EndpointGroup",
        _ => "Accelerator",
    };
    ApiError::new(&format!("{kind}NotFoundException"), format!("{kind} '{arn}' was not found"))
}

fn find<'a>(cx: &'a Context, arn: &str) -> Result<&'a Accelerator> {
    cx.account.accelerators.get(root(arn)).ok_or_else(|| not_found(arn))
}

fn edit(
    cx: &mut Context,
    arn: &str,
    change: impl FnOnce(&mut Accelerator) -> Result<Value>,
) -> Result<Value> {
    let mut after = find(cx, arn)?.clone();
    after.deployed_at = cx.now + cx.settings.accelerator_deployment;
    let reply = change(&mut after)?;
    rules::check(cx, find(cx, arn)?, &after)?;
    cx.account.accelerators.insert(after.arn.clone(), after);
    Ok(reply)
}

/// The ARN that an earlier call with this token made.
fn made_by(cx: &Context, token: &str) -> Option<String> {
    let (arn, at) = cx.account.accelerator_tokens.get(token)?;
    (cx.now < *at + cx.settings.accelerator_token_lifetime).then(|| arn.clone())
}

fn remember(cx: &mut Context, token: String, arn: &str) {
    cx.account.accelerator_tokens.insert(token, (arn.to_owned(), cx.now));
}

fn paged(
    field: &str,
    items: impl Iterator<Item = (String, Value)>,
    most: Option<u32>,
    start: Option<String>,
) -> Result<Value> {
    require!(most.is_none_or(|most| (1..=100).contains(&most)), INVALID, "MaxResults must be from 1 to 100");
    let sorted: std::collections::BTreeMap<_, _> = items.collect();
    let (items, next) = page(sorted, start.as_deref(), most.unwrap_or(10) as usize);
    let mut reply = json!({ field: items });
    next.into_iter().for_each(|next| reply["NextToken"] = next.into());
    Ok(reply)
}

fn show(cx: &Context, it: &Accelerator) -> Value {
    let sets = [("IPv4", &it.ipv4), ("IPv6", &it.ipv6)].into_iter().filter(|(_, all)| !all.is_empty());
    let mut shown = json!({
        "AcceleratorArn": it.arn, "Name": it.name, "DnsName": it.dns_name, "Enabled": it.is_enabled,
        "IpAddressType": if it.is_dual_stack { "DUAL_STACK" } else { "IPV4" },
        "Status": if cx.now < it.deployed_at { "IN_PROGRESS" } else { "DEPLOYED" },
        "IpSets": sets.map(|(family, all)| json!({"IpFamily": family, "IpAddressFamily": family, "IpAddresses": all})).collect::<Vec<_>>(),
    });
    if it.is_dual_stack {
        shown["DualStackDnsName"] = it.dns_name.replacen('.', ".dualstack.", 1).into();
    }
    shown
}

/// `serial` makes the addresses differ from all earlier ones.
fn configure(
    it: &mut Accelerator,
    name: Option<String>,
    address_type: Option<String>,
    serial: u64,
) -> Result<()> {
    it.name = name.unwrap_or(it.name.clone());
    require!(is_made_of(&it.name, 1..=64, ".-_"), INVALID, "The name '{}' is not valid", it.name);
    require!(
        address_type.as_deref().is_none_or(|kind| ["IPV4", "DUAL_STACK"].contains(&kind)),
        INVALID,
        "Unknown IpAddressType"
    );
    it.is_dual_stack = address_type.map_or(it.is_dual_stack, |kind| kind == "DUAL_STACK");
    if it.is_dual_stack == it.ipv6.is_empty() {
        it.ipv6 = (1..=2)
            .filter(|_| it.is_dual_stack)
            .map(|host| format!("2001:db8:{:x}::{host}", serial as u16))
            .collect();
    }
    Ok(())
}

fn as_tags(pairs: Option<Vec<Pair>>) -> Tags {
    pairs.into_iter().flatten().map(|pair| (pair.key, pair.value.unwrap_or_default())).collect()
}

request!(Create {
    name: String,
    ip_address_type: Option<String>,
    ip_addresses: Option<Vec<String>>,
    enabled: Option<bool>,
    idempotency_token: String,
    tags: Option<Vec<Pair>>,
});

fn create(cx: &mut Context, request: Create) -> Result<Value> {
    if let Some(made) =
        made_by(cx, &request.idempotency_token).and_then(|arn| cx.account.accelerators.get(&arn))
    {
        return Ok(json!({ "Accelerator": show(cx, made) }));
    }
    require!(
        cx.account.accelerators.len() < cx.settings.quotas.accelerators,
        OVER_QUOTA,
        "The account has too many accelerators"
    );
    let id = cx.account.uuid("accelerator");
    let mut ipv4 = request.ip_addresses.unwrap_or_default();
    require!(ipv4.len() <= 2, INVALID, "An accelerator has two IPv4 addresses");
    // From the range that is set aside for benchmarks.
    ipv4.extend(
        (ipv4.len()..2)
            .map(|at| format!("198.{}.{}.{}", 18 + at, digest(&id) as u8, (digest(&id) >> 8) as u8)),
    );
    let mut new = Accelerator {
        arn: format!("arn:aws:globalaccelerator::{ACCOUNT_ID}:accelerator/{id}"),
        name: request.name,
        dns_name: format!("a{:016x}.awsglobalaccelerator.com", digest(&id)),
        is_dual_stack: false,
        is_enabled: request.enabled.unwrap_or(true),
        ipv4,
        ipv6: Vec::new(),
        tags: as_tags(request.tags),
        listeners: Vec::new(),
        deployed_at: cx.now + cx.settings.accelerator_deployment,
    };
    configure(&mut new, None, request.ip_address_type, digest(&id))?;
    rules::check(cx, &new, &new)?;
    remember(cx, request.idempotency_token, &new.arn);
    let reply = json!({ "Accelerator": show(cx, &new) });
    cx.account.accelerators.insert(new.arn.clone(), new);
    Ok(reply)
}

request!(Named { accelerator_arn: String });

fn describe(cx: &mut Context, Named { accelerator_arn }: Named) -> Result<Value> {
    Ok(json!({ "Accelerator": show(cx, find(cx, &accelerator_arn)?) }))
}

request!(List { max_results: Option<u32>, next_token: Option<String> });

fn list(cx: &mut Context, request: List) -> Result<Value> {
    let all = cx.account.accelerators.values().map(|it| (it.arn.clone(), show(cx, it)));
    paged("Accelerators", all, request.max_results, request.next_token)
}

request!(Update { accelerator_arn: String, name: Option<String>, ip_address_type: Option<String>, enabled: Option<bool> });

fn update(
    cx: &mut Context,
    Update { accelerator_arn, name, ip_address_type, enabled }: Update,
) -> Result<Value> {
    let serial = cx.account.next_id("accelerator addresses");
    edit(cx, &accelerator_arn, |it| {
        it.is_enabled = enabled.unwrap_or(it.is_enabled);
        configure(it, name, ip_address_type, serial).map(|()| Value::Null)
    })?;
    describe(cx, Named { accelerator_arn })
}

fn delete(cx: &mut Context, Named { accelerator_arn }: Named) -> Result<Value> {
    let it = find(cx, &accelerator_arn)?;
    require!(
        !it.is_enabled && cx.now >= it.deployed_at,
        "AcceleratorNotDisabledException",
        "The accelerator is not disabled"
    );
    require!(it.listeners.is_empty(), "AssociatedListenerFoundException", "The accelerator has a listener");
    cx.account.accelerators.remove(&accelerator_arn);
    Ok(json!({}))
}

request!(Tagging { resource_arn: String, tags: Option<Vec<Pair>>, tag_keys: Option<Vec<String>> });

fn list_tags(cx: &mut Context, request: Tagging) -> Result<Value> {
    let tags =
        find(cx, &request.resource_arn)?.tags.iter().map(|(key, value)| json!({"Key": key, "Value": value}));
    Ok(json!({ "Tags": tags.collect::<Vec<_>>() }))
}

/// Tags are not deployed.
fn retag(cx: &mut Context, arn: &str, change: impl FnOnce(&mut Tags)) -> Result<Value> {
    let deployed_at = find(cx, arn)?.deployed_at;
    edit(cx, arn, |it| {
        it.deployed_at = deployed_at;
        change(&mut it.tags);
        Ok(json!({}))
    })
}

fn tag(cx: &mut Context, request: Tagging) -> Result<Value> {
    retag(cx, &request.resource_arn, |tags| tags.extend(as_tags(request.tags)))
}

fn untag(cx: &mut Context, request: Tagging) -> Result<Value> {
    retag(cx, &request.resource_arn, |tags| {
        tags.retain(|key, _| !request.tag_keys.iter().flatten().any(|it| it == key))
    })
}
