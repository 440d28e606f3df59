//! The Ingresses that a placement is about, and where each is now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_model::{Action, LoadBalancerType, ObjectName, Observed, StackId};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;

use super::Group;
use super::history::{History, Judgement};
use super::profile::Profile;
use crate::ingress::hosts::{Host, HostIndex};
use crate::ingress::{Class, Member, classify};
use crate::{ObjectKind, ObjectRef, Problem};

/// An Ingress that asks for the group, or holds the finalizer of one of its ALBs.
pub(super) struct Entry {
    pub name: ObjectName,
    pub ingress: Arc<Ingress>,
    pub profile: Arc<Profile>,
    pub is_member: bool,
    pub params: Option<Arc<IngressClassParams>>,
    pub order: i32,
    /// The ALBs whose finalizers it holds, in the order in which it got them.
    pub holds: Vec<u16>,
    pub judgement: Judgement,
    /// The ALB whose address it shows.
    pub shows: Option<u16>,
    /// The ALB that has had it longest. Unset for a newcomer.
    pub origin: Option<u16>,
    /// The ALB that is to serve it.
    pub seat: Option<u16>,
    /// A pass has taken it on and is yet to judge it, so it must stay where it is.
    pub is_in_flight: bool,
    /// The other ALBs that have a host which its current version adds, each with one such host.
    pub conflicts: BTreeMap<u16, Host>,
    pub held: Option<Problem>,
    /// How it can get room, if it lacks some.
    pub way_out: Option<String>,
    pub company: Option<Arc<[ObjectName]>>,
}

impl Entry {
    pub fn all(group: Group, history: &mut History) -> Vec<Self> {
        let mut entries = Vec::new();
        for ingress in group.objects.ingresses_around(group.name) {
            let holds = StackId::held_by(&ingress.metadata)
                .filter_map(|held| held.number_in(group.name))
                .collect_vec();
            let membership = match classify(&ingress, group.objects, group.settings) {
                Class::Ours(membership) if ingress.metadata.deletion_timestamp.is_none() => Some(membership),
                _ => None,
            };
            let membership = membership.filter(|one| one.stack.number_in(group.name).is_some());
            if membership.is_none() && holds.is_empty() {
                continue;
            }
            let name = ObjectName::of(&ingress.metadata);
            let profile = history.profile(&name, &ingress);
            entries.push(Self {
                judgement: history.judgement(&name, &profile),
                is_member: membership.is_some(),
                order: membership.as_ref().map_or(0, |one| one.order),
                params: membership.and_then(|one| one.params),
                shows: shown(&ingress, group),
                origin: None,
                seat: None,
                is_in_flight: false,
                conflicts: BTreeMap::new(),
                held: None,
                way_out: None,
                company: None,
                name,
                ingress,
                profile,
                holds,
            });
        }
        history.keep_only(&entries.iter().map(|one| &one.name).collect());
        // One that is not stored yet is the youngest. The sort is stable, and the list is by name.
        entries.sort_by_cached_key(|one| {
            one.ingress.creation_timestamp().map_or(i64::MAX, |at| at.0.as_second())
        });
        entries
    }

    /// Anyone who may edit an Ingress can give it a finalizer, so one counts only for an ALB that may exist.
    /// `kubectl replace` drops the finalizers, and leaves the address.
    pub fn locate(&mut self, group: Group, most_albs: u16, history: &History) {
        let may_exist = |number: &u16| {
            *number <= most_albs || group.live.get(number).is_some_and(|live| !live.is_empty())
        };
        let mut albs = self.holds.iter().copied().filter(may_exist).collect_vec();
        albs.extend(self.shows.filter(|shown| !albs.contains(shown)));
        for (number, is_accepted) in history.takers(&self.name, &self.profile) {
            if !albs.contains(&number) {
                self.is_in_flight |= !is_accepted;
                albs.push(number);
            }
        }
        (self.origin, self.seat) = (albs.first().copied(), albs.last().copied().filter(|_| self.is_member));
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef { kind: ObjectKind::Ingress, name: self.name.clone() }
    }

