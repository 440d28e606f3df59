//! An accelerator's listeners.

use serde_json::{Value, json};

use super::{edit, find, made_by, not_found, paged, remember};
use crate::account::{Accelerator, AcceleratorListener, PortRange};
use crate::api::{Context, request};
use crate::error::{Result, require};

/// The listener that has this ARN, or that the group with this ARN is part of.
pub(super) fn position(it: &Accelerator, arn: &str) -> Result<usize> {
    it.listeners.iter().position(|one| arn.starts_with(&one.arn)).ok_or_else(|| not_found(arn))
}

request!(Create {
    accelerator_arn: String,
    protocol: String,
    port_ranges: Vec<PortRange>,
    client_affinity: Option<String>,
    idempotency_token: String,
});

pub(super) fn create(cx: &mut Context, request: Create) -> Result<Value> {
    let Create { accelerator_arn: arn, protocol, port_ranges, client_affinity, idempotency_token: token } =
        request;
    let made = made_by(cx, &token);
    if let Some(made) = find(cx, &arn)?.listeners.iter().find(|one| Some(&one.arn) == made.as_ref()) {
        return Ok(json!({ "Listener": made }));
    }
    let own = format!("{arn}/listener/{:08x}", cx.account.next_id("accelerator listener") as u32);
    let client_affinity = client_affinity.unwrap_or_else(|| "NONE".to_owned());
    let new =
        AcceleratorListener { arn: own.clone(), protocol, port_ranges, client_affinity, groups: Vec::new() };
    let reply = edit(cx, &arn, |it| {
        it.listeners.push(new.clone());
        Ok(json!({ "Listener": new }))
    })?;
    remember(cx, token, &own);
    Ok(reply)
}

request!(List { accelerator_arn: String, max_results: Option<u32>, next_token: Option<String> });

pub(super) fn list(cx: &mut Context, request: List) -> Result<Value> {
    let all = find(cx, &request.accelerator_arn)?.listeners.iter().map(|one| (one.arn.clone(), json!(one)));
    paged("Listeners", all, request.max_results, request.next_token)
}

request!(Update {
    listener_arn: String,
    protocol: Option<String>,
    port_ranges: Option<Vec<PortRange>>,
    client_affinity: Option<String>,
});

pub(super) fn update(cx: &mut Context, request: Update) -> Result<Value> {
    edit(cx, &request.listener_arn, |it| {
        let at = position(it, &request.listener_arn)?;
        let one = &mut it.listeners[at];
        one.protocol = request.protocol.unwrap_or(one.protocol.clone());
        one.port_ranges = request.port_ranges.unwrap_or(one.port_ranges.clone());
        one.client_affinity = request.client_affinity.unwrap_or(one.client_affinity.clone());
        Ok(json!({ "Listener": one }))
    })
}

pub(super) fn delete(cx: &mut Context, Update { listener_arn: arn, .. }: Update) -> Result<Value> {
    edit(cx, &arn, |it| {
        let gone = it.listeners.remove(position(it, &arn)?);
        require!(
            gone.groups.is_empty(),
            "AssociatedEndpointGroupFoundException",
            "The listener has an endpoint group"
        );
        Ok(json!({}))
    })
}
