//! Whether an Ingress is ours, and which group it is in.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_api::IngressClassParams;
use albatross_model::{ObjectName, Settings, StackId};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};

use super::existing::{self, ExistingListeners};
use super::keys::{GROUP_NAME, GROUP_ORDER};
use crate::annotations::{Annotations, Grammar};
use crate::{Fault, ObjectKind, ObjectRef, Objects, Place, Problem, Report, checks};

/// The `spec.controller` of our IngressClasses.
pub const CONTROLLER: &str = "ingress.k8s.aws/alb";
/// Names the class in the way that came before IngressClasses.
pub const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";
pub const GROUP_NAME_ANNOTATION: &str = "alb.ingress.kubernetes.io/group.name";
pub const GROUP_ORDER_ANNOTATION: &str = "alb.ingress.kubernetes.io/group.order";
pub const DEFAULT_CLASS_ANNOTATION: &str = "ingressclass.kubernetes.io/is-default-class";

#[derive(Clone, Debug, PartialEq)]
pub enum Class {
    Ours(Membership),
    NotOurs,
    /// A typo looks like this, so it never means that the Ingress left its group.
    Undecidable(Problem),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    pub stack: StackId,
    pub order: i32,
    pub params: Option<Arc<IngressClassParams>>,
}

/// Classifies an Ingress by its class and group alone, even one that is being deleted.
pub fn classify(ingress: &Ingress, objects: &dyn Objects, settings: &Settings) -> Class {
    match membership(ingress, objects, settings) {
        Ok(Some(membership)) => Class::Ours(membership),
        Ok(None) => Class::NotOurs,
        Err(problem) => Class::Undecidable(*problem),
    }
}

fn membership(
    ingress: &Ingress,
    objects: &dyn Objects,
    settings: &Settings,
) -> Result<Option<Membership>, Box<Problem>> {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &ingress.metadata, &report);
    let class_name = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_deref());
    let class_place =
        || Place { value: class_name.map(str::to_owned), ..own.object.at("spec.ingressClassName") };
    let wanted = settings.ingress_class.as_str();

    let mut on_existing = None;
    let params = match ingress.annotations().get(CLASS_ANNOTATION) {
        Some(class) if class == wanted || (wanted.is_empty() && class == "alb") => None,
        Some(_) => return Ok(None),
        None => match find_class(class_name, objects).map_err(|fault| class_place().refusal(fault))? {
            Some(class) if is_ours(&class) => admitted_params(&class, &own.object.name.namespace, objects)
                .map_err(|fault| class_place().refusal(fault))?,
            Some(class) if existing::is_such(&class) => {
                ExistingListeners::read(&class)?;
                on_existing = Some(StackId::Existing(class.name_any()));
                admitted_params(&class, &own.object.name.namespace, objects)
                    .map_err(|fault| class_place().refusal(fault))?
            }
            None if wanted.is_empty() => None,
            _ => return Ok(None),
        },
    };

    // A bad one is refused in its group, where its restrictions still count.
    let order = order(&own).unwrap_or_default();
    if let Some(stack) = on_existing {
        return Ok(Some(Membership { stack, order, params }));
    }
    let class_group = params.as_deref().and_then(|params| Some((params, &params.spec.group.as_ref()?.name)));
    let stack = match (class_group, own.text(&GROUP_NAME)) {
        (Some((params, name)), _) => {
            let object = ObjectRef::new(ObjectKind::IngressClassParams, &params.metadata);
            named_group(name).map_err(|fault| object.at("spec.group.name").holding(name).refusal(fault))?
        }
        (None, Some(name)) => named_group(name).map_err(|fault| own.place(&GROUP_NAME).refusal(fault))?,
        (None, None) => StackId::Ingress(ObjectName::of(&ingress.metadata)),
    };
    Ok(Some(Membership { stack, order, params }))
}

/// The groups that an Ingress names or holds the finalizer of. Only a class can put it in any other.
pub fn groups_named_by(ingress: &Ingress) -> Vec<String> {
    let asked = ingress.annotations().get(GROUP_NAME_ANNOTATION).and_then(|name| named_group(name).ok());
    let stacks = asked.into_iter().chain(StackId::held_by(&ingress.metadata));
    stacks.filter_map(|stack| Some(stack.group()?.0.to_owned())).collect()
}

/// The values of `spec.ingressClassName` by which a class can put an Ingress in this group.
pub fn classes_assigning(group: &str, objects: &dyn Objects) -> BTreeSet<Option<String>> {
    let assigns = |class: &Arc<IngressClass>| {
        let params = params_of(class, objects).ok().flatten();
        let stack = params.and_then(|params| named_group(&params.spec.group.as_ref()?.name).ok());
        stack.is_some_and(|stack| stack.number_in(group).is_some())
    };
    let names = |class: Arc<IngressClass>| {
        is_default(&class).then_some(None).into_iter().chain([Some(class.name_any())])
    };
    objects.ingress_classes().into_iter().filter(assigns).flat_map(names).collect()
}

