//! The terms on which a group is shared, which an administrator sets on an IngressClass.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use albatross_model::StackId;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::ResourceExt;

use super::{CLASS_ANNOTATION, DEFAULT_CLASS_ANNOTATION, GROUP_NAME_ANNOTATION, class, existing};
use crate::annotations::spelling::key_distance;
use crate::annotations::{Annotations, Key, annotation_table};
use crate::{
    Controls, DeletionPolicy, Fault, ObjectKind, Objects, Problem, Report, Severity, checks, controls,
};

const CLASS: &str = "IngressClass";

annotation_table! {
    /// The annotations by which an IngressClass says how its groups are shared.
    TABLE, owns ["albatross/"];
    "albatross/" {
        OVERFLOW: bool = "overflow", CLASS, "A group spreads over as many ALBs as it needs.", default "false";
        MAX_LOAD_BALANCERS: i32 = "max-load-balancers", CLASS,
            "The most ALBs that one group gets, from 1 to 1000.", default "10";
        MOVE_DELAY: i32 = "move-delay-seconds", CLASS,
            "How long the old ALB keeps serving a host that has moved, from 0 to 604800.", default "600";
        HOST_OWNERSHIP: bool = "host-ownership", CLASS,
            "A host belongs to the namespace that first served it.", default "false";
        NAMESPACE_RULE_LIMIT: i32 = "namespace-rule-limit", CLASS,
            "The most rules that one namespace may have in a group.", otherwise "no limit";
        RESERVE_GROUP_SETTINGS: bool = "reserve-group-settings", CLASS,
            "Only the class and its params may set what affects every member.", default "false";
    }
}

const LONGEST_MOVE_DELAY: i32 = 7 * 24 * 3600;

/// A value that cannot be read counts as the cautious one: no further ALB, no further rule, hosts owned,
/// settings reserved, and the longest delay.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sharing {
    /// Unset without overflow.
    pub most_albs: Option<u16>,
    move_delay: Option<Duration>,
    pub has_host_ownership: bool,
    pub rule_limit: Option<usize>,
    /// The classes that reserve the group's settings.
    pub reserved_by: BTreeSet<String>,
}

impl Sharing {
    /// The classes whose params name a group set its terms. If there is none, the classes of the members that are
    /// served do, since anyone can name a group. Of several, the strictest holds.
    pub fn of<'a>(
        stack: &StackId,
        objects: &dyn Objects,
        members: impl IntoIterator<Item = &'a Ingress>,
    ) -> Self {
        let mut classes = objects.ingress_classes();
        classes.retain(|one| class::is_ours(one) || existing::is_such(one));
        if !stack.is_shared() || !classes.iter().any(|one| has_own_annotations(one)) {
            return Self::default();
        }
        let group_of = |one: &IngressClass| {
            let params = class::params_of(one, objects).ok().flatten().filter(|_| class::is_ours(one))?;
            Some(params.spec.group.as_ref()?.name.clone())
        };
        let names_it = |one: &&Arc<IngressClass>| match stack.group() {
            Some((name, _)) => group_of(one).is_some_and(|group| group == name),
            None => *stack == StackId::Existing(one.name_any()),
        };
        let mut governing: Vec<_> = classes.iter().filter(names_it).collect();
        if let Some((name, _)) = stack.group().filter(|_| governing.is_empty()) {
            let is_served =
                |one: &&Ingress| StackId::held_by(&one.metadata).any(|held| held.is_in_group_of(stack));
            let (served, others): (Vec<_>, Vec<_>) = members.into_iter().partition(is_served);
            let members = if served.is_empty() { others } else { served };
            // One that is on its way to another group still holds the finalizer, and its new class has no say here.
            let brings = |one: &Ingress, class: &IngressClass| {
                let has_params = !one.annotations().contains_key(CLASS_ANNOTATION);
                names(one, class)
                    && one.annotations().get(GROUP_NAME_ANNOTATION).is_some_and(|group| group == name)
                    && !(has_params && group_of(class).is_some())
            };
            let ours = classes.iter().filter(|class| class::is_ours(class));
            governing.extend(ours.filter(|class| members.iter().any(|one| brings(one, class))));
        }
        governing.into_iter().map(|one| Self::read(one, &Report::default())).fold(Self::default(), Self::and)
    }

    /// Whether some class has the annotation for overflow.
    pub fn may_overflow(objects: &dyn Objects) -> bool {
        objects.ingress_classes().iter().any(|one| one.annotations().contains_key(OVERFLOW.as_str()))
    }

    pub fn move_delay(&self) -> Duration {
        self.move_delay.unwrap_or_else(|| seconds(MOVE_DELAY.default_value().unwrap_or_default()))
    }

    pub(super) fn read(class: &IngressClass, report: &Report) -> Self {
        let own = Annotations::new(ObjectKind::IngressClass, &class.metadata, report);
        let misspelt = misspelt(class, &own);
        // The outer option says whether it is asked for, and the inner one whether it can be read.
        let number = |key: &Key<i32>, range| {
            let value = || own.take(key, checks::in_range(own.get(key)?, range));
            (own.has(key) || misspelt.contains(key.literal())).then(value)
        };
        let restricts =
            |key: &Key<bool>| own.get(key).unwrap_or(own.has(key) || misspelt.contains(key.literal()));
        let most_albs = number(&MAX_LOAD_BALANCERS, 1..=1000).unwrap_or(MAX_LOAD_BALANCERS.default_value());
        let mut overflows = own.get(&OVERFLOW) == Some(true);
        if overflows && existing::is_such(class) {
            own.warn(
                &OVERFLOW,
                Fault::new("it has no effect: the class uses existing listeners", "remove it"),
            );
            overflows = false;
        }
        Self {
            most_albs: overflows.then(|| most_albs.and_then(|most| most.try_into().ok()).unwrap_or(1)),
            move_delay: number(&MOVE_DELAY, 0..=LONGEST_MOVE_DELAY)
                .map(|it| seconds(it.unwrap_or(LONGEST_MOVE_DELAY))),
            has_host_ownership: restricts(&HOST_OWNERSHIP),
            rule_limit: number(&NAMESPACE_RULE_LIMIT, 0..=i32::MAX)
                .map(|it| it.unwrap_or(0).unsigned_abs() as usize),
            reserved_by: restricts(&RESERVE_GROUP_SETTINGS).then(|| class.name_any()).into_iter().collect(),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            most_albs: self.most_albs.into_iter().chain(other.most_albs).min(),
            move_delay: self.move_delay.max(other.move_delay),
            has_host_ownership: self.has_host_ownership || other.has_host_ownership,
            rule_limit: self.rule_limit.into_iter().chain(other.rule_limit).min(),
            reserved_by: &self.reserved_by | &other.reserved_by,
        }
    }
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.unsigned_abs().into())
}

