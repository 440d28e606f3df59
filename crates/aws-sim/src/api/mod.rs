//! The actions. Those that a controller calls check everything first, so a refused call leaves no trace.

pub(crate) mod accelerator;
pub(crate) mod acm;
pub(crate) mod ec2;
pub(crate) mod elb;
pub(crate) mod route53;
mod shield;
pub(crate) mod sts;
mod waf;

use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::account::Account;
use crate::error::{ApiError, Result};
use crate::ledger::{Service, is_write};
use crate::settings::Settings;
use crate::traffic::Backends;
use crate::wire::Params;

/// What an action works on.
pub(crate) struct Context<'a> {
    pub account: &'a mut Account,
    pub settings: &'a Settings,
    pub backends: &'a Backends,
    pub now: Instant,
    /// The role that the caller has assumed.
    pub role: Option<String>,
}

/// Declares a request, whose fields are in Pascal case on the wire.
macro_rules! request {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "PascalCase")]
        pub(in crate::api) struct $name { $($fields)* }
    };
}

/// Declares a service's `dispatch`, which gives each action's request to its handler.
macro_rules! actions {
    (malformed: $malformed:literal, unknown: $unknown:literal, $($action:literal => $handler:path,)+) => {
        pub(in crate::api) fn dispatch(
            cx: &mut $crate::api::Context,
            action: &str,
            params: &serde_json::Value,
        ) -> $crate::error::Result<serde_json::Value> {
            match action {
                $($action => $handler(cx, $crate::api::parse(params, $malformed)?),)+
                _ => $crate::error::refuse!($unknown, "aws-sim does not simulate the action '{action}'"),
            }
        }
    };
}

use {actions, request};

pub(crate) fn dispatch(cx: &mut Context, service: Service, action: &str, params: &Value) -> Result<Value> {
    let dispatch = match service {
        Service::Elb => elb::dispatch,
        Service::Ec2 => ec2::dispatch,
        Service::Acm => acm::dispatch,
        Service::Route53 => route53::dispatch,
        Service::Wafv2 => waf::v2::dispatch,
        Service::WafRegional => waf::classic::dispatch,
        Service::Shield => shield::dispatch,
        Service::GlobalAccelerator => accelerator::dispatch,
        Service::Sts => sts::dispatch,
    };
    let run = |cx: &mut Context| dispatch(cx, action, params);
    match service {
        Service::Acm | Service::Route53 => acm::lifecycle::up_to_date(cx, run),
        Service::Elb if is_write(action) => {
            acm::lifecycle::advance(cx);
            acm::usage::noting_detachments(cx, run)
        }
        _ => run(cx),
    }
}

fn parse<T: DeserializeOwned>(params: &Value, code: &str) -> Result<T> {
    T::deserialize(Params(params)).map_err(|error| ApiError::new(code, error.to_string()))
}

/// A tag or an attribute.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Pair {
    key: String,
    value: Option<String>,
}

/// Whether text may be a tag's key or value in ELBv2 or ACM.
fn is_tag_text(text: &str, length: usize) -> bool {
    text.chars().count() <= length && text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
}

/// One page of items that are sorted by key, and the key that the next page starts at.
fn page<K: AsRef<str>, T>(
    items: impl IntoIterator<Item = (K, T)>,
    start: Option<&str>,
    size: usize,
) -> (Vec<T>, Option<String>) {
    let mut items = items.into_iter().skip_while(|(key, _)| start.is_some_and(|start| key.as_ref() < start));
    let page = items.by_ref().take(size).map(|(_, item)| item).collect();
    (page, items.next().map(|(key, _)| key.as_ref().to_owned()))
}

/// Whether text has a length in this range, and only letters, digits and the given punctuation.
fn is_made_of(text: &str, length: std::ops::RangeInclusive<usize>, punctuation: &str) -> bool {
    length.contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
