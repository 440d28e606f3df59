//! One Ingress alone to its [`Contribution`].

mod address;
mod alb_settings;
mod auth;
mod backend;
mod certificates;
mod challenges;
mod conditions;
mod existing;
mod foreign;
mod frontend_nlb;
mod ports;
mod regex_paths;
mod restrictions;
mod routes;
mod targets;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use albatross_api::{IngressClassParams, IngressClassParamsSpec, KeyValue};
use albatross_model::{Facts, ObjectName, Scheme, Settings, StackId, Tags};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, Ingress, IngressServiceBackend, IngressSpec};
use kube::ResourceExt;

pub(super) use certificates::expected as expected_certificates;
pub(super) use conditions::read as read_conditions;
pub(super) use ports::listed as listed_ports;

use super::contribution::{Contribution, Targets};
use super::draft::{Draft, Restriction};
use super::keys::{self, TABLE};
use super::{CLASS_ANNOTATION, Class, Context, ExistingListeners, Member, class, classify, policy, sharing};
use crate::annotations::{Annotations, Grammar, Key, Map};
use crate::ingress::size;
use crate::{Controls, Fault, ObjectKind, ObjectRef, Objects, Place, Problem, Report, Stop, tags};

/// What a member's build must know of the rest of its group.
#[derive(Default)]
pub(super) struct Features {
    /// While this feature or the next is off, its annotations are not even parsed, so a mistake in them
    /// stops nothing.
    frontend_nlb: bool,
    own_security_groups: bool,
    /// Unset if the other members are not known.
    https_ports: Option<BTreeSet<u16>>,
    /// The ARNs in the members' last good versions.
    recorded_certificates: BTreeSet<String>,
    /// Some member has port 443 verify client certificates, which then holds for all.
    verifies_clients: bool,
    /// Some member asks for an internal ALB.
    is_internal: bool,
}

impl Features {
    pub fn of(members: &[Member], objects: &dyn Objects, settings: &Settings) -> Self {
        let report = Report::default();
        let (mut frontend_nlb, mut own_security_groups, mut https_ports) = (false, false, BTreeSet::new());
        let (mut verifies_clients, mut is_internal) = (false, false);
        for member in members {
            let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
            frontend_nlb |= own.get(&keys::NLB_ENABLED) == Some(true)
                || member.last_good.is_some_and(|good| good.frontend_nlb.enabled == Some(true));
            own_security_groups |= own.has(&keys::SECURITY_GROUPS)
                || member.last_good.is_some_and(|good| good.alb.security_group_ids.is_some());
            verifies_clients |= challenges::verifies_clients(&own, member.last_good);
            is_internal |= own.get(&keys::SCHEME) == Some(Scheme::Internal);
            let asked = ports::listed(&own, member, objects, settings);
            let all = asked.iter().chain(member.last_good.iter().flat_map(|good| &good.ports));
            https_ports.extend(all.filter(|(_, port)| port.is_https).map(|(number, _)| *number));
        }
        let recorded =
            members.iter().filter_map(|member| member.last_good).flat_map(|good| &good.certificates);
        let recorded_certificates = recorded.cloned().collect();
        Self {
            frontend_nlb,
            own_security_groups,
            https_ports: Some(https_ports),
            recorded_certificates,
            verifies_clients,
            is_internal,
        }
    }
}

/// Builds as much of the contribution as can be built. It is whole only if `report` stays sound.
pub(super) fn build(context: Context, features: &Features, member: &Member, report: &Report) -> Draft {
    with_builder(context, features, member, report, |builder| builder.build())
}

/// Builds only what a member on another ALB of the group sets for all.
pub(super) fn build_sibling(
    context: Context,
    features: &Features,
    member: &Member,
    report: &Report,
) -> Draft {
    with_builder(context, features, member, report, |builder| builder.build_shared())
}