/// Most classes have only those of Kubernetes and Helm.
fn has_own_annotations(class: &IngressClass) -> bool {
    class.annotations().keys().any(|key| !key.contains("kubernetes.io/") && !key.contains("helm.sh/"))
}

/// An Ingress does not get round a class by naming it in the old annotation.
fn names(ingress: &Ingress, class: &IngressClass) -> bool {
    let by_name = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref());
    let mut named = by_name.into_iter().chain(ingress.annotations().get(CLASS_ANNOTATION)).peekable();
    match named.peek() {
        Some(_) => named.any(|name| class.metadata.name.as_ref() == Some(name)),
        None => class.annotations().get(DEFAULT_CLASS_ANNOTATION).is_some_and(|value| value == "true"),
    }
}

/// The keys that are plainly meant by others which do not exist. Any unknown key of ours is reported.
fn misspelt(class: &IngressClass, own: &Annotations) -> BTreeSet<&'static str> {
    let is_known =
        |key: &str| [&TABLE, &controls::TABLE, &existing::TABLE].iter().any(|it| it.row(key).is_some());
    let is_for_ingresses =
        |key: &&String| controls::TABLE.row(key).is_some_and(|row| !row.scope.contains(CLASS));
    for key in class.annotations().keys().filter(is_for_ingresses) {
        own.dismiss(key, Fault::new("it has no effect here", "set it on the Ingress"));
    }
    let mut meant = BTreeSet::new();
    for (key, text) in class.annotations().iter().filter(|(key, _)| !is_known(key)) {
        let near = TABLE.rows.iter().filter_map(|row| Some((key_distance(key, row.key)?, row.key))).min();
        match near.map(|(_, real)| real).filter(|real| !class.annotations().contains_key(*real)) {
            Some(real) if text != "false" => {
                own.reject(
                    key,
                    Fault::new("there is no such annotation", format!("write {real}, or remove it")),
                );
                meant.insert(real);
            }
            _ if key.starts_with("albatross/") => {
                let hint = TABLE.nearest(key).or_else(|| controls::TABLE.nearest(key));
                let fix = hint.map_or_else(|| "remove it".to_owned(), |key| format!("did you mean {key}?"));
                own.dismiss(key, Fault::new("there is no such annotation, so it is ignored", fix));
            }
            _ => {}
        }
    }
    meant
}

/// The pause, the consent and the deletion policy that an Ingress's class gives to each of its Ingresses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassControls {
    pub class: String,
    pub pauses: bool,
    pub consents: bool,
    pub retains: bool,
}

impl ClassControls {
    pub fn of(ingress: &Ingress, objects: &dyn Objects) -> Self {
        let is_ours = |one: &Arc<IngressClass>| class::is_ours(one) || existing::is_such(one);
        let Some(class) = class::class_of(ingress, objects).filter(is_ours) else { return Self::default() };
        let controls = Controls::read(ObjectKind::IngressClass, &class.metadata);
        Self {
            class: class.name_any(),
            pauses: controls.paused,
            consents: controls.allow_replacement,
            retains: controls.deletion_policy == DeletionPolicy::Retain && class::is_ours(&class),
        }
    }
}

/// Warnings of the mistakes in the annotations of an Ingress's class.
pub(super) fn class_problems(ingress: &Ingress, objects: &dyn Objects) -> Vec<Problem> {
    let Some(class) = class::class_of(ingress, objects).filter(|one| has_own_annotations(one)) else {
        return Vec::new();
    };
    let report = Report::default();
    Sharing::read(&class, &report);
    let mut problems = report.into_problems();
    for problem in problems.iter_mut().filter(|problem| problem.is_refusal()) {
        problem.severity = Severity::Warning;
        problem.cause += ", so the cautious value is assumed";
    }
    problems.extend(Controls::read(ObjectKind::IngressClass, &class.metadata).problems);
    problems
}
