//! Finds the Ingress groups of the input, and whether all is known that each depends on.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_convert::gateway::refusal;
use albatross_model::{ObjectName, Settings, StackId};
use albatross_translate::ingress::sharing::Sharing;
use albatross_translate::ingress::{self, Class, DEFAULT_CLASS_ANNOTATION, GROUP_NAME_ANNOTATION};
use albatross_translate::{Fault, Problem, Snapshot};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;

use crate::commands::render::offline::{self, Built, Stack};
use crate::commands::render::placeholders::classes;
use crate::manifests::{Diagnostic, Gravity, Kind, Manifests};

pub(super) type Services = BTreeMap<ObjectName, Arc<Service>>;

pub(super) struct Members<'a> {
    pub first: &'a Ingress,
    pub all: Vec<&'a Ingress>,
    pub subnet_tags: Option<BTreeMap<String, Vec<String>>>,
    /// Why the group's model may lack something that the live one has.
    doubt: Option<Box<Problem>>,
}

/// Placeholders stand in for all Secrets, so that each has a version of its own and no content is at hand.
pub(super) fn build(input: &Manifests, settings: &Settings) -> Built {
    let mut manifests = Manifests::default();
    manifests.ingresses = input.ingresses.clone();
    manifests.services = input.services.clone();
    manifests.classes = input.classes.clone();
    manifests.class_params = input.class_params.clone();
    manifests.namespaces = input.namespaces.clone();
    manifests.refused = input.refused.clone();
    offline::build_objects(manifests, settings)
}

/// Also returns the problems of Ingresses whose class or group cannot be told.
pub(super) fn find<'a>(
    input: &'a Manifests,
    objects: &Snapshot,
    settings: &Settings,
) -> (BTreeMap<StackId, Members<'a>>, Vec<Problem>) {
    let given = Snapshot { ingress_classes: input.classes.clone(), ..Snapshot::default() };
    let (mut groups, mut unclear, mut strays) = (BTreeMap::<StackId, Members>::new(), Vec::new(), Vec::new());
    for (name, one) in input.ingresses.iter().filter(|(_, one)| one.metadata.deletion_timestamp.is_none()) {
        let class = ingress::classify(one, objects, settings);
        let (own, named) = match &class {
            Class::Ours(membership) => (Some(&membership.stack), Vec::new()),
            Class::Undecidable(_) => (None, named_groups(one, input)),
            Class::NotOurs => (None, Vec::new()),
        };
        strays.extend(
            StackId::held_by(&one.metadata).chain(named).filter(|id| own != Some(id)).map(|id| (id, name)),
        );
        match class {
            Class::Ours(membership) => {
                let new = || Members { first: one, all: Vec::new(), subnet_tags: None, doubt: None };
                let members = groups.entry(membership.stack).or_insert_with(new);
                members.all.push(one);
                let tags = membership.params.and_then(|params| params.spec.subnets.as_ref()?.tags.clone());
                members.subnet_tags = members.subnet_tags.take().or(tags);
                if classes::missing(one, &given).is_some() {
                    let cause = "its IngressClass is not in the input, and that may restrict it";
                    members.doubt =
                        Some(refusal(name, Fault::new(cause, "pass the class and its params with -f")));
                }
            }
            Class::Undecidable(_) if classes::why_unknown(one, objects).is_some() => {}
            Class::Undecidable(problem) => unclear.push(problem),
            Class::NotOurs => {}
        }
    }
    for (id, name) in strays {
        let fault = Fault::new(
            "this Ingress may have rules there, and does not say so plainly",
            "correct its class or its group",
        );
        groups.entry(id).and_modify(|members| members.doubt = Some(refusal(name, fault)));
    }
    for (id, members) in &mut groups {
        let is_spread = objects.rosters.keys().any(|alb| alb != id && alb.is_in_group_of(id));
        let sharing = Sharing::of(id, objects, members.all.iter().copied());
        let cause = match sharing.has_host_ownership || sharing.rule_limit.is_some() {
            _ if is_spread => "it has more than one ALB, and a Gateway has one",
            true => "its class keeps namespaces apart, which a Gateway would not",
            false => continue,
        };
        members.doubt = Some(members.refusal(Fault::new(
            cause,
            "convert it as several groups, of a class without those annotations",
        )));
    }
    (groups, unclear)
}

/// By its annotation, or by the params of its class or of any default class.
fn named_groups(ingress: &Ingress, input: &Manifests) -> Vec<StackId> {
    let wanted = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref());
    let classes = input.classes.iter().filter(|(name, class)| {
        wanted.map_or(class.annotations().contains_key(DEFAULT_CLASS_ANNOTATION), |wanted| wanted == *name)
    });
    let by_class = classes.filter_map(|(_, class)| {
        let params = input.class_params.get(&class.spec.as_ref()?.parameters.as_ref()?.name)?;
        Some(&params.spec.group.as_ref()?.name)
    });
    by_class.chain(ingress.annotations().get(GROUP_NAME_ANNOTATION)).cloned().map(StackId::Group).collect()
}

impl Members<'_> {
    pub fn refusal(&self, fault: Fault) -> Box<Problem> {
        refusal(&ObjectName::of(&self.first.metadata), fault)
    }

    pub fn subject(&self, id: &StackId) -> String {
        if id.is_shared() { format!("its group {id}") } else { "it".to_owned() }
    }

    pub fn sound_stack<'s>(
        &self,
        stack: Option<&'s Stack>,
        input: &Manifests,
        refusals: &BTreeMap<ObjectName, Fault>,
    ) -> Result<&'s Stack, Box<Problem>> {
        if let Some(doubt) = &self.doubt {
            return Err(doubt.clone());
        }
        for one in &self.all {
            let mut backends = ingress::backend_ports(one).into_iter().map(|(service, _)| service);
            if let Some(service) = backends.find(|service| !input.services.contains_key(service)) {
                let cause =
                    format!("Service {service} is not in the input, and its annotations may restrict it");
                return Err(refusal(&ObjectName::of(&one.metadata), Fault::new(cause, "pass it with -f")));
            }
        }
        stack.filter(|stack| stack.is_whole).ok_or_else(|| {
            let mut own = self.all.iter().filter_map(|one| refusals.get(&ObjectName::of(&one.metadata)));
            self.refusal(own.next().cloned().unwrap_or_else(|| {
                let cause = "albatross would refuse a part of it, or finds no ALB of its own to convert";
                Fault::new(cause, "run albatross render on the same input, with the same flags")
            }))
        })
    }
}

/// Why the builder refuses each Ingress that it does.
pub(super) fn refusals(built: &Built) -> BTreeMap<ObjectName, Fault> {
    let refused = built.diagnostics.iter().rev().filter(|said| said.gravity == Gravity::Refused);
    let entry = |said: &Diagnostic| {
        let name = said.object.as_ref().filter(|key| key.kind == Kind::Ingress)?.name.clone();
        let cause = format!("albatross would refuse {}", said.message);
        Some((name, Fault::new(cause, said.fix.clone().unwrap_or_default())))
    };
    refused.filter_map(entry).collect()
}
