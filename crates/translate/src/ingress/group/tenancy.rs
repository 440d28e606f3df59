//! Keeping one namespace from taking the requests of another's live rule.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use albatross_model::observed::LiveListener;
use albatross_model::{Action, Listener, Protocol};
use itertools::Itertools;

use super::agree::{Blame, Group, Halt, Included, Obstacle, Refused, annotation, halt_for};
use super::placement::Placed;
use super::settle::Settled;
use crate::ingress::contribution::{Backend, path_field};
use crate::ingress::matching::{Case, Index, Matcher, canonical};
use crate::ingress::{Contribution, keys};
use crate::{Fault, Field, Problem};

/// A member that is served, at the version that is wanted of it.
#[derive(Clone, Copy)]
pub(super) enum Holder<'g, 'a> {
    Included(&'g Included<'a>),
    Unrecorded(&'g Refused<'a>),
}

impl<'a> Holder<'_, 'a> {
    fn index(self) -> usize {
        match self {
            Self::Included(member) => member.index,
            Self::Unrecorded(member) => member.index,
        }
    }

    pub fn used(self) -> &'a Contribution {
        match self {
            Self::Included(member) => member.used,
            Self::Unrecorded(member) => member.known(),
        }
    }

    /// Raising its `group.order` is how a member lets others go first.
    fn gives_way(self) -> bool {
        matches!(self, Self::Included(member) if member.last_good.is_some_and(|good| good.order < member.used.order))
    }
}

/// A live rule, or a default action, that gets requests and that its member still wants.
struct Held<'g, 'a, 'm> {
    holder: Holder<'g, 'a>,
    field: String,
    matcher: &'m Matcher,
    /// Those that no earlier live rule takes.
    cases: Vec<Case<'m>>,
    /// The placed routes before this index come ahead of it.
    end: usize,
}

/// What the group's next model does to the live rules of other namespaces.
#[derive(Default)]
pub(super) struct Takings {
    refusals: Vec<Blame>,
    /// Each taker's index, and that of a holder who gives way to it.
    pub handovers: BTreeSet<(usize, usize)>,
    /// By the index of the member to tell.
    pub notices: Vec<(usize, Problem)>,
}

impl<'a> Group<'a> {
    pub fn check_tenancy(&self, settled: &Settled) -> Result<(), Halt> {
        halt_for(self.takings(settled, false).refusals)
    }

    pub fn holders(&self) -> impl Iterator<Item = Holder<'_, 'a>> {
        let included = self.own().filter(|member| member.may_be_live).map(Holder::Included);
        included.chain(
            self.refused.iter().filter(|one| one.is_unrecorded() && !one.is_sibling).map(Holder::Unrecorded),
        )
    }

    /// Notices take a search of their own, which settling does without.
    pub fn takings(&self, settled: &Settled, with_notices: bool) -> Takings {
        let mut takings = Takings::default();
        let changed: BTreeSet<_> =
            self.included.iter().filter(|one| one.is_changed).map(Included::namespace).collect();
        let holds_against_a_change =
            |holder: Holder| changed.iter().any(|one| *one != holder.used().namespace());
        if !self.holders().any(holds_against_a_change) {
            return takings;
        }
        for listener in settled.listeners.values().map(|one| &one.listener) {
            let Some(live) = self.live_listener(listener.port) else { continue };
            let conditions = live.rules.iter().map(|rule| rule.spec.conditions.as_slice()).chain([&[][..]]);
            let matchers: Vec<_> = conditions.map(Matcher::of).collect();
            let placed = self.place_routes(listener);
            let mut held = self.held(live, &matchers, &placed);
            held.retain(|one| {
                !(settled.redirects(listener) && settled.challengers.contains(&one.holder.used().ingress))
            });
            match settled.ssl_redirect.filter(|_| listener.protocol == Protocol::Http) {
                Some(https_port) => self.check_redirect(listener, https_port, &held, &mut takings),
                None => check_hiding(listener, &placed, &held, &mut takings),
            }
            if with_notices {
                notify(live, &placed, &held, &mut takings);
            }
        }
        takings
    }

