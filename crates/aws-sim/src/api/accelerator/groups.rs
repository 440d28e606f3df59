//! Endpoint groups and their endpoints. A list that is left out stays as it is, and an empty one clears.

use serde::Deserialize;
use serde_json::{Value, json};

use super::listeners::position;
use super::{edit, find, made_by, not_found, paged, remember};
use crate::account::{Endpoint, EndpointGroup, PortOverride};
use crate::api::{Context, request};
use crate::error::{Result, require};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(in crate::api) struct Configuration {
    endpoint_id: String,
    weight: Option<u32>,
    #[serde(rename = "ClientIPPreservationEnabled")]
    preserves: Option<bool>,
}

fn endpoints(all: Vec<Configuration>) -> Vec<Endpoint> {
    let endpoint = |one: Configuration| Endpoint {
        preserves_client_address: one.preserves.unwrap_or(one.endpoint_id.contains("/app/")),
        weight: one.weight.unwrap_or(128),
        id: one.endpoint_id,
    };
    all.into_iter().map(endpoint).collect()
}

fn edit_group(
    cx: &mut Context,
    arn: &str,
    change: impl FnOnce(&mut EndpointGroup) -> Result<Value>,
) -> Result<Value> {
    edit(cx, arn, |it| {
        let mut groups = it.listeners.iter_mut().flat_map(|one| &mut one.groups);
        change(groups.find(|group| group.arn == arn).ok_or_else(|| not_found(arn))?)
    })
}

fn groups_of<'a>(cx: &'a Context, arn: &str) -> Result<&'a [EndpointGroup]> {
    let it = find(cx, arn)?;
    Ok(&it.listeners[position(it, arn)?].groups)
}

request!(Create {
    listener_arn: String,
    endpoint_group_region: String,
    endpoint_configurations: Option<Vec<Configuration>>,
    traffic_dial_percentage: Option<f64>,
    port_overrides: Option<Vec<PortOverride>>,
    idempotency_token: String,
});

pub(super) fn create(cx: &mut Context, request: Create) -> Result<Value> {
    let (listener, made) = (&request.listener_arn, made_by(cx, &request.idempotency_token));
    let others = groups_of(cx, listener)?;
    if let Some(made) = others.iter().find(|group| Some(&group.arn) == made.as_ref()) {
        return Ok(json!({ "EndpointGroup": made }));
    }
    let is_taken = others.iter().any(|group| group.region == request.endpoint_group_region);
    require!(!is_taken, "EndpointGroupAlreadyExistsException", "The listener has a group for that region");
    let new = EndpointGroup {
        arn: format!("{listener}/endpoint-group/{:012x}", cx.account.next_id("endpoint group") >> 16),
        region: request.endpoint_group_region,
        traffic_dial_percentage: request.traffic_dial_percentage.unwrap_or(100.0),
        port_overrides: request.port_overrides.unwrap_or_default(),
        endpoints: endpoints(request.endpoint_configurations.unwrap_or_default()),
    };
    let reply = edit(cx, listener, |it| {
        let at = position(it, listener)?;
        it.listeners[at].groups.push(new.clone());
        Ok(json!({ "EndpointGroup": new }))
    })?;
    remember(cx, request.idempotency_token, &new.arn);
    Ok(reply)
}

request!(List { listener_arn: String, max_results: Option<u32>, next_token: Option<String> });

pub(super) fn list(cx: &mut Context, request: List) -> Result<Value> {
    let all = groups_of(cx, &request.listener_arn)?.iter().map(|group| (group.arn.clone(), json!(group)));
    paged("EndpointGroups", all, request.max_results, request.next_token)
}

request!(Update {
    endpoint_group_arn: String,
    endpoint_configurations: Option<Vec<Configuration>>,
    endpoint_identifiers: Option<Vec<Configuration>>,
    traffic_dial_percentage: Option<f64>,
    port_overrides: Option<Vec<PortOverride>>,
});

pub(super) fn describe(cx: &mut Context, Update { endpoint_group_arn: arn, .. }: Update) -> Result<Value> {
    Ok(
        json!({ "EndpointGroup": groups_of(cx, &arn)?.iter().find(|group| group.arn == arn).ok_or_else(|| not_found(&arn))? }),
    )
}

pub(super) fn update(cx: &mut Context, request: Update) -> Result<Value> {
    for Configuration { endpoint_id: id, .. } in request.endpoint_configurations.iter().flatten() {
        let is_local = id.starts_with(&cx.account.arn("elasticloadbalancing", ""));
        require!(
            !is_local || cx.account.load_balancers.contains_key(id),
            super::INVALID,
            "The endpoint '{id}' does not exist"
        );
    }
    edit_group(cx, &request.endpoint_group_arn, |group| {
        group.endpoints = request.endpoint_configurations.map_or(group.endpoints.clone(), endpoints);
        group.traffic_dial_percentage =
            request.traffic_dial_percentage.unwrap_or(group.traffic_dial_percentage);
        group.port_overrides = request.port_overrides.unwrap_or(group.port_overrides.clone());
        Ok(json!({ "EndpointGroup": group }))
    })
}

pub(super) fn delete(cx: &mut Context, Update { endpoint_group_arn: arn, .. }: Update) -> Result<Value> {
    edit(cx, &arn, |it| {
        let at = position(it, &arn)?;
        let gone = it.listeners[at].groups.extract_if(.., |group| group.arn == arn).next();
        gone.map(|_| json!({})).ok_or_else(|| not_found(&arn))
    })
}

pub(super) fn add_endpoints(cx: &mut Context, request: Update) -> Result<Value> {
    edit_group(cx, &request.endpoint_group_arn, |group| {
        let new = endpoints(request.endpoint_configurations.unwrap_or_default());
        require!(!new.is_empty(), super::INVALID, "EndpointConfigurations is empty");
        group.endpoints.extend(new.clone());
        Ok(json!({ "EndpointGroupArn": group.arn, "EndpointDescriptions": new }))
    })
}

pub(super) fn remove_endpoints(cx: &mut Context, request: Update) -> Result<Value> {
    edit_group(cx, &request.endpoint_group_arn, |group| {
        for Configuration { endpoint_id: id, .. } in request.endpoint_identifiers.unwrap_or_default() {
            let gone = group.endpoints.extract_if(.., |one| one.id == id).next();
            require!(gone.is_some(), super::INVALID, "The group has no endpoint '{id}'");
        }
        Ok(json!({}))
    })
}