    pub fn as_member(&self) -> Member<'_> {
        Member {
            ingress: &self.ingress,
            params: self.params.as_deref(),
            last_good: None,
            may_be_live: false,
            held: None,
        }
    }

    /// The ALBs whose passes have to do with it. One may come twice.
    pub fn albs(&self) -> impl Iterator<Item = u16> {
        self.holds.iter().copied().chain(self.seat).chain(self.origin)
    }

    pub fn is_moving(&self) -> bool {
        self.origin.is_some() && self.seat.is_some() && self.origin != self.seat
    }

    /// Its current version is not what it has in AWS, and more room would not change that.
    pub fn is_refused(&self) -> bool {
        !self.is_member || self.judgement.refused_on.is_some()
    }

    /// Its current version is refused, or lacks room on this ALB.
    pub fn was_turned_down_for(&self, alb: u16) -> bool {
        self.is_refused() || self.judgement.crowded_on.contains(&alb)
    }

    pub fn is_untried(&self) -> bool {
        !self.is_refused() && self.judgement.crowded_on.is_empty()
    }
}

fn shown(ingress: &Ingress, group: Group) -> Option<u16> {
    let addresses = ingress.status.as_ref()?.load_balancer.as_ref()?.ingress.as_ref()?;
    let hostname = addresses.first()?.hostname.as_ref()?;
    let has_it =
        |live: &Observed| live.load_balancers.iter().any(|one| one.dns_name.eq_ignore_ascii_case(hostname));
    group.live.iter().find(|(_, live)| has_it(live)).map(|(number, _)| *number)
}

/// A host that a live rule takes.
pub(super) struct LiveHost {
    pub host: Host,
    /// The resource ID of the stack's target group that it forwards to, if any.
    pub target_group: Option<String>,
}

impl LiveHost {
    pub fn all(group: &str, number: u16, live: &Observed) -> Vec<Self> {
        let key = StackId::of_group(group, number).resource_tag_key();
        let ids: BTreeMap<_, _> =
            live.target_groups.iter().filter_map(|one| Some((&*one.arn, one.tags.get(&key)?))).collect();
        let id_of = |actions: &[Action]| {
            let mut tokens = actions.iter().flat_map(Action::target_groups);
            tokens.find_map(|token| ids.get(token.as_literal()?)).map(|id| (*id).clone())
        };
        let albs = live.load_balancers.iter().filter(|one| one.spec.kind == LoadBalancerType::Application);
        let mut all = Vec::new();
        for listener in albs.flat_map(|one| &one.listeners) {
            for rule in &listener.rules {
                let hosts = Host::of(&rule.spec.conditions).into_iter();
                all.extend(hosts.map(|host| Self { host, target_group: id_of(&rule.spec.actions) }));
            }
            let default = &listener.spec.default_actions;
            if default.iter().any(|action| matches!(action, Action::Forward { .. })) {
                all.push(Self { host: Host::any(), target_group: id_of(default) });
            }
        }
        all
    }
}

/// Splits entries into the sets that must stay together, because a request could be for either's hosts. The sets
/// and their entries keep their order.
pub(super) fn units(entries: impl IntoIterator<Item = (usize, BTreeSet<Host>)>) -> Vec<Vec<usize>> {
    fn root(parents: &mut [usize], mut at: usize) -> usize {
        while parents[at] != at {
            parents[at] = parents[parents[at]];
            at = parents[at];
        }
        at
    }
    let (mut indices, mut parents, mut first_with) = (Vec::new(), Vec::new(), BTreeMap::new());
    let mut by_host = HostIndex::default();
    for (at, (index, hosts)) in entries.into_iter().enumerate() {
        indices.push(index);
        parents.push(at);
        for host in hosts {
            let others = match first_with.get(&host) {
                Some(first) => vec![*first],
                None => {
                    let overlapping =
                        by_host.overlapping(&host).into_iter().map(|(_, other)| *other).collect();
                    by_host.insert(&host, at);
                    first_with.insert(host, at);
                    overlapping
                }
            };
            for other in others {
                let (one, other) = (root(&mut parents, at), root(&mut parents, other));
                parents[one.max(other)] = one.min(other);
            }
        }
    }
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for (at, index) in indices.into_iter().enumerate() {
        units.entry(root(&mut parents, at)).or_default().push(index);
    }
    units.into_values().collect()
}