    /// `matchers` are those of the listener's rules, and last that of its default action.
    fn held<'m>(
        &self,
        live: &LiveListener,
        matchers: &'m [Matcher],
        placed: &[Placed],
    ) -> Vec<Held<'_, 'a, 'm>> {
        let (port, protocol) = (live.spec.port, live.spec.protocol);
        let positions: BTreeMap<_, _> =
            placed.iter().enumerate().map(|(at, one)| ((one.member.index, one.route.position), at)).collect();
        let holders = || self.holders().filter(|holder| holder.used().ports.contains_key(&port));
        let routes =
            holders().flat_map(|holder| holder.used().routes.iter().map(move |route| (holder, route)));
        let routes = routes.map(|(holder, route)| (canonical(&route.conditions), (holder, route)));
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        routes.for_each(|(conditions, route)| wanted.entry(conditions).or_default().push(route));
        let behind_its_rank = |holder: Holder| {
            placed.iter().take_while(|one| one.member.used.rank() < holder.used().rank()).count()
        };

        let (index, mut held) = (Index::of(matchers), Vec::new());
        for (at, matcher) in matchers.iter().enumerate() {
            let actions = live.rules.get(at).map_or(&live.spec.default_actions, |rule| &rule.spec.actions);
            let Some(action) = actions.last() else { continue };
            let id = self.first_own_target_group(action);
            let is_its = |holder: Holder, backend: &Backend| match id {
                Some(id) => id.split('/').next() == Some(holder.used().namespace()),
                None => {
                    backend.action_on(protocol).is_some_and(|own| discriminant(own) == discriminant(action))
                }
            };
            let found = match live.rules.get(at) {
                None => (holders()
                    .find(|one| one.used().default_backend.as_ref().is_some_and(|own| is_its(*one, own))))
                .map(|holder| (holder, "spec.defaultBackend".to_owned(), placed.len())),
                Some(rule) => {
                    let mut routes = wanted.get(&canonical(&rule.spec.conditions)).into_iter().flatten();
                    let by_route = routes.find(|(holder, route)| is_its(*holder, &route.backend)).map(
                        |(holder, route)| {
                            let end = positions.get(&(holder.index(), route.position)).copied();
                            (
                                *holder,
                                path_field(route.position),
                                end.unwrap_or_else(|| behind_its_rank(*holder)),
                            )
                        },
                    );
                    // What a refused member says now may be nothing like its live rules.
                    let has_id = |holder: &Holder| {
                        matches!(holder, Holder::Unrecorded(_))
                            && id.is_some_and(|id| id.starts_with(&format!("{}-", holder.used().ingress)))
                    };
                    by_route.or_else(|| {
                        let holder = self.holders().find(has_id)?;
                        Some((holder, "a rule".to_owned(), behind_its_rank(holder)))
                    })
                }
            };
            let is_reached = |case: &Case| {
                !index.candidates(*case).any(|other| other < at && matchers[other].takes(*case))
            };
            let cases: Vec<_> = matcher.cases().filter(is_reached).collect();
            held.extend(found.filter(|_| !cases.is_empty()).map(|(holder, field, end)| Held {
                holder,
                field,
                matcher,
                cases,
                end,
            }));
        }
        held
    }

    /// The resource ID of a target group of the stack that a live action forwards to.
    pub fn first_own_target_group(&self, action: &Action) -> Option<&'a str> {
        let key = self.context.stack.resource_tag_key();
        let mut groups =
            action.target_groups().filter_map(|token| self.context.live.target_group(token.as_literal()?));
        groups.find_map(|group| group.tags.get(&key)).map(String::as_str)
    }

    /// `ssl-redirect` takes all rules off an HTTP listener, and a member that is not on its port gets no request.
    fn check_redirect(&self, listener: &Listener, https_port: u16, held: &[Held], takings: &mut Takings) {
        let asking: Vec<_> =
            self.included.iter().filter(|member| member.used.alb.ssl_redirect.is_some()).collect();
        let is_cut_off = |one: &&Held| {
            let used = one.holder.used();
            !used.ports.contains_key(&https_port)
                && asking.iter().all(|member| member.namespace() != used.namespace())
        };
        let Some(lost) = held.iter().find(is_cut_off) else { return };
        let cause = format!(
            "it would take every request on port {} from Ingress {}, which is live and has no HTTPS port {https_port}",
            listener.port,
            lost.holder.used().ingress
        );
        for member in asking.into_iter().filter(|member| member.is_changed) {
            let fault =
                Fault::new(&cause, "have that Ingress listen there first, or use a redirect action here");
            let problem = member.place(&annotation(&keys::SSL_REDIRECT)).refusal(fault);
            takings.refusals.push(member.blame(problem, Obstacle::Member(lost.holder.index())));
        }
    }
}