fn with_builder(
    context: Context,
    features: &Features,
    member: &Member,
    report: &Report,
    build: fn(Builder) -> Draft,
) -> Draft {
    let (no_spec, no_params) = (IngressSpec::default(), IngressClassParams::default());
    let params = member.params.unwrap_or(&no_params);
    build(Builder {
        context,
        features,
        member,
        ingress: member.ingress,
        spec: member.ingress.spec.as_ref().unwrap_or(&no_spec),
        own: Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, report),
        class: &params.spec,
        class_object: ObjectRef::new(ObjectKind::IngressClassParams, &params.metadata),
        controls: Controls::read(ObjectKind::Ingress, &member.ingress.metadata),
        report,
        targets: RefCell::default(),
        unreadable: RefCell::default(),
        seen_services: RefCell::default(),
        lacks_service: Cell::new(false),
        missing_actions: Cell::new(0),
    })
}

/// The problems that show without a look at AWS or at the rest of the group.
pub fn lint(
    settings: &Settings,
    ingress: &Ingress,
    params: Option<&IngressClassParams>,
    objects: &dyn Objects,
) -> Vec<Problem> {
    let member = Member { ingress, params, last_good: None, may_be_live: false, held: None };
    let stack = match classify(ingress, objects, settings) {
        Class::Ours(membership) => membership.stack,
        _ => StackId::Ingress(ObjectName::of(&ingress.metadata)),
    };
    let features = match stack {
        StackId::Group(_) => Features {
            frontend_nlb: true,
            own_security_groups: true,
            is_internal: true,
            ..Features::default()
        },
        _ => Features::of(std::slice::from_ref(&member), objects, settings),
    };
    let existing = ExistingListeners::of(&stack, objects);
    let (facts, live) =
        (Facts::default(), existing.as_ref().map(ExistingListeners::assumed).unwrap_or_default());
    let found = existing.and_then(|existing| existing.find(&live).ok());
    let (roster, sharing, found) = (&Default::default(), &Default::default(), found.as_ref());
    let context =
        Context { settings, stack: &stack, objects, facts: &facts, live: &live, found, roster, sharing };
    let report = Report::default();
    policy::check_alone(settings, &stack, objects, &member)
        .into_iter()
        .for_each(|problem| report.add(problem));
    build(context, &features, &member, &report);
    report.into_problems()
}

/// The refusals that upstream's webhook makes too: a `conditions.<name>` that a path uses and that
/// upstream cannot read.
pub fn condition_problems(ingress: &Ingress) -> Vec<Problem> {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    for name in path_backends(ingress).map(|backend| &backend.name).unique() {
        conditions::check_as_upstream(&own, name);
    }
    report.into_problems().into_iter().filter(Problem::is_refusal).collect()
}

fn paths(ingress: &Ingress) -> impl Iterator<Item = &HTTPIngressPath> {
    let rules = ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
    rules.flat_map(|rule| &rule.http).flat_map(|http| &http.paths)
}

fn path_backends(ingress: &Ingress) -> impl Iterator<Item = &IngressServiceBackend> {
    paths(ingress).flat_map(|path| &path.backend.service)
}

/// The backends of the paths, then the default one.
pub(super) fn named_backends(ingress: &Ingress) -> impl Iterator<Item = &IngressServiceBackend> {
    let default = ingress.spec.as_ref().and_then(|spec| spec.default_backend.as_ref()?.service.as_ref());
    path_backends(ingress).chain(default)
}

/// Whether the backend names an action rather than a Service.
pub(super) fn uses_annotation(backend: &IngressServiceBackend) -> bool {
    backend.port.as_ref().and_then(|port| port.name.as_deref()) == Some("use-annotation")
}

struct Builder<'a> {
    context: Context<'a>,
    features: &'a Features,
    member: &'a Member<'a>,
    ingress: &'a Ingress,
    spec: &'a IngressSpec,
    own: Annotations<'a>,
    /// Empty without params.
    class: &'a IngressClassParamsSpec,
    class_object: ObjectRef,
    controls: Controls,
    report: &'a Report,
    targets: RefCell<BTreeMap<String, Box<Targets>>>,
    /// The restrictions that are refused under another key than their own.
    unreadable: RefCell<BTreeSet<Restriction>>,
    /// The backend Services whose annotations have been checked, and whether a sign-in is mistyped there.
    seen_services: RefCell<BTreeMap<String, bool>>,
    /// Then the annotations for that Service go unread, through no fault of theirs.
    lacks_service: Cell<bool>,
    missing_actions: Cell<usize>,
}

