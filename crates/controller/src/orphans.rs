//! Finds orphans: AWS resources that are tagged for this cluster, but whose Ingress, Service or Gateway no longer exists.

use std::collections::BTreeSet;

use albatross_api::TargetGroupBinding;
use albatross_aws::Inventory;
use albatross_model::{
    Action, CertificateKey, LiveExistingAlb, Model, Observed, ResourceKind, StackId, Tags, Token, tags,
};
use albatross_plan::preserve;
use kube::Client;
use serde::Serialize;

use crate::deploy::{live_binding, stack_of};
use crate::front_end::{self, View};
use crate::listing::{self, list_bindings};
use crate::stack::{PassError, Stage};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Orphan {
    pub kind: ResourceKind,
    /// An ARN, or a security group's ID.
    pub id: String,
    pub name: String,
}

/// A stack that has resources in AWS and no owner.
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
            StackId::Overflow(name, number) => format!("no Ingress is on ALB {number} of group {name}"),
            StackId::Existing(class) => format!("no Ingress has the class {class}"),
            StackId::Ingress(name) => format!("Ingress {name} does not exist"),
            StackId::Service(name) => format!("Service {name} does not exist"),
            StackId::Gateway(_, name) => format!("Gateway {name} does not exist"),
        }
    }

    /// The model of the stack without its orphans. Deploying it deletes them and keeps the rest.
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

/// Finds every abandoned stack in the VPC. It writes nothing.
pub async fn find(client: &Client, inventory: &Inventory) -> Result<Vec<Abandoned>, PassError> {
    among(client, inventory, candidates(inventory).await?).await
}

/// The stacks that have anything in AWS. Certificates count once ACM has been read.
pub(crate) async fn candidates(inventory: &Inventory) -> Result<BTreeSet<StackId>, PassError> {
    let certified = inventory.certificates().keys().into_iter().filter_map(|key| match key {
        CertificateKey::Issued(stack, _) => Some(stack),
        CertificateKey::Imported(_) => None,
    });
    Ok(inventory.stacks().await?.into_iter().chain(certified).collect())
}

/// Finds the abandoned stacks among `candidates`, from a fresh list of the cluster's objects.
///
/// The candidates must be read from AWS before this call. An owner is older than its resources, so the list
/// then includes every owner that still exists.
pub(crate) async fn among(
    client: &Client,
    inventory: &Inventory,
    mut candidates: BTreeSet<StackId>,
) -> Result<Vec<Abandoned>, PassError> {
    let settings = inventory.aws().settings();
    // With `--watch-namespace`, owners in other namespaces are not listed. So only a stack whose sole owner
    // would be in the watched namespace can be judged.
    if let Some(watched) = &settings.watch_namespace {
        candidates.retain(|stack| stack.sole_owner().is_some_and(|owner| owner.namespace == *watched));
    }
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let failed = |error: kube::Error| PassError::cluster(Stage::Build, &error);
    let objects = listing::load(client, settings).await.map_err(failed)?;
    let bindings = list_bindings(client, settings.watch_namespace.as_deref()).await.map_err(failed)?;

    let mut found = Vec::new();
    candidates
        .retain(|stack| !front_end::of(stack).may_have_owner(stack, View { objects: &objects, settings }));
    for stack in candidates {
        let mut live = inventory.observe(&stack).await?;
        let own = bindings.iter().filter(|one| stack_of(one).as_ref() == Some(&stack));
        live.bindings = own.map(live_binding).collect();
        let mut orphans = orphans_in(&live, &bindings);
        for key in inventory.certificates().issued_for(&stack) {
            let mut all = inventory.certificates().of(&key);
            all.retain(|one| one.users.iter().all(|user| orphans.iter().any(|orphan| orphan.id == *user)));
            orphans.extend(all.into_iter().map(|one| Orphan {
                kind: ResourceKind::Certificate,
                id: one.arn,
                name: key.id(),
            }));
        }
        if !orphans.is_empty() {
            found.push(Abandoned { stack, orphans, live });
        }
    }
    Ok(found)
}

/// The resources of an ownerless stack that are neither retained nor used by a binding. A retained load
/// balancer keeps the whole stack.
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
    let rules_on_existing = live.existing_albs.iter().flat_map(LiveExistingAlb::own_rules).filter(|rule| {
        let mut groups = rule.spec.actions.iter().flat_map(Action::target_groups);
        !groups.any(|group| matches!(group, Token::Literal(arn) if is_bound(arn)))
    });
    let rules_on_existing = rules_on_existing
        .filter_map(|one| Some((ResourceKind::Rule, &one.arn, &one.arn, one.tags.as_ref()?)));
    (load_balancers.chain(target_groups).chain(security_groups).chain(rules_on_existing))
        .filter(|(_, id, _, tags)| !is_bound(id) && !is_retained(tags))
        .map(|(kind, id, name, _)| Orphan { kind, id: id.clone(), name: name.clone() })
        .collect()
}
