//! Places a group that may have several ALBs, from the cluster and from what is live on each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_aws::{Error, Inventory, failed_answer};
use albatross_model::facts::{Answer, Query};
use albatross_model::{Facts, ObjectName, Observed, StackId};
use albatross_runtime::blocking;
use albatross_translate::ingress::overflow::{self, Group, History, Placement, Served};
use futures::future::try_join_all;

use crate::binding::Watches;
use crate::front_end::{Owner, View};
use crate::stack::record::Record;

/// It makes no call, so that a group with one ALB does not wait for the whole account to be read.
pub(crate) fn has_further_alb(group: &str, inventory: &Inventory) -> bool {
    inventory.albs_of(group).iter().any(|number| *number > 1)
}

/// Reads each of a group's ALBs. Those that are `busy` have a pass, which keeps them up to date.
pub(crate) async fn observe(
    group: &str,
    inventory: &Inventory,
    busy: &BTreeSet<u16>,
) -> Result<BTreeMap<u16, Observed>, Error> {
    let numbers = inventory.stacks().await?.into_iter().filter_map(|stack| stack.number_in(group));
    let observe = |number| async move {
        let stack = StackId::of_group(group, number);
        Ok((
            number,
            if busy.contains(&number) { inventory.peek(&stack) } else { inventory.observe(&stack).await? },
        ))
    };
    Ok(try_join_all(numbers.map(observe)).await?.into_iter().collect())
}

/// The last good versions of a stack's owners.
pub(crate) fn served(owners: &[Owner], record: &Record) -> BTreeMap<ObjectName, Arc<Served>> {
    let served = |owner: &Owner| {
        let good = record.last_good(owner.uid())?.of_ingress()?;
        Some((owner.id.name.clone(), Arc::new(Served::of(owner.uid(), good))))
    };
    owners.iter().filter_map(served).collect()
}

/// A look-up that fails only makes the estimates rougher. Without `watches`, targets are not counted.
pub(crate) async fn place(
    (name, live): (&str, &BTreeMap<u16, Observed>),
    View { objects, settings }: View<'_>,
    (inventory, watches): (&Inventory, Option<&Watches>),
    history: &mut History,
) -> Placement {
    let targets =
        &|service: &_, target_type| watches.map_or(0, |all| all.count_targets(service, target_type));
    let mut facts = Facts::default();
    if let Some(quotas) = inventory.facts().known_quotas() {
        facts.insert(Query::Quotas, Answer::Quotas(quotas));
    }
    loop {
        let needs = match blocking(|| {
            overflow::place(Group { name, settings, objects, live, targets }, &facts, history)
        }) {
            Ok(placement) => return placement,
            Err(needs) => needs,
        };
        for query in needs {
            let answer = inventory.facts().answer(&query).await;
            facts.insert(query, answer.unwrap_or_else(|error| failed_answer(&error)));
        }
    }
}