impl Builder<'_> {
    fn build(self) -> Draft {
        self.refuse_near_misses();
        self.refuse_foreign_guards();
        self.report_nlb_keys();
        self.refuse_idle_providers();
        self.refuse_overridden();
        self.own.warn_of_unknown(&TABLE);
        self.controls.problems.iter().for_each(|problem| self.report.add(problem.clone()));
        sharing::class_problems(self.ingress, self.context.objects)
            .into_iter()
            .for_each(|it| self.report.add(it));

        let mut built = self.begin();
        let mut certificates = Vec::new();
        if let Some(found) = self.context.found {
            built.ports = self.existing_ports(found);
            self.report_the_owners_settings(found, &built.ports);
        } else {
            self.warn_of_ignored();
            (built.alb, built.class) = (self.alb_settings(), self.class_settings());
            self.add_ports(&mut built);
            certificates = self.add_certificates(&mut built);
            built.frontend_nlb = self.nlb_settings(&built.ports);
            self.warn_of_addresses();
            self.refuse_void_sources(&built);
        }
        let guarded = self.add_routes(&mut built);
        self.close_implied_http(&mut built);
        self.mark_challenges(&mut built);
        if !self.lacks_service.get() {
            self.own.warn_of_unread(&TABLE);
        }
        let unreadable = self.unreadable_restrictions();
        // A rule that only answers 403 leaves its Service's target group unused.
        let used: BTreeSet<_> = built.target_groups().filter_map(|token| token.resource_id()).collect();
        let mut targets = self.targets.into_inner();
        targets.retain(|id, _| used.contains(id.as_str()));
        built.targets = targets;
        built.routes.shrink_to_fit();
        Draft { contribution: built, unreadable, guarded, certificates }
    }

    fn build_shared(self) -> Draft {
        self.refuse_near_misses();
        self.refuse_foreign_guards();
        self.refuse_overridden();
        let mut built = self.begin();
        (built.alb, built.class) = (self.alb_settings(), self.class_settings());
        self.add_ports(&mut built);
        built.certificates = self.named_certificates();
        built.frontend_nlb = self.nlb_settings(&built.ports);
        self.refuse_void_sources(&built);
        Draft { contribution: built, unreadable: self.unreadable_restrictions(), ..Draft::default() }
    }

    fn begin(&self) -> Contribution {
        Contribution {
            ingress: self.own.object.name.to_string(),
            order: self.own.take(&keys::GROUP_ORDER, class::order(&self.own)).unwrap_or_default(),
            params: self.context.stack.group().map(|_| self.class_object.name.name.clone()),
            tags: self.tags(None),
            // The group works these out, and they are no sign of an edit.
            arrivals: self.member.last_good.map(|good| good.arrivals.clone()).unwrap_or_default(),
            ..Contribution::default()
        }
    }

    /// Counts `copies` of something that goes into the model, and tells whether there is room for more.
    fn count(&self, value: &impl serde::Serialize, copies: usize) -> bool {
        self.report
            .count_bytes(serde_json::to_vec(value).map_or(0, |json| json.len()).saturating_mul(copies));
        self.report
            .take(size::check_bytes(self.report.bytes()), || self.own.object.at("spec.rules"))
            .is_some()
    }

    fn warn_of_ignored(&self) {
        if let (Some(by_annotation), Some(name)) =
            (self.ingress.annotations().get(CLASS_ANNOTATION), &self.spec.ingress_class_name)
        {
            let cause =
                format!("the annotation {CLASS_ANNOTATION}: {by_annotation} wins, so no params apply");
            let place = self.own.object.at("spec.ingressClassName").holding(name);
            self.report.warn(place, Fault::new(cause, "remove the annotation"));
        }
        self.warn_if_overridden(
            &self.own,
            &keys::GROUP_NAME,
            self.class.group.as_ref().map(|group| &group.name),
        );
    }

    /// The class's value, else the annotation's.
    fn class_or<G: Grammar<Value: PartialEq>>(
        &self,
        class: Option<G::Value>,
        key: &Key<G>,
    ) -> Option<G::Value> {
        self.warn_if_overridden(&self.own, key, class.as_ref());
        class.or_else(|| self.own.get(key))
    }

    fn warn_if_overridden<G: Grammar<Value: PartialEq>>(
        &self,
        on: &Annotations,
        key: &Key<G>,
        class: Option<&G::Value>,
    ) {
        if let Some(class) = class
            && !self.report.refuses(on.place(key))
            && on.text(key).is_some_and(|text| G::parse(text, &mut Vec::new()).ok().as_ref() != Some(class))
        {
            on.warn(key, Fault::new(format!("it has no effect: {} sets it", self.class_object), "remove it"));
        }
    }

    /// The annotation's map, with a warning for each key that the class gives another value.
    fn under_class(&self, on: &Annotations, key: &Key<Map>, class: &[KeyValue]) -> BTreeMap<String, String> {
        let map = on.get(key).unwrap_or_default();
        for pair in class.iter().filter(|pair| map.get(&pair.key).is_some_and(|own| *own != pair.value)) {
            let cause = format!("{:?} has no effect: {} sets it", pair.key, self.class_object);
            on.warn(key, Fault::new(cause, "remove it"));
        }
        map
    }

    /// Where a value that `class_or` gave is written.
    fn place_of<G: Grammar>(&self, is_from_class: bool, path: &str, key: &Key<G>) -> Place {
        if is_from_class { self.class_object.at(path) } else { self.own.place(key) }
    }

    /// The Ingress's tags, under those of a backend's Service, under the class's.
    fn tags(&self, service: Option<&Annotations>) -> Tags {
        let settings = self.context.settings;
        let mut merged = Tags::new();
        let mut add = |layer: Tags, place: &dyn Fn() -> Place| {
            if layer.is_empty() || self.report.take(tags::check(settings, &layer), place).is_none() {
                return;
            }
            tags::overridden(settings, &layer).into_iter().for_each(|fault| self.report.warn(place(), fault));
            merged.extend(layer);
            self.report.take(tags::check(settings, &merged), place);
        };
        for on in [Some(&self.own), service].into_iter().flatten() {
            add(self.under_class(on, &keys::TAGS, &self.class.tags), &|| on.place(&keys::TAGS));
        }
        add(pairs(&self.class.tags), &|| self.class_object.at("spec.tags"));
        merged
    }
}

