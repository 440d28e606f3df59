//! Which listeners a route attaches to, and which hosts it has on them.

use std::collections::BTreeSet;

use albatross_api::gateway::{GatewayObject, ParentRef};

use super::contribution::Hosts;
use super::findings::Flaw;
use super::listeners::Listener;
use super::{Context, grants, id_of, references};
use crate::{Fault, ObjectRef};

/// What came of one `parentRef`.
#[derive(Clone, Debug)]
pub(super) struct Attachment {
    pub reference: ParentRef,
    /// Indexes into the stack's listeners, invalid ones included.
    pub listeners: Vec<usize>,
    /// Why no listener serves it.
    pub flaw: Option<Flaw>,
}

/// The route's references to any of `parents`.
pub(super) fn attach(
    context: &Context,
    route: &GatewayObject,
    parents: &BTreeSet<ObjectRef>,
    listeners: &[Listener],
) -> Vec<Attachment> {
    let all = route.route().into_iter().flat_map(|spec| spec.parent_refs.iter().enumerate());
    let attachment = |(index, reference): (usize, &ParentRef)| {
        let parent = references::parent(route, reference).filter(|parent| parents.contains(parent))?;
        let is_named = |one: &Listener| {
            one.owner == parent
                && reference.section_name.as_ref().is_none_or(|name| *name == one.spec.name)
                && reference.port.is_none_or(|port| port == one.spec.port)
        };
        let named: Vec<_> = (0..listeners.len()).filter(|at| is_named(&listeners[*at])).collect();
        let allowed: Vec<_> =
            named.iter().copied().filter(|at| admits(context, &listeners[*at], route)).collect();
        let attached: Vec<_> =
            allowed.iter().copied().filter(|at| !hosts_on(&listeners[*at], route).is_empty()).collect();
        let failure = match (named.is_empty(), allowed.is_empty(), attached.is_empty()) {
            (true, ..) => Some((
                "NoMatchingParent",
                "has no listener of that name and port",
                "correct sectionName or port",
            )),
            (_, true, _) => Some((
                "NotAllowedByListeners",
                "allows no route of this kind and namespace on those listeners",
                "name another listener, or widen its allowedRoutes",
            )),
            (.., true) => Some((
                "NoMatchingListenerHostname",
                "has none of the route's hostnames on those listeners",
                "correct spec.hostnames, or name another listener",
            )),
            _ if attached.iter().any(|at| listeners[*at].serves) => None,
            _ => Some(("NoMatchingParent", "has only invalid listeners for it", "see that object's status")),
        };
        let place = id_of(route).at(format!("spec.parentRefs[{index}]"));
        let flaw = failure.map(|(reason, cause, fix)| {
            Flaw::new(reason, place, Fault::new(format!("{parent} {cause}"), fix))
        });
        Some(Attachment { reference: reference.clone(), listeners: attached, flaw })
    };
    all.filter_map(attachment).collect()
}

pub(super) fn admits(context: &Context, listener: &Listener, route: &GatewayObject) -> bool {
    let (allowed, home) = (&listener.spec.allowed_routes.namespaces, &listener.owner.name.namespace);
    listener.kinds.contains(&route.kind)
        && grants::admits(context.objects, allowed, "Same", home, route.namespace())
}

/// Whether every request for `narrow` is one for `wide`. Unset stands for any host.
pub fn covers(wide: Option<&str>, narrow: Option<&str>) -> bool {
    match (wide, narrow) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(wide), Some(narrow)) => {
            wide == narrow || wide.strip_prefix('*').is_some_and(|domain| narrow.ends_with(domain))
        }
    }
}

/// The hosts that a route and a listener have in common.
fn hosts_on(listener: &Listener, route: &GatewayObject) -> Vec<Option<String>> {
    let (own, theirs) = (route.route().map_or(&[][..], |spec| &spec.hostnames), listener.hostname());
    if own.is_empty() {
        return vec![theirs.map(str::to_owned)];
    }
    let narrower = |name: &'_ String| match Some(name.as_str()) {
        name if covers(theirs, name) => Some(name.map(str::to_owned)),
        name => covers(name, theirs).then(|| theirs.map(str::to_owned)),
    };
    own.iter().filter_map(narrower).collect()
}

/// A route's hosts on a port, given its listeners there. Upstream pools them, and a listener with a hostname
/// then overrides one without.
pub(super) fn hosts(context: &Context, listeners: &[&Listener], route: &GatewayObject) -> BTreeSet<Hosts> {
    let is_any_named = listeners.iter().any(|one| one.hostname().is_some());
    let counted =
        listeners.iter().filter(|one| context.is_strict() || one.hostname().is_some() == is_any_named);
    let of_listener = |one: &&Listener| {
        let listener = one.hostname().filter(|_| context.is_strict()).map(str::to_owned);
        hosts_on(one, route).into_iter().map(move |route| Hosts { listener: listener.clone(), route })
    };
    counted.flat_map(of_listener).collect()
}

/// The more specific listener of the port that takes every request for these hosts, where listeners are isolated.
pub(super) fn hidden_by<'l>(
    context: &Context,
    hosts: &Hosts,
    on_port: impl Iterator<Item = &'l Listener>,
) -> Option<&'l Listener> {
    let (own, host) = (hosts.listener.as_deref(), hosts.route.as_deref());
    on_port
        .filter(|_| context.is_strict())
        .find(|one| one.hostname() != own && covers(own, one.hostname()) && covers(one.hostname(), host))
}

/// Sorts hosts from the most specific to the least.
pub fn specificity(host: Option<&str>) -> impl Ord + use<> {
    std::cmp::Reverse(host.map(|host| (!host.starts_with('*'), host.matches('.').count(), host.len())))
}
