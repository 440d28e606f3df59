//! Host ownership: a rule may take requests for a host only with the leave of the namespace that served it first.
//!
//! Each host, wildcard or regular expression that a namespace has rules for is a claim. Claims are ordered by their
//! arrival, which the record keeps. A claim needs the leave of each earlier one that it overlaps, unless that one is
//! itself a guest on those hosts.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{Action, Condition};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::Ingress;

use super::agree::{Group, Halt, Included, Obstacle, halt_for};
use crate::annotations::Annotations;
use crate::controls::SHARE_HOSTS_WITH;
use crate::ingress::Contribution;
use crate::ingress::contribution::path_field;
use crate::ingress::hosts::{Host, HostIndex};
use crate::ingress::matching::canonical;
use crate::{Fault, Field, ObjectKind, Problem, Report};

/// One route or default backend of an included member, for one of its hosts.
struct Use<'g, 'a> {
    member: &'g Included<'a>,
    field: String,
    host: Host,
    /// It takes no request that it could not take before.
    is_live: bool,
}

/// When a namespace came to a host, earliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Arrival {
    Recorded(u32),
    /// It is served, and no record says since when.
    Unrecorded,
    New,
}

struct Claim<'a> {
    namespace: &'a str,
    host: Host,
    arrival: Arrival,
    /// Some member that has it is not at its current version, so its record cannot be rewritten.
    is_fixed: bool,
    shared_with: BTreeSet<String>,
    /// The oldest Ingress that has it, with its index. Unset in a namespace that is not watched.
    holder: Option<(usize, &'a Ingress)>,
}

impl Claim<'_> {
    /// Where the record does not tell, whoever shares is taken for the owner, and else the older Ingress.
    fn order(&self) -> impl Ord + use<> {
        (self.arrival, self.holder.is_some(), self.shared_with.is_empty(), self.holder.map(age))
    }

    fn who(&self) -> String {
        match self.holder.and_then(|(_, ingress)| ingress.metadata.name.as_ref()) {
            Some(name) => format!("Ingress {}/{name}", self.namespace),
            None => format!("an Ingress of namespace {}", self.namespace),
        }
    }
}

/// One that is not stored yet is the youngest.
fn age((_, ingress): (usize, &Ingress)) -> (bool, Option<i64>) {
    let created = ingress.metadata.creation_timestamp.as_ref().map(|at| at.0.as_second());
    (created.is_none(), created)
}

/// The claims of a group, earliest first.
#[derive(Default)]
pub(super) struct HostOwners<'g, 'a> {
    uses: Vec<Use<'g, 'a>>,
    claims: Vec<Claim<'a>>,
    by_host: HostIndex<usize>,
    positions: BTreeMap<(&'a str, Host), usize>,
}

/// A live rule, or a default action if it has no conditions.
struct LiveRoute<'a> {
    conditions: Vec<Condition>,
    action: &'a Action,
    /// The resource ID of the target group that it forwards to, if that is one of the stack's.
    target_group: Option<&'a str>,
}

impl<'a> LiveRoute<'a> {
    fn namespace(&self) -> Option<&'a str> {
        Some(self.target_group?.split_once('/')?.0)
    }
}

/// The routes of a version, and last its default backend. Each has its field, its conditions and its action.
fn routes(used: &Contribution) -> impl Iterator<Item = (String, Vec<Condition>, Option<&Action>)> {
    let routes = used
        .routes
        .iter()
        .map(|it| (path_field(it.position), canonical(&it.conditions), it.backend.action.as_ref()));
    let default = used
        .default_backend
        .iter()
        .map(|it| ("spec.defaultBackend".to_owned(), Vec::new(), it.action.as_ref()));
    routes.chain(default)
}

impl<'a> Group<'a> {
    pub fn check_hosts(&self) -> Result<(), Halt> {
        if !self.own().any(|member| member.is_changed) {
            return Ok(());
        }
        let owners = self.host_owners();
        let new = owners.uses.iter().filter(|one| one.member.is_changed && !one.is_live);
        halt_for(new.filter_map(|one| {
            let owner = owners.objector(one)?;
            let fault = Fault::new(format!("it {}", trespass(one, owner)), way_out(one, owner));
            let obstacle = owner.holder.map_or(Obstacle::Settings, |(index, _)| Obstacle::Member(index));
            Some(one.member.blame(one.member.place(&Field::Path(one.field.clone())).refusal(fault), obstacle))
        }))
    }

