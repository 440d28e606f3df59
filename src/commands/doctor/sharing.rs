//! Who uses what of each load balancer that namespaces share.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_aws::Aws;
use albatross_controller::binding::Watches;
use albatross_controller::listing;
use albatross_controller::preview::Preview;
use albatross_model::facts::{Answer, Query};
use albatross_model::{Limit, Quota, Quotas, Settings, StackId};
use albatross_translate::ingress::sharing::{MAX_LOAD_BALANCERS, NAMESPACE_RULE_LIMIT, Sharing};
use albatross_translate::{Objects, Snapshot, Usage};
use itertools::Itertools;
use kube::Client;

use super::report::Findings;
use crate::describe;
use crate::terminal::some_of;

const NAMED_NAMESPACES: usize = 5;

pub async fn check(aws: &Aws, client: &Client, settings: &Arc<Settings>) -> anyhow::Result<Findings> {
    let mut findings = Findings::default();
    let preview = Preview::new(client.clone(), settings.clone(), aws.clone()).await?;
    let mut stacks = preview.inventory().stacks().await?;
    stacks.retain(|stack| stack.is_shared() || stack.has_dependents());
    if stacks.is_empty() {
        return Ok(findings);
    }
    let (mut objects, watches) = (listing::load(client, settings).await?, Watches::start(client, settings));
    let has_targets = tokio::time::timeout(super::API_SERVER_PATIENCE, watches.synced()).await.is_ok();
    if !has_targets {
        findings.skip("targets, since Pods, Nodes or EndpointSlices cannot be listed");
    }
    preview.place(&mut objects, has_targets.then_some(&watches)).await?;
    let quotas = match preview.inventory().facts().answer(&Query::Quotas).await {
        Ok(Answer::Quotas(quotas)) => quotas,
        _ => Quotas::default(),
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for stack in stacks
        .into_iter()
        .sorted_by_key(|stack| stack.group().map(|(name, number)| (name.to_owned(), number)))
    {
        let Some(usage) = preview.resumed(&objects, &stack).await?.usage else { continue };
        let usage = usage.with_targets(|service, kind| watches.count_targets(service, kind));
        describe_usage(&mut findings, &stack, &usage, &quotas);
        groups
            .entry(stack.group().map_or(stack.clone(), |(name, _)| StackId::of_group(name, 1)))
            .or_default()
            .push(usage);
    }
    groups.iter().for_each(|(group, albs)| check_terms(&mut findings, group, albs, &objects));
    Ok(findings)
}

fn is_tight(used: usize, limit: usize) -> bool {
    used > Quota::less_headroom(limit)
}

fn describe_usage(findings: &mut Findings, stack: &StackId, usage: &Usage, quotas: &Quotas) {
    for (quota, used) in &usage.total {
        let shares = usage.by_namespace.iter().filter(|((its, _), count)| its == quota && **count > 0);
        let shares = shares
            .sorted_by_key(|(_, count)| Reverse(**count))
            .map(|((_, name), count)| format!("{name} {count}"))
            .collect_vec();
        let limit = match quotas.limit(*quota) {
            Limit::Assumed(limit) if *used > limit => None,
            limit => Some(limit.value()).filter(|_| stack.owns_load_balancer()),
        };
        let of_limit = limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
        let whose = if shares.is_empty() {
            String::new()
        } else {
            format!(": {}", some_of(&shares, NAMED_NAMESPACES))
        };
        let line = format!("{} has {used}{of_limit} {}{whose}", describe::stack(stack), quota.noun());
        if limit.is_some_and(|limit| is_tight(*used, limit)) {
            let way = if stack.has_dependents() {
                "move routes to another Gateway"
            } else {
                "move Ingresses to another ALB"
            };
            let raise = if *quota == Quota::TargetGroups { "" } else { "raise it in Service Quotas, or " };
            findings.add(line, format!("{raise}{way}"));
        } else if !shares.is_empty() {
            findings.note(line);
        }
    }
}

/// The limits that the class sets for a whole group.
fn check_terms(findings: &mut Findings, group: &StackId, albs: &[Usage], objects: &Snapshot) {
    let ingresses = objects.ingresses();
    let members =
        ingresses.iter().filter(|one| StackId::held_by(&one.metadata).any(|held| held.is_in_group_of(group)));
    let (sharing, name) = (Sharing::of(group, objects, members.map(|one| &**one)), describe::stack(group));
    if let Some(most) = sharing.most_albs.filter(|most| is_tight(albs.len(), (*most).into())) {
        findings.add(
            format!("{name} has {} of {most} ALBs", albs.len()),
            format!("raise {} on its class", MAX_LOAD_BALANCERS.as_str()),
        );
    }
    let rules =
        albs.iter().flat_map(|usage| &usage.by_namespace).filter(|((quota, _), _)| *quota == Quota::Rules);
    let rules = rules.map(|((_, namespace), count)| (namespace, *count)).into_grouping_map().sum();
    for ((namespace, used), limit) in rules.into_iter().sorted().cartesian_product(sharing.rule_limit) {
        if is_tight(used, limit) {
            let fix = format!("have it use fewer, or raise {} on the class", NAMESPACE_RULE_LIMIT.as_str());
            findings.add(format!("namespace {namespace} has {used} of its {limit} rules in {name}"), fix);
        }
    }
}