fn check_hiding(listener: &Listener, placed: &[Placed], held: &[Held], takings: &mut Takings) {
    let index = Index::of(placed.iter().map(|one| &one.matcher));
    for one in held {
        let used = one.holder.used();
        let takers_of = |case: &Case| -> Vec<usize> {
            let ahead = index.candidates(*case).filter(|at| *at < one.end && placed[*at].is_kept());
            ahead.filter(|at| placed[*at].matcher.takes(*case)).sorted().dedup().collect()
        };
        let takers: Vec<_> = one.cases.iter().map(takers_of).collect();
        if takers.iter().any(Vec::is_empty) {
            continue;
        }
        // Behind a route of the holder's own namespace, a stranger's takes nothing.
        let is_strangers = |at: &usize| placed[*at].member.namespace() != used.namespace();
        let strangers =
            takers.into_iter().flat_map(|all| all.into_iter().take_while(is_strangers)).map(|at| &placed[at]);
        for taker in strangers.filter(|taker| taker.member.is_changed && !leads_to(taker, listener, used)) {
            if one.holder.gives_way() {
                takings.handovers.insert((taker.member.index, one.holder.index()));
                continue;
            }
            let fault = Fault::new(
                format!(
                    "it would take every request from {} of Ingress {}, which is live",
                    one.field, used.ingress
                ),
                "use another host or path, or have that Ingress give way: it removes the path, or raises its group.order",
            );
            let problem = taker.member.place(&Field::Path(path_field(taker.route.position))).refusal(fault);
            takings.refusals.push(taker.member.blame(problem, Obstacle::Member(one.holder.index())));
        }
    }
}

/// Whether the route only sends requests, as they are, to an HTTPS port that the holder is on.
fn leads_to(taker: &Placed, listener: &Listener, holder: &Contribution) -> bool {
    let Some(to) = taker.route.backend.https_redirect().filter(|_| listener.protocol == Protocol::Http)
    else {
        return false;
    };
    let port = to.port.as_ref().and_then(|port| holder.ports.get(&port.parse().ok()?));
    let keeps = |part: &Option<String>, same: &str| part.as_ref().is_none_or(|part| part == same);
    port.is_some_and(|port| port.is_https) && keeps(&to.host, "#{host}") && keeps(&to.path, "/#{path}")
}

/// Tells both members where a new route takes some of the requests of another namespace's live rule.
fn notify(live: &LiveListener, placed: &[Placed], held: &[Held], takings: &mut Takings) {
    let existing: BTreeSet<_> = live.rules.iter().map(|rule| canonical(&rule.spec.conditions)).collect();
    let mut told = BTreeSet::new();
    for (at, taker) in placed.iter().enumerate().filter(|(_, one)| one.member.is_changed && one.is_kept()) {
        if existing.contains(&canonical(&taker.route.conditions)) {
            continue;
        }
        let loses = |one: &&Held| {
            at < one.end
                && one.holder.used().namespace() != taker.member.namespace()
                && one.matcher.overlaps(&taker.matcher)
        };
        let Some(one) =
            held.iter().find(loses).filter(|one| told.insert((taker.member.index, one.holder.index())))
        else {
            continue;
        };
        let (field, holder) = (path_field(taker.route.position), &one.holder.used().ingress);
        let fix = "if that is not meant, narrow the new path, or change a group.order";
        let cause = format!("it takes some of the requests of {} of Ingress {holder}", one.field);
        let place = taker.member.place(&Field::Path(field.clone()));
        takings.notices.push((taker.member.index, place.warning(Fault::new(cause, fix))));
        if let Holder::Included(member) = one.holder {
            let cause =
                format!("{field} of Ingress {} takes some of its requests", taker.member.used.ingress);
            let place = member.place(&Field::Path(one.field.clone()));
            takings.notices.push((member.index, place.warning(Fault::new(cause, fix))));
        }
    }
}