    /// Empty unless hosts have owners.
    pub fn host_owners(&self) -> HostOwners<'_, 'a> {
        if !self.context.sharing.has_host_ownership || self.is_recall {
            return HostOwners::default();
        }
        let (live, mut claims, mut uses) = (self.live_routes(), Claims::default(), Vec::new());
        let mut by_conditions = BTreeMap::<_, Vec<_>>::new();
        live.iter().for_each(|one| by_conditions.entry(&one.conditions).or_default().push(one));
        let live_hosts: BTreeSet<_> = live
            .iter()
            .flat_map(|one| {
                Host::of(&one.conditions).into_iter().filter_map(|host| Some((one.namespace()?, host)))
            })
            .collect();
        let mut recorded = BTreeMap::<_, BTreeSet<_>>::new();
        for good in self.own().filter_map(|member| member.last_good) {
            routes(good).for_each(|(_, conditions, _)| {
                _ = recorded.entry(conditions).or_default().insert(good.namespace())
            });
        }
        // AWS does not say whose a rule is unless it forwards. If no record does, any member that asks for it may have it.
        let has_live = |used: &Contribution,
                        is_unrecorded: bool,
                        conditions: &Vec<Condition>,
                        action: Option<&Action>| {
            let (prefix, holders) = (format!("{}-", used.ingress), recorded.get(conditions));
            by_conditions.get(conditions).into_iter().flatten().any(|one| match one.target_group {
                Some(id) => {
                    id.starts_with(&prefix) && holders.is_none_or(|all| !all.contains(used.namespace()))
                }
                None => is_unrecorded && action == Some(one.action) && holders.is_none(),
            })
        };
        for member in self.own() {
            let Included { used, last_good, may_be_live, .. } = *member;
            let seat = self.context.roster.seats.get(&member.name());
            // A member that moves here keeps the rights that it has on its old ALB.
            let former = seat.and_then(|seat| seat.former.as_deref()).filter(|_| last_good.is_none());
            let had = last_good.into_iter().flat_map(routes).map(|(_, conditions, _)| conditions);
            let had: BTreeSet<_> =
                had.chain(former.into_iter().flat_map(|it| it.conditions.clone())).collect();
            let had_hosts: BTreeSet<_> = had.iter().flat_map(|conditions| Host::of(conditions)).collect();
            let good = last_good.or(former.map(|it| &it.shared));
            let takes_more = good.is_some_and(|good| {
                used.order < good.order || used.ports.keys().any(|port| !good.ports.contains_key(port))
            });
            let shared_with = shared_with(member.ingress);
            for (field, conditions, action) in routes(used) {
                let is_live = had.contains(&conditions)
                    || may_be_live && has_live(used, last_good.is_none(), &conditions, action);
                for host in Host::of(&conditions) {
                    let is_served = is_live
                        || live_hosts.contains(&(used.namespace(), host.clone()))
                        || seat.is_some_and(|seat| seat.former_hosts.contains(&host));
                    let arrival = match good.filter(|_| had_hosts.contains(&host)) {
                        Some(good) => {
                            Arrival::Recorded(good.arrivals.get(host.key()).copied().unwrap_or_default())
                        }
                        None if is_served => Arrival::Unrecorded,
                        None => Arrival::New,
                    };
                    let holder = Some((member.index, member.ingress));
                    claims.add(used.namespace(), &host, arrival, holder, &shared_with).is_fixed |=
                        !member.is_current;
                    uses.push(Use { member, field: field.clone(), host, is_live: is_live && !takes_more });
                }
            }
        }
        for one in self.refused.iter().filter(|one| one.is_unrecorded() && !one.is_sibling) {
            let (known, prefix) = (one.known(), format!("{}-", one.name()));
            let forwards =
                live.iter().filter(|route| route.target_group.is_some_and(|id| id.starts_with(&prefix)));
            let others =
                routes(known).filter(|(_, conditions, action)| has_live(known, true, conditions, *action));
            let all = forwards
                .map(|route| route.conditions.clone())
                .chain(others.map(|(_, conditions, _)| conditions));
            let shared_with = shared_with(one.ingress);
            for host in all.flat_map(|conditions| Host::of(&conditions)) {
                claims.add(
                    one.namespace(),
                    &host,
                    Arrival::Unrecorded,
                    Some((one.index, one.ingress)),
                    &shared_with,
                );
            }
        }
        let watched = self.context.settings.watch_namespace.as_deref();
        for (namespace, host) in
            live_hosts.iter().filter(|(namespace, _)| watched.is_some_and(|it| it != *namespace))
        {
            claims.add(namespace, host, Arrival::Recorded(0), None, &[]);
        }
        claims.into_owners(uses)
    }

