//! Who uses what of each shared ALB, going by what its Ingresses ask for.

use std::collections::BTreeMap;

use albatross_model::{Settings, StackId};
use albatross_translate::ingress::sharing::Sharing;
use albatross_translate::ingress::{self, Class, Member, overflow};
use albatross_translate::{Objects, Snapshot};
use itertools::Itertools;
use kube::ResourceExt;
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Share {
    group: String,
    /// The ALB's number in its group.
    load_balancer: u16,
    namespace: String,
    ingresses: usize,
    rules: usize,
    target_groups: usize,
    /// The most rules that the namespace may have in the whole group.
    rule_limit: Option<usize>,
}

/// An Ingress counts for each ALB whose finalizer it holds.
pub fn shares(objects: &Snapshot, settings: &Settings) -> Vec<Share> {
    let ingresses = objects.ingresses();
    let held =
        ingresses.iter().flat_map(|one| StackId::held_by(&one.metadata).map(move |stack| (stack, &**one)));
    let held = held
        .filter_map(|(stack, one)| stack.group().map(|(group, number)| (group.to_owned(), (number, one))));
    let mut shares = BTreeMap::<_, Share>::new();
    for (group, members) in held.into_group_map() {
        let rule_limit =
            Sharing::of(&StackId::of_group(&group, 1), objects, members.iter().map(|(_, one)| *one))
                .rule_limit;
        let params = members.iter().map(|(_, one)| match ingress::classify(one, objects, settings) {
            Class::Ours(membership) => membership.params,
            _ => None,
        });
        let params = params.collect_vec();
        let all = members.iter().zip(&params).map(|((number, ingress), params)| {
            (
                *number,
                Member { ingress, params: params.as_deref(), last_good: None, may_be_live: true, held: None },
            )
        });
        let has_ssl_redirect = all.clone().any(|(_, member)| member.asks_for_ssl_redirect());
        for (load_balancer, member) in all {
            let namespace = member.ingress.namespace().unwrap_or_default();
            let key = (group.clone(), load_balancer, namespace.clone());
            let new =
                || Share { group: group.clone(), load_balancer, namespace, rule_limit, ..Share::default() };
            let (share, [rules, target_groups]) = (
                shares.entry(key).or_insert_with(new),
                overflow::asked_of_an_alb(&member, objects, settings, has_ssl_redirect),
            );
            share.ingresses += 1;
            share.rules += rules;
            share.target_groups += target_groups;
        }
    }
    shares.into_values().collect()
}

pub fn table(shares: &[Share]) -> String {
    let cells = |one: &Share| {
        let limit = one.rule_limit.map(|limit| limit.to_string()).unwrap_or_default();
        let [alb, ingresses, rules, groups] =
            [one.load_balancer.into(), one.ingresses, one.rules, one.target_groups].map(|n| n.to_string());
        [crate::terminal::printable(&one.group), alb, one.namespace.clone(), ingresses, rules, groups, limit]
    };
    let heading = ["GROUP", "ALB", "NAMESPACE", "INGRESSES", "RULES", "TARGET GROUPS", "RULE LIMIT"];
    super::rows::columns(heading, shares.iter().map(cells))
}
