//! Finding the member whose change AWS refused, and keeping it out until it is worth trying again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_build::ingress::Contribution;
use albatross_build::{Fault, Problem};
use albatross_model::{ObjectName, ResourceKey};
use itertools::Itertools;
use tokio::time::Instant;

use super::desire::{Desired, rank};
use super::owner::Owner;
use super::record::Record;
use crate::deploy;

const FIRST_RETRY: Duration = Duration::from_secs(15);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// How long to leave something that a change outside the cluster may mend: half as long as it has been
/// wrong so far, within bounds.
pub(crate) fn retry_delay(wrong_since: Instant) -> Duration {
    (wrong_since.elapsed() / 2).clamp(FIRST_RETRY, LONGEST_RETRY)
}

struct Refusal {
    tried: Contribution,
    problem: Problem,
    is_clash: bool,
    since: Instant,
    retry_at: Instant,
}

/// The versions of members that AWS has refused.
#[derive(Default)]
pub(crate) struct Refusals(BTreeMap<ObjectName, Refusal>);

impl Refusals {
    /// Returns the problem to show.
    pub fn add(
        &mut self,
        owner: &Owner,
        tried: &Contribution,
        resource: &ResourceKey,
        error: &deploy::Error,
    ) -> Problem {
        let earlier = self.0.get(&owner.name).filter(|earlier| earlier.tried == *tried);
        let since = earlier.map_or_else(Instant::now, |earlier| earlier.since);
        let fault = Fault::new(
            format!("AWS refused its {resource}: {error}"),
            "correct that; until then what it had stays live, and this version is tried now and then",
        );
        let problem = owner.object.culprit().at("spec").refusal(fault);
        let refusal = Refusal {
            tried: tried.clone(),
            problem: problem.clone(),
            is_clash: error.is_clash(),
            since,
            retry_at: Instant::now() + retry_delay(since),
        };
        self.0.insert(owner.name.clone(), refusal);
        problem
    }

    /// The members of `desired` that are just as AWS refused them, and not yet due another try.
    pub fn standing(&self, desired: &Desired) -> BTreeMap<ObjectName, Problem> {
        let stands = |(name, refusal): &(&ObjectName, &Refusal)| {
            desired.contribution(name) == Some(&refusal.tried) && refusal.retry_at > Instant::now()
        };
        self.0.iter().filter(stands).map(|(name, refusal)| (name.clone(), refusal.problem.clone())).collect()
    }

    /// Whether the member was refused for something that another load balancer has.
    pub fn clashes(&self, name: &ObjectName) -> bool {
        self.0.get(name).is_some_and(|refusal| refusal.is_clash)
    }

    pub fn keep_only(&mut self, is_wanted: impl Fn(&ObjectName) -> bool) {
        self.0.retain(|name, _| is_wanted(name));
    }

    /// Makes every refused version due, as another member's change may have made room for it.
    pub fn reconsider(&mut self) {
        self.0.values_mut().for_each(|refusal| refusal.retry_at = Instant::now());
    }

    /// How long until a member that is kept out is due another try.
    pub fn retry_in(&self, name: &ObjectName) -> Option<Duration> {
        Some(self.0.get(name)?.retry_at.saturating_duration_since(Instant::now()))
    }
}

/// The members, in the group's order, that have changed and have a part in `resource`.
pub(crate) fn suspects<'a>(
    resource: &ResourceKey,
    staying: &'a [Owner],
    desired: &Desired,
    record: &Record,
) -> Vec<&'a Owner> {
    let involved: Option<BTreeSet<_>> = desired.origins.get(resource).map(|members| members.iter().collect());
    let is_suspect = |owner: &&Owner| {
        let last_good = record.last_good(owner.uid());
        desired.contribution(&owner.name).is_some_and(|tried| Some(tried) != last_good)
            && involved.as_ref().is_some_and(|involved| involved.contains(&owner.name))
            // Keeping a lone newcomer out would protect nobody, and give it nothing to fall back on.
            && (staying.len() > 1 || last_good.is_some())
    };
    staying.iter().filter(is_suspect).sorted_by_key(|owner| rank(owner)).collect()
}