fn is_default(class: &IngressClass) -> bool {
    class.annotations().get(DEFAULT_CLASS_ANNOTATION).is_some_and(|value| value == "true")
}

pub(super) fn order(own: &Annotations) -> Result<i32, Fault> {
    let order = own.text(&GROUP_ORDER).map_or(Ok(0), |text| i32::parse(text, &mut Vec::new()))?;
    checks::in_range(order, -1000..=1000)
}

/// The IngressClass that an Ingress of ours takes settings from.
pub(super) fn class_of(ingress: &Ingress, objects: &dyn Objects) -> Option<Arc<IngressClass>> {
    let name = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_deref());
    find_class(name, objects).ok()?.filter(|_| !ingress.annotations().contains_key(CLASS_ANNOTATION))
}

pub(super) fn is_ours(class: &IngressClass) -> bool {
    class.spec.as_ref().and_then(|spec| spec.controller.as_deref()) == Some(CONTROLLER)
}

fn find_class(name: Option<&str>, objects: &dyn Objects) -> Result<Option<Arc<IngressClass>>, Fault> {
    let mut classes = objects.ingress_classes().into_iter();
    if let Some(name) = name {
        let missing = || Fault::new("there is no such IngressClass", "create it, or correct the name");
        return classes
            .find(|class| class.metadata.name.as_deref() == Some(name))
            .map(Some)
            .ok_or_else(missing);
    }
    let mut defaults: Vec<_> = classes.filter(|class| is_default(class)).collect();
    if defaults.len() > 1 && defaults.iter().any(|class| is_ours(class) || existing::is_such(class)) {
        let names = defaults.iter().map(|class| class.name_any()).sorted().join(", ");
        let cause = format!("it names no class, and several are the default: {names}");
        return Err(Fault::new(cause, "name one here, or leave only one marked as the default"));
    }
    Ok(defaults.pop())
}

pub(super) fn params_of(
    class: &IngressClass,
    objects: &dyn Objects,
) -> Result<Option<Arc<IngressClassParams>>, Fault> {
    let Some(reference) = class.spec.as_ref().and_then(|spec| spec.parameters.as_ref()) else {
        return Ok(None);
    };
    if reference.api_group.as_deref() != Some("elbv2.k8s.aws") || reference.kind != "IngressClassParams" {
        return Err(Fault::new(
            format!("the parameters of IngressClass {} are of a kind that is not ours", class.name_any()),
            "give them the apiGroup elbv2.k8s.aws and the kind IngressClassParams",
        ));
    }
    objects.class_params(&reference.name).map(Some).ok_or_else(|| {
        let cause = format!("IngressClass {} names IngressClassParams {}", class.name_any(), reference.name);
        Fault::new(format!("{cause}, which do not exist"), "create them, or correct the name")
    })
}

/// The class's params, if they let this namespace use the class.
fn admitted_params(
    class: &IngressClass,
    namespace: &str,
    objects: &dyn Objects,
) -> Result<Option<Arc<IngressClassParams>>, Fault> {
    let Some(params) = params_of(class, objects)? else { return Ok(None) };
    check_namespace(&params, namespace, objects)?;
    Ok(Some(params))
}

pub(super) fn check_namespace(
    params: &IngressClassParams,
    namespace: &str,
    objects: &dyn Objects,
) -> Result<(), Fault> {
    let whose = format!("the namespaceSelector of IngressClassParams {}", params.name_any());
    let selector = Selector::try_from(params.spec.namespace_selector.clone().unwrap_or_default())
        .map_err(|error| Fault::new(format!("{whose} is invalid: {error}"), "correct it"))?;
    if selector.selects_all()
        || objects.namespace_labels(namespace).is_some_and(|labels| selector.matches(&labels))
    {
        return Ok(());
    }
    let fix = format!("label the namespace to match {selector}, or use another class");
    Err(Fault::new(format!("{whose} does not select the namespace {namespace}"), fix))
}

fn named_group(name: &str) -> Result<StackId, Fault> {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = name.len() <= 63
        && name.starts_with(is_alphanumeric)
        && name.ends_with(is_alphanumeric)
        && name.chars().all(|c| is_alphanumeric(c) || c == '.' || c == '-');
    let fix =
        "use 1 to 63 lower-case letters, digits, dots and hyphens, with a letter or a digit at each end";
    is_valid.then(|| StackId::Group(name.to_owned())).ok_or_else(|| Fault::new("not a valid group name", fix))
}
