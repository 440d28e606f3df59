//! Spreads a group over the ALBs that it would get in an empty account.

use std::collections::BTreeMap;

use albatross_model::{ObjectName, ResourceKind, StackId};
use albatross_translate::Objects;
use albatross_translate::ingress::overflow::{self, Group, History, Verdicts};
use albatross_translate::ingress::{GroupBuild, Membership, Outcome};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;

use super::{Builder, as_new};
use crate::commands::render::placeholders::NetworkHints;
use crate::manifests::{Diagnostic, Gravity};

type Members<'a> = Vec<(&'a Ingress, Membership)>;

impl Builder<'_> {
    pub(super) fn place<'m>(&mut self, name: &str, members: &Members<'m>) -> BTreeMap<StackId, Members<'m>> {
        let (settings, hints) = (self.settings, NetworkHints::of_members(&as_new(members)));
        let (live, mut history) = (&BTreeMap::new(), History::default());
        loop {
            let (placement, _) = self.answer_until_built(&hints, |objects, facts| {
                overflow::place(
                    Group { name, settings, objects, live, targets: &|_, _| 0 },
                    facts,
                    &mut history,
                )
            });
            self.objects.set_placement(name, &placement);
            let alb_of =
                |one: &Ingress| self.objects.placed_on(&ObjectName::of(&one.metadata), name).unwrap_or(1);
            let albs = members
                .iter()
                .map(|one| (StackId::of_group(name, alb_of(one.0)), one.clone()))
                .into_group_map();
            let Some(number) = history.next_due(&placement) else {
                if albs.len() > 1 {
                    let message = format!(
                        "group {name} takes {} ALBs, not counting targets; in a cluster, each host that is live stays on its ALB",
                        albs.len()
                    );
                    self.said.push(Diagnostic::new(Gravity::Note, message));
                }
                return albs.into_iter().collect();
            };
            let id = StackId::of_group(name, number);
            let (built, _) = self.build_group(&id, albs.get(&id).map_or(&[], Vec::as_slice));
            history.report(number, verdicts(built));
        }
    }
}

fn verdicts(built: GroupBuild) -> Verdicts {
    let rules = built.origins.iter().filter(|(resource, _)| resource.kind == ResourceKind::Rule);
    let rules = rules.filter_map(|(_, members)| members.first().cloned()).counts().into_iter().collect();
    let mut verdicts = Verdicts { rules, ..Verdicts::default() };
    for (name, member) in built.members {
        match member.outcome {
            Outcome::Current(_) => verdicts.accepted.insert(name),
            _ => member.lacks_room && verdicts.crowded.insert(name),
        };
    }
    verdicts
}