    fn live_routes(&self) -> Vec<LiveRoute<'a>> {
        let route = |conditions: &[Condition], actions: &'a [Action]| {
            let action = actions.last()?;
            Some(LiveRoute {
                conditions: canonical(conditions),
                action,
                target_group: self.first_own_target_group(action),
            })
        };
        let of_listeners = self.context.live.listeners().flat_map(|listener| {
            let rules = listener.rules.iter().map(|rule| route(&rule.spec.conditions, &rule.spec.actions));
            let default = route(&[], &listener.spec.default_actions);
            rules
                .chain([default.filter(|one| *one.action != Action::plain_response(404, None))])
                .collect_vec()
        });
        of_listeners.flatten().collect()
    }
}

fn shared_with(ingress: &Ingress) -> Vec<String> {
    let report = Report::default();
    Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report)
        .get(&SHARE_HOSTS_WITH)
        .unwrap_or_default()
}

/// Gathers one claim for each namespace and host.
#[derive(Default)]
struct Claims<'a>(BTreeMap<(&'a str, Host), Claim<'a>>);

impl<'a> Claims<'a> {
    fn add(
        &mut self,
        namespace: &'a str,
        host: &Host,
        arrival: Arrival,
        holder: Option<(usize, &'a Ingress)>,
        shared_with: &[String],
    ) -> &mut Claim<'a> {
        let new = || Claim {
            namespace,
            host: host.clone(),
            arrival,
            is_fixed: false,
            shared_with: BTreeSet::new(),
            holder,
        };
        let claim = self.0.entry((namespace, host.clone())).or_insert_with(new);
        claim.arrival = claim.arrival.min(arrival);
        claim.holder = claim.holder.into_iter().chain(holder).min_by_key(|one| age(*one));
        claim.shared_with.extend(shared_with.iter().cloned());
        claim
    }

    /// A recorded arrival above 0 tells of a claim just before it. If no record has that one, it is taken to be an
    /// unrecorded claim's, such as that of an owner which has renamed its Ingress.
    fn fill_gaps(claims: &mut [Claim]) {
        let mut recorded = HostIndex::default();
        for (at, claim) in claims.iter().enumerate() {
            if let Arrival::Recorded(number) = claim.arrival {
                recorded.insert(&claim.host, (number, at));
            }
        }
        let beside = |claim: &Claim| {
            let all = recorded.overlapping(&claim.host).into_iter().map(|(_, other)| *other);
            all.filter(|(_, at)| claims[*at].namespace != claim.namespace).collect_vec()
        };
        let gap_before = |(number, at): (u32, usize)| {
            number.checked_sub(1).filter(|gap| beside(&claims[at]).iter().all(|(other, _)| other != gap))
        };
        let unrecorded = claims.iter().enumerate().filter(|(_, claim)| claim.arrival == Arrival::Unrecorded);
        let gaps = unrecorded
            .filter_map(|(at, claim)| Some((at, beside(claim).into_iter().filter_map(gap_before).min()?)));
        for (at, gap) in gaps.collect_vec() {
            claims[at].arrival = Arrival::Recorded(gap);
        }
    }

    fn into_owners<'g>(self, uses: Vec<Use<'g, 'a>>) -> HostOwners<'g, 'a> {
        let mut claims = self.0.into_values().collect_vec();
        Self::fill_gaps(&mut claims);
        claims.sort_by_cached_key(Claim::order);
        let mut owners = HostOwners { uses, ..HostOwners::default() };
        for (at, claim) in claims.iter().enumerate() {
            owners.by_host.insert(&claim.host, at);
            owners.positions.insert((claim.namespace, claim.host.clone()), at);
        }
        HostOwners { claims, ..owners }
    }
}

