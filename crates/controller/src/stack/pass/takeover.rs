//! Lets a member that comes from another controller keep that one's address until this stack can serve it, so that
//! DNS does not move early.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_api::status::State;
use albatross_model::observed::{LiveBinding, LiveLoadBalancer};
use albatross_model::{LOAD_BALANCER_ID, LoadBalancerType, Model, Observed};
use albatross_plan::binding::succession::{SHORTEST_WARM_UP, warm_up};
use albatross_translate::Problem;
use futures::future::join_all;
use serde_json::Value;
use tokio::time::Instant;

use super::Pass;
use super::backends::key_of;
use super::mark::Mark;
use super::status::bindings_of;
use crate::deploy;
use crate::front_end::{Desired, Owner, address};

pub(super) const HEALTH_POLL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Takeovers {
    /// The hostnames that this stack has had, and those of the stacks that its members came from. They may be dead,
    /// so they are replaced at once.
    pub own_hostnames: BTreeSet<String>,
    /// Since when each member has waited only for its targets, by UID.
    pub waits: BTreeMap<String, Instant>,
}

impl Takeovers {
    pub fn shows_anothers_address(&self, member: &Owner, model: &Model, live: &Observed) -> bool {
        let is_ours = |shown: &str| {
            let existing = live.existing_albs.iter().map(|alb| &alb.load_balancer);
            // A load balancer that is made again has its old name, and another suffix.
            let name =
                shown.trim_start_matches("internal-").split('.').next().and_then(|it| it.rsplit_once('-'));
            self.own_hostnames.contains(shown)
                || live
                    .load_balancers
                    .iter()
                    .chain(existing)
                    .any(|it| it.dns_name.eq_ignore_ascii_case(shown))
                || name.is_some_and(|(name, _)| {
                    model.load_balancers.values().any(|it| it.name.eq_ignore_ascii_case(name))
                })
        };
        member.object.has_address() && !member.object.hostname().is_some_and(is_ours)
    }
}

impl Pass<'_> {
    /// Of the applied members that show another's address, returns those that may get ours now.
    pub(super) async fn take_over<'o>(
        &mut self,
        arriving: Vec<(&'o Owner, Value)>,
        model: &Model,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> Vec<(&'o Owner, Value)> {
        let (waits, live) = (std::mem::take(&mut self.memory.takeovers.waits), &outcome.observed);
        let serving = address::serving(model, live, LOAD_BALANCER_ID);
        if !serving.is_some_and(LiveLoadBalancer::is_active) || address::is_provisioning(model, live) {
            return Vec::new();
        }
        let obstacles =
            join_all(arriving.iter().map(|(member, _)| self.obstacle(member, outcome, desired))).await;
        let mut due = Vec::new();
        for ((member, addresses), obstacle) in arriving.into_iter().zip(obstacles) {
            let since = self.unhealthy_since(waits.get(member.uid()));
            let patience = patience(&bindings_of(member, desired, outcome), model, live);
            match obstacle {
                Some(obstacle) if since.elapsed() < patience => {
                    let message =
                        format!("waiting to replace another controller's address, since {obstacle}");
                    self.report.wait(&member.object, &message);
                    self.report.mark(&member.object, Mark::new(State::Pending, "Waiting", message));
                    self.memory.takeovers.waits.insert(member.uid().to_owned(), since);
                    self.look_again_in(HEALTH_POLL);
                    continue;
                }
                Some(obstacle) => {
                    let message = format!(
                        "The status now shows this load balancer in place of another controller's address, although \
                         {obstacle} after {} s. Requests that follow it may fail",
                        patience.as_secs()
                    );
                    self.reconciler.recorder.forewarn(&member.object.reference(), "Notice", &message);
                    self.reconciler.recorder.flush().await;
                }
                None => {}
            }
            due.push((member, addresses));
        }
        due
    }

    /// When a wait for healthy targets began. Until the Pods are listed no health is read, so that time does not count.
    pub(super) fn unhealthy_since(&self, noted: Option<&Instant>) -> Instant {
        let counts = self.stacks.deployer.binding_controller.watches().has_all_pods();
        noted.copied().filter(|_| counts).unwrap_or_else(Instant::now)
    }

    /// Why some request to the member would fail now.
    pub(super) async fn obstacle(
        &self,
        member: &Owner,
        outcome: &deploy::Outcome,
        desired: &Desired,
    ) -> Option<String> {
        if desired.lacks_secret(member) {
            return Some("its TLS Secret has given no certificate".to_owned());
        }
        if desired.problems.get(&member.id).into_iter().flatten().any(Problem::is_missing_backend) {
            return Some("one of its backends does not exist".to_owned());
        }
        for binding in bindings_of(member, desired, outcome) {
            if !self.stacks.deployer.binding_controller.can_serve(&key_of(binding)).await {
                return Some(format!("Service {} has no healthy target", binding.spec.service_ref.name));
            }
        }
        None
    }
}

/// The longest that a target of these bindings may need to turn healthy.
pub(super) fn patience(bindings: &[&LiveBinding], model: &Model, live: &Observed) -> Duration {
    let is_http = model.load_balancers.values().all(|it| it.kind == LoadBalancerType::Application);
    let checks = bindings
        .iter()
        .filter_map(|it| Some(&live.target_group(&it.spec.target_group_arn)?.spec.health_check));
    let longest = checks.map(|it| warm_up(is_http, it.interval_seconds, it.healthy_threshold_count)).max();
    longest.unwrap_or(SHORTEST_WARM_UP)
}
