//! Paces the move of hosts from another ALB of the group. The Ingresses of a host change their address together, once
//! this ALB can serve all of them, and the old ALB serves them too until DNS has had time to follow.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{Model, ObjectName, Observed};
use albatross_runtime::Key;
use albatross_translate::Objects;
use futures::future::join_all;
use itertools::Itertools;
use tokio::time::Instant;

use super::Pass;
use super::backends::key_of;
use super::status::{Progress, bindings_of};
use super::takeover::{HEALTH_POLL, patience};
use crate::deploy;
use crate::front_end::{Desired, Owner};

/// A restart begins each wait anew.
#[derive(Default)]
pub(super) struct Moves {
    /// Since when each company has waited only for its targets, by its first member.
    waits: BTreeMap<ObjectName, Instant>,
    /// Since when all of each member's company have shown this ALB's address, by UID.
    published: BTreeMap<String, Instant>,
}

fn shows(member: &Owner, live: &Observed) -> bool {
    let is_ours =
        |shown: &str| live.load_balancers.iter().any(|one| one.dns_name.eq_ignore_ascii_case(shown));
    member.object.hostname().is_some_and(is_ours)
}

impl Pass<'_> {
    /// The members that move here together, by their positions. One that is not among `members` has none.
    fn companies(&self, members: &[Progress]) -> Vec<Vec<Option<usize>>> {
        let Some(roster) = self.context.cluster.roster(self.stack) else { return Vec::new() };
        let positions: BTreeMap<_, _> =
            members.iter().enumerate().map(|(at, one)| (&one.member.id.name, at)).collect();
        let movers =
            members.iter().filter(|one| one.former_stacks.iter().any(|it| it.is_in_group_of(self.stack)));
        let companies = movers.map(|one| {
            let company = roster.seats.get(&one.member.id.name).and_then(|seat| seat.company.as_deref());
            company.unwrap_or(std::slice::from_ref(&one.member.id.name))
        });
        companies
            .unique_by(|company| company.first())
            .map(|company| company.iter().map(|name| positions.get(name).copied()).collect())
            .collect()
    }

    /// Counts no member of a company as arrived until all are, with healthy targets.
    pub(super) async fn hold_back_movers(
        &mut self,
        members: &mut [Progress<'_>],
        model: &Model,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) {
        let waits = std::mem::take(&mut self.memory.moves.waits);
        for company in self.companies(members) {
            let here = company.iter().flatten().map(|at| members[*at].member).collect_vec();
            let Some(first) = here.first().filter(|_| !here.iter().any(|one| shows(one, &outcome.observed)))
            else {
                continue;
            };
            let late = company.iter().find(|at| at.is_none_or(|at| !members[at].has_arrived));
            let why = match late {
                Some(Some(at)) => format!("it does not serve {} yet", members[*at].member.id),
                Some(None) => "an Ingress that shares a host is refused there".to_owned(),
                None => {
                    let obstacles = join_all(
                        here.iter().map(|member| self.obstacle(member, outcome, desired)).collect_vec(),
                    )
                    .await;
                    let bindings =
                        here.iter().flat_map(|member| bindings_of(member, desired, outcome)).collect_vec();
                    let since = self.unhealthy_since(waits.get(&first.id.name));
                    self.memory.moves.waits.insert(first.id.name.clone(), since);
                    let Some(obstacle) = obstacles.into_iter().flatten().next() else { continue };
                    if since.elapsed() >= patience(&bindings, model, &outcome.observed)
                        && self.fails_as_before(&here, outcome, desired).await
                    {
                        continue;
                    }
                    self.look_again_in(HEALTH_POLL.max(since.elapsed() / 10).min(20 * HEALTH_POLL));
                    obstacle
                }
            };
            for member in here {
                self.report.wait(
                    &member.object,
                    format!(
                        "waiting to move to ALB {}, since {why}; taking the consent back calls the move off",
                        self.stack
                    ),
                );
            }
            company.into_iter().flatten().for_each(|at| members[at].has_arrived = false);
        }
    }

    /// Whether each backend that cannot serve here cannot on the old ALB either, so that the move loses no request.
    async fn fails_as_before<'o>(
        &self,
        company: &[&'o Owner],
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> bool {
        let controller = &self.stacks.deployer.binding_controller;
        let of_member =
            |member: &&'o Owner| std::iter::repeat(*member).zip(bindings_of(member, desired, outcome));
        for (member, new) in company.iter().flat_map(of_member).collect_vec() {
            if controller.can_serve(&key_of(new)).await {
                continue;
            }
            for old in self.context.cluster.bindings.list_in(&new.name.namespace) {
                let is_former = deploy::stack_of(&old)
                    .is_some_and(|stack| stack != *self.stack && member.object.holds(&stack));
                if is_former
                    && old.spec.service_ref == new.spec.service_ref
                    && controller.can_serve(&Key::of(&old.metadata)).await
                {
                    return false;
                }
            }
        }
        !company.iter().any(|member| desired.lacks_secret(member))
    }

    /// The UIDs of the movers that their old ALB must still serve.
    pub(super) fn lingering<'o>(&mut self, members: &[Progress<'o>], live: &Observed) -> BTreeSet<&'o str> {
        let (published, mut lingering) = (std::mem::take(&mut self.memory.moves.published), BTreeSet::new());
        let delay =
            self.context.cluster.roster(self.stack).map(|roster| roster.move_delay).unwrap_or_default();
        for company in self.companies(members) {
            let is_published = company.iter().all(|at| at.is_some_and(|at| shows(members[at].member, live)));
            for member in company.into_iter().flatten().map(|at| members[at].member) {
                let since = is_published.then(|| {
                    published.get(member.uid()).copied().unwrap_or_else(|| {
                        let message = format!(
                            "It has moved to ALB {}. Its old ALB serves it for another {} s, while DNS follows",
                            self.stack,
                            delay.as_secs()
                        );
                        self.reconciler.recorder.normal(&member.object.reference(), "Moved", message);
                        Instant::now()
                    })
                });
                self.memory.moves.published.extend(since.map(|since| (member.uid().to_owned(), since)));
                let left = since.map(|since| delay.saturating_sub(since.elapsed()));
                if left.is_none_or(|left| !left.is_zero()) {
                    lingering.insert(member.uid());
                    left.into_iter().for_each(|left| self.look_again_in(left));
                }
            }
        }
        lingering
    }
}