impl<'a> HostOwners<'_, 'a> {
    /// The positions of the claims that come before this one and overlap it, earliest first.
    fn earlier(&self, at: usize) -> Vec<usize> {
        let overlapping =
            self.by_host.overlapping(&self.claims[at].host).into_iter().map(|(_, other)| *other);
        overlapping.filter(|other| *other < at).sorted().collect()
    }

    fn position(&self, one: &Use<'_, 'a>) -> Option<usize> {
        self.positions.get(&(one.member.namespace(), one.host.clone())).copied()
    }

    /// The first claim whose leave the use lacks.
    fn objector(&self, one: &Use<'_, 'a>) -> Option<&Claim<'a>> {
        let earlier = self.earlier(self.position(one)?).into_iter().map(|at| &self.claims[at]).collect_vec();
        let namespace = one.member.namespace();
        let is_guest = |at: usize, claim: &Claim| {
            earlier[..at].iter().any(|first| {
                first.namespace != claim.namespace
                    && claim.host.covers(&first.host)
                    && (first.host.covers(&one.host) || first.host.covers(&claim.host))
            })
        };
        let objects = |(at, claim): &(usize, &&Claim)| {
            let is_shared = claim.shared_with.contains(namespace) || claim.shared_with.contains("*");
            claim.namespace != namespace && !is_shared && !is_guest(*at, claim)
        };
        earlier.iter().enumerate().find(objects).map(|(_, claim)| *claim)
    }

    /// Tells both sides of each rule that stays only because it is live.
    pub fn warnings(&self) -> Vec<(usize, Problem)> {
        let mut warnings = Vec::new();
        for one in self.uses.iter().unique_by(|one| (one.member.index, &one.host)) {
            let Some(owner) = self.objector(one) else { continue };
            let cause =
                format!("it {}. It stays because it is live, and cannot be widened", trespass(one, owner));
            let place = one.member.place(&Field::Path(one.field.clone()));
            warnings.push((one.member.index, place.warning(Fault::new(cause, way_out(one, owner)))));
            let is_owners = |its: &&Use| its.member.namespace() == owner.namespace && its.host == owner.host;
            if let Some(its) = self.uses.iter().find(is_owners) {
                let (guest, key) = (one.member.namespace(), SHARE_HOSTS_WITH.literal());
                let fault = Fault::new(
                    format!(
                        "{} of Ingress {} is live, and can take requests for {}",
                        one.field, one.member.used.ingress, owner.host
                    ),
                    format!("have that path removed, or add {guest} to {key} here"),
                );
                warnings.push((
                    its.member.index,
                    its.member.place(&Field::Path(its.field.clone())).warning(fault),
                ));
            }
        }
        warnings
    }

    /// What each member's record is to say, by its index.
    pub fn arrivals(&self) -> BTreeMap<usize, BTreeMap<String, u32>> {
        let mut numbers: Vec<u32> = Vec::new();
        for (at, claim) in self.claims.iter().enumerate() {
            let others =
                self.earlier(at).into_iter().filter(|other| self.claims[*other].namespace != claim.namespace);
            let after = others.map(|other| numbers[other].saturating_add(1)).max();
            let kept = match claim.arrival {
                Arrival::Recorded(number) if claim.is_fixed => Some(number),
                _ => None,
            };
            numbers.push(after.max(kept).unwrap_or_default());
        }
        let mut arrivals = BTreeMap::<_, BTreeMap<_, _>>::new();
        for one in &self.uses {
            if let Some(number) = self.position(one).map(|at| numbers[at]).filter(|number| *number > 0) {
                arrivals.entry(one.member.index).or_default().insert(one.host.key().to_owned(), number);
            }
        }
        arrivals
    }
}

fn trespass(one: &Use, owner: &Claim) -> String {
    match owner.host.is_exact() {
        true => {
            format!("could take requests for {}, which belongs to namespace {}", owner.host, owner.namespace)
        }
        false => format!(
            "shares {} with the rule of {} for {}, which came first",
            one.host,
            owner.who(),
            owner.host
        ),
    }
}

fn way_out(one: &Use, owner: &Claim) -> String {
    let (key, namespace) = (SHARE_HOSTS_WITH.literal(), one.member.namespace());
    format!("name only hosts of your own, or have {namespace} added to {key} on {}", owner.who())
}