fn pairs(list: &[KeyValue]) -> BTreeMap<String, String> {
    list.iter().map(|pair| (pair.key.clone(), pair.value.clone())).collect()
}

/// In params, and in some annotations, empty means unset.
fn non_empty<T: Clone + Default + PartialEq>(value: &T) -> Option<T> {
    (*value != T::default()).then(|| value.clone())
}

/// The annotations that apply to one backend: its Service's, else the Ingress's.
#[derive(Clone, Copy)]
struct Layers<'a> {
    service: Option<&'a Annotations<'a>>,
    ingress: &'a Annotations<'a>,
}

impl<'a> Layers<'a> {
    fn holder<G: Grammar>(self, key: &Key<G>) -> &'a Annotations<'a> {
        self.service.filter(|service| service.has(key)).unwrap_or(self.ingress)
    }

    fn get<G: Grammar>(self, key: &Key<G>) -> Option<G::Value> {
        self.holder(key).get(key)
    }

    fn or_default<G: Grammar>(self, key: &Key<G>) -> Option<G::Value> {
        self.holder(key).or_default(key)
    }

    fn take<G: Grammar, T>(self, key: &Key<G>, result: Result<T, impl Into<Stop>>) -> Option<T> {
        self.holder(key).take(key, result)
    }
}
