//! One Ingress alone to its [`Contribution`].

mod auth;
mod backend;
mod conditions;
mod frontend;
mod guest;
mod limits;
mod policy;
mod ports;
mod routes;
mod targets;
mod wishes;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use albatross_api::{IngressClassParams, IngressClassParamsSpec, KeyValue};
use albatross_model::{Facts, ObjectName, Settings, StackId, Tags};
use k8s_openapi::api::networking::v1::{HTTPIngressPath, Ingress, IngressServiceBackend, IngressSpec};
use kube::ResourceExt;

pub(super) use auth::credentials;
pub(super) use policy::group_trespass;

use super::contribution::{Contribution, Targets};
use super::keys::{self, TABLE};
use super::{CLASS_ANNOTATION, Class, Context, ExistingListeners, Member, class, classify};
use crate::annotations::{Annotations, Grammar, Key, Map};
use crate::{Controls, Fault, ObjectKind, ObjectRef, Objects, Place, Problem, Report, Stop, tags};

/// Features that any member can turn on for the group. While one is off, its annotations are not even
/// parsed, so a mistake in them stops nothing.
#[derive(Clone, Copy)]
pub(super) struct Features {
    frontend_nlb: bool,
    own_security_groups: bool,
}

impl Features {
    pub fn of(members: &[Member]) -> Self {
        let report = Report::default();
        let mut features = Self { frontend_nlb: false, own_security_groups: false };
        for member in members {
            let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
            features.frontend_nlb |= own.get(&keys::NLB_ENABLED) == Some(true)
                || member.last_good.is_some_and(|good| good.frontend.enabled == Some(true));
            features.own_security_groups |= own.has(&keys::SECURITY_GROUPS)
                || member.last_good.is_some_and(|good| good.wishes.security_group_ids.is_some());
        }
        features
    }
}

/// Builds as much of the contribution as can be built. It is whole only if `report` stays sound.
pub(super) fn build(context: Context, features: Features, member: &Member, report: &Report) -> Contribution {
    let (no_spec, no_params) = (IngressSpec::default(), IngressClassParams::default());
    let params = member.params.unwrap_or(&no_params);
    Builder {
        context,
        features,
        ingress: member.ingress,
        spec: member.ingress.spec.as_ref().unwrap_or(&no_spec),
        own: Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, report),
        class: &params.spec,
        class_object: ObjectRef::new(ObjectKind::IngressClassParams, &params.metadata),
        report,
        targets: RefCell::default(),
        lacks_service: Cell::new(false),
    }
    .build()
}

/// The problems that show without a look at AWS or at the rest of the group.
pub fn lint(
    settings: &Settings,
    ingress: &Ingress,
    params: Option<&IngressClassParams>,
    objects: &dyn Objects,
) -> Vec<Problem> {
    let member = Member { ingress, params, last_good: None, held: None };
    let stack = match classify(ingress, objects, settings) {
        Class::Ours(membership) => membership.stack,
        _ => StackId::Ingress(ObjectName::of(&ingress.metadata)),
    };
    let features = match stack {
        StackId::Group(_) => Features { frontend_nlb: true, own_security_groups: true },
        _ => Features::of(std::slice::from_ref(&member)),
    };
    let existing = ExistingListeners::of(&stack, objects);
    let (facts, live) =
        (Facts::default(), existing.as_ref().map(ExistingListeners::assumed).unwrap_or_default());
    let lodging = existing.and_then(|existing| existing.find(&live).ok());
    let context =
        Context { settings, stack: &stack, objects, facts: &facts, live: &live, lodging: lodging.as_ref() };
    let report = Report::default();
    build(context, features, &member, &report);
    report.into_problems()
}

/// The refusals that upstream's webhook makes too: a `conditions.<name>` that a path uses and that
/// upstream cannot read.
pub fn condition_problems(ingress: &Ingress) -> Vec<Problem> {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    for backend in path_backends(ingress) {
        conditions::check_as_upstream(&own, &backend.name);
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
    features: Features,
    ingress: &'a Ingress,
    spec: &'a IngressSpec,
    own: Annotations<'a>,
    /// Empty without params.
    class: &'a IngressClassParamsSpec,
    class_object: ObjectRef,
    report: &'a Report,
    targets: RefCell<BTreeMap<String, Targets>>,
    /// Then the annotations for that Service go unread, through no fault of theirs.
    lacks_service: Cell<bool>,
}

impl Builder<'_> {
    fn build(self) -> Contribution {
        self.own.warn_of_unknown(&TABLE);
        let controls = Controls::read(ObjectKind::Ingress, &self.ingress.metadata);
        controls.problems.into_iter().for_each(|problem| self.report.add(problem));

        let mut built = Contribution {
            ingress: self.own.object.name.to_string(),
            order: self.own.take(&keys::GROUP_ORDER, class::order(&self.own)).unwrap_or_default(),

            tags: self.tags(None),
            ..Contribution::default()
        };
        if let Some(lodging) = self.context.lodging {
            self.report_the_owners_settings();
            built.ports = self.guest_ports(lodging);
        } else {
            self.warn_of_ignored();
            self.check_class_policy();
            (built.wishes, built.class) = (self.wishes(), self.class_wishes());
            self.add_ports(&mut built);
            built.frontend = self.frontend_wishes(&built.ports);
        }
        let size = limits::check_size(paths(self.ingress).count(), built.ports.len());
        if self.report.take(size, || self.own.object.at("spec.rules")).is_none() {
            return built;
        }
        let has_https = built.ports.values().any(|port| port.is_https);
        built.routes = self.routes(has_https);
        built.default_backend = (self.spec.default_backend.as_ref())
            .map(|backend| self.backend(backend, "spec.defaultBackend", has_https));
        if !self.lacks_service.get() {
            self.own.warn_of_unread(&TABLE);
        }
        built.targets = self.targets.into_inner();
        built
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
