//! Which Ingresses each ALB serves, in the groups that may have several.

use albatross_model::StackId;
use albatross_translate::Snapshot;
use itertools::Itertools;
use serde::Serialize;

use crate::describe;
use crate::manifests::{Diagnostic, Gravity};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alb {
    pub stack: String,
    /// All that are placed on it, each as `namespace/name`.
    pub ingresses: Vec<String>,
    /// Those among them that no ALB of the group has yet.
    pub new: Vec<String>,
    /// Those that come from another.
    pub moving: Vec<String>,
}

pub fn of(objects: &Snapshot, is_planned: impl Fn(&StackId) -> bool) -> Vec<Alb> {
    let rosters = objects
        .rosters
        .iter()
        .filter(|(stack, _)| is_planned(stack))
        .sorted_by_key(|(stack, _)| stack.group());
    let albs = rosters.filter_map(|(stack, roster)| {
        let (mut ingresses, mut new, mut moving) = (Vec::new(), Vec::new(), Vec::new());
        for (name, seat) in roster.admitted(stack.group()?.1) {
            let is_held = StackId::held_by(&seat.ingress.metadata).any(|held| held.is_in_group_of(stack));
            ingresses.push(name.to_string());
            new.extend((!is_held).then(|| name.to_string()));
            moving.extend(seat.company.as_ref().map(|_| name.to_string()));
        }
        (!ingresses.is_empty()).then(|| Alb { stack: describe::stack(stack), ingresses, new, moving })
    });
    albs.collect()
}

pub fn hand_back_warnings(objects: &Snapshot) -> Vec<Diagnostic> {
    let used = objects.rosters.iter().filter_map(|(stack, roster)| {
        stack.group().filter(|(_, number)| *number > 1 && roster.admitted(*number).next().is_some())
    });
    let warning = |group| {
        let message = format!(
            "Ingress group {group} has more than one ALB. After a hand-back, the AWS Load Balancer Controller would \
             add all its members to the first until that is full, and then fail at every change to the group"
        );
        Diagnostic::new(Gravity::Warning, message)
            .fix("before a hand-back, split it into groups that fit one ALB each")
    };
    used.map(|(group, _)| group).dedup().map(warning).collect()
}
