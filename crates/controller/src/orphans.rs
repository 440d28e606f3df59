//! Resources of this cluster whose owner no longer exists.

use std::collections::BTreeSet;

use albatross_api::TargetGroupBinding;
use albatross_aws::Inventory;
use albatross_model::{Action, LiveHost, Model, Observed, ResourceKind, StackId, Tags, Token, tags};
use albatross_plan::preserve;
use kube::{Client, ResourceExt};
use serde::Serialize;

use crate::deploy::live_binding;
use crate::listing::{Listing, list};
use crate::stack::roster::{self, Roster, World};
use crate::stack::{Stage, Trouble};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Orphan {
    pub kind: ResourceKind,
    /// An ARN, or a security group's ID.
    pub id: String,
    pub name: String,
}

/// A stack that has no owner.
#[derive(Clone, Debug)]
pub struct Abandoned {
    pub stack: StackId,
    /// Never empty.
    pub orphans: Vec<Orphan>,
    live: Observed,
}

impl Abandoned {
    pub fn why(&self) -> String {
        match &self.stack {
            StackId::Group(name) => format!("no Ingress is in group {name}"),
            StackId::Guest(class) => format!("no Ingress has the class {class}"),
            StackId::Ingress(name) => format!("Ingress {name} does not exist"),
            StackId::Service(name) => format!("Service {name} does not exist"),
        }
    }

    /// The model of what stays when the orphans go.
    pub fn remainder(&self) -> Model {
        let stays = |id: &String| self.orphans.iter().all(|orphan| orphan.id != *id);
        let mut rest = self.live.clone();
        rest.load_balancers.retain(|one| stays(&one.arn));
        rest.target_groups.retain(|one| stays(&one.arn));
        rest.security_groups.retain(|one| stays(&one.id));
        rest.listeners_mut().for_each(|listener| listener.rules.retain(|one| stays(&one.arn)));
        preserve::model_of(&self.stack, &rest)
    }
}

/// Every abandoned stack in the VPC. Nothing is written.
pub async fn find(client: &Client, inventory: &Inventory) -> Result<Vec<Abandoned>, Trouble> {
    among(client, inventory, inventory.stacks().await?).await
}

/// AWS is read first and the cluster second, so whatever made a resource is in the listing if it exists.
pub(crate) async fn among(
    client: &Client,
    inventory: &Inventory,
    mut candidates: BTreeSet<StackId>,
) -> Result<Vec<Abandoned>, Trouble> {
    let settings = inventory.aws().settings();
    candidates.retain(|stack| match (stack, &settings.watch_namespace) {
        (_, None) => true,
        // Its members may be in any namespace.
        (StackId::Group(_) | StackId::Guest(_), Some(_)) => false,
        (StackId::Ingress(owner) | StackId::Service(owner), Some(watched)) => owner.namespace == *watched,
    });
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let failed = |error: kube::Error| Trouble::cluster(Stage::Build, &error);
    let listing = Listing::load(client, settings).await.map_err(failed)?;
    let bindings =
        list::<TargetGroupBinding>(client, settings.watch_namespace.as_deref()).await.map_err(failed)?;

    let mut found = Vec::new();
    for stack in candidates.into_iter().filter(|stack| !may_have_owner(stack, &listing, settings)) {
        let mut live = inventory.observe(&stack).await?;
        let own =
            bindings.iter().filter(|one| StackId::from_binding_labels(one.labels()).as_ref() == Some(&stack));
        live.bindings = own.map(live_binding).collect();
        let orphans = orphans_in(&live, &bindings);
        if !orphans.is_empty() {
            found.push(Abandoned { stack, orphans, live });
        }
    }
    Ok(found)
}

/// Another controller, with another class, tags its resources as we do: so any object counts that could
/// be the owner, ours or not.
pub(crate) fn may_have_owner(
    stack: &StackId,
    world: &dyn World,
    settings: &albatross_model::Settings,
) -> bool {
    match stack {
        StackId::Service(name) => world.service(name).is_some(),
        StackId::Ingress(name) => world.ingress(name).is_some(),
        StackId::Guest(_) => !Roster::of(stack, world, settings).owners.is_empty(),
        StackId::Group(name) => {
            !Roster::of(stack, world, settings).owners.is_empty() || roster::names_group(world, name)
        }
    }
}

fn orphans_in(live: &Observed, bindings: &[TargetGroupBinding]) -> Vec<Orphan> {
    let is_retained = |tags: &Tags| tags.contains_key(tags::RETAINED);
    if live.load_balancers.iter().any(|one| is_retained(&one.tags)) {
        return Vec::new();
    }
    let load_balancers = live
        .load_balancers
        .iter()
        .map(|one| (ResourceKind::LoadBalancer, &one.arn, &one.spec.name, &one.tags));
    let target_groups = (live.target_groups.iter())
        .map(|one| (ResourceKind::TargetGroup, &one.arn, &one.spec.name, &one.tags));
    let security_groups =
        live.security_groups.iter().map(|one| (ResourceKind::SecurityGroup, &one.id, &one.name, &one.tags));
    let is_bound = |id: &String| {
        bindings.iter().any(|one| one.spec.target_group_arn == *id || one.spec.admits_group(id))
    };
    let guest_rules = live.hosts.iter().flat_map(LiveHost::own_rules).filter(|rule| {
        let mut groups = rule.spec.actions.iter().flat_map(Action::target_groups);
        !groups.any(|group| matches!(group, Token::Literal(arn) if is_bound(arn)))
    });
    let guest_rules =
        guest_rules.filter_map(|one| Some((ResourceKind::Rule, &one.arn, &one.arn, one.tags.as_ref()?)));
    (load_balancers.chain(target_groups).chain(security_groups).chain(guest_rules))
        .filter(|(_, id, _, tags)| !is_bound(id) && !is_retained(tags))
        .map(|(kind, id, name, _)| Orphan { kind, id: id.clone(), name: name.clone() })
        .collect()
}
