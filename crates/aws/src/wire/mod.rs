//! Translates between the SDK's types and the model's. Any field of a reply may be missing.

pub(crate) mod action;
pub(crate) mod condition;
pub(crate) mod ec2;
pub(crate) mod listener;
pub(crate) mod load_balancer;
pub(crate) mod target_group;
#[cfg(test)]
mod tests;

use std::str::FromStr;

use albatross_model::{Tags, Token};
use aws_sdk_elasticloadbalancingv2::types as sdk;

/// Text, or an SDK enum's spelling; empty if it is missing.
fn text(value: Option<impl AsRef<str>>) -> String {
    value.map(|value| value.as_ref().to_owned()).unwrap_or_default()
}

fn parsed<T: FromStr>(value: Option<impl AsRef<str>>) -> Option<T> {
    value?.as_ref().parse().ok()
}

fn port(number: Option<i32>) -> Option<u16> {
    number?.try_into().ok()
}

/// The SDK's enum that is spelt like ours.
pub(crate) fn spelt<T: From<&'static str>>(value: impl Into<&'static str>) -> T {
    value.into().into()
}

/// The SDK sends an empty list as a parameter of its own, which AWS does not always take as absent.
pub(crate) fn non_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// The ARN or ID of a resolved token. An unresolved one is empty, which AWS refuses.
pub(crate) fn literal<K>(token: &Token<K>) -> &str {
    token.as_literal().unwrap_or_default()
}

/// The name in the ARN of a load balancer or a target group.
pub(crate) fn name_in_arn(arn: &str) -> Option<&str> {
    arn.rsplit('/').nth(1)
}

/// Tags or attributes, from their keys and values.
pub(crate) fn read_pairs<T>(
    list: Option<Vec<T>>,
    pair: impl Fn(T) -> (Option<String>, Option<String>),
) -> Tags {
    list.into_iter().flatten().map(pair).filter_map(|(key, value)| Some((key?, text(value)))).collect()
}

pub(crate) fn write_tags(tags: &Tags) -> Option<Vec<sdk::Tag>> {
    non_empty(tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()))
}
