//! What the controller would do, worked out by its own code and without any write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetGroupBinding;
use albatross_aws::{Aws, Inventory};
use albatross_build::ingress::ExistingListeners;
use albatross_build::{DeletionPolicy, Problem};
use albatross_model::observed::LiveBinding;
use albatross_model::{LOAD_BALANCER_ID, Model, ObjectName, Observed, ResourceKey, Settings, StackId};
use albatross_plan::{Plan, Policy};
use kube::{Client, ResourceExt};

use crate::deploy;
use crate::listing::{Listing, list};
use crate::stack::desire::Sources;
pub use crate::stack::lookup::FUTURE_BACKEND_GROUP;
use crate::stack::lookup::Lookup;
use crate::stack::record::Shelf;
use crate::stack::roster::{self, Arrival, Roster, Why};
use crate::stack::secrets::Secrets;
use crate::stack::{Stage, Trouble, teardown};

pub struct Preview {
    client: Client,
    settings: Arc<Settings>,
    inventory: Inventory,
    secrets: Secrets,
    bindings: BTreeMap<StackId, Vec<LiveBinding>>,
}

/// One stack, as it is and as it would be.
#[derive(Debug, Default)]
pub struct StackPreview {
    /// Unset if the controller would leave the stack alone.
    pub model: Option<Model>,
    pub observed: Observed,
    /// What would be said of each owner.
    pub problems: BTreeMap<ObjectName, Vec<Problem>>,
    /// The Ingresses that each resource of the model comes from.
    pub origins: BTreeMap<ResourceKey, Vec<ObjectName>>,
    /// Why the model is unset, where no problem says so.
    pub left_alone: Option<&'static str>,
    /// The model names [`FUTURE_BACKEND_GROUP`], which would be created first.
    pub creates_backend_group: bool,
    options: deploy::Options,
}

impl Preview {
    /// Give it an [`Aws`] with a read-only fence.
    pub async fn new(client: Client, settings: Arc<Settings>, aws: Aws) -> Result<Self, Trouble> {
        let listed = list::<TargetGroupBinding>(&client, settings.watch_namespace.as_deref()).await;
        let mut bindings: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for binding in listed.map_err(|error| Trouble::cluster(Stage::Build, &error))? {
            if let Some(stack) = StackId::from_binding_labels(binding.labels()) {
                bindings.entry(stack).or_default().push(deploy::live_binding(&binding));
            }
        }
        let secrets = Secrets::new(client.clone(), None);
        Ok(Self { client, settings, inventory: Inventory::new(aws), secrets, bindings })
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Every stack that some object concerns.
    pub fn stacks(&self, listing: &Listing) -> BTreeSet<StackId> {
        let services: Vec<_> = listing.objects.services.values().cloned().collect();
        roster::all_stacks(listing, &services, &self.settings)
    }

    /// A stack as it is, with any existing listeners that its class names.
    pub async fn observe(&self, listing: &Listing, stack: &StackId) -> Result<Observed, Trouble> {
        let bindings = self.bindings.get(stack).cloned().unwrap_or_default();
        self.inventory
            .choose_host(stack, ExistingListeners::of(stack, listing).map(|existing| existing.choice));
        Ok(Observed { bindings, ..self.inventory.observe(stack).await? })
    }

    pub async fn stack(&self, listing: &Listing, stack: &StackId) -> Result<StackPreview, Trouble> {
        let mut roster = Roster::of(stack, listing, &self.settings);
        let observed = self.observe(listing, stack).await?;
        let mut preview = StackPreview { observed, ..StackPreview::default() };
        if let Some((object, problem)) = roster.outsider.take() {
            preview.problems.insert(ObjectName::of(object.meta()), vec![problem]);
        }
        if roster.owners.is_empty() || roster.is_paused() {
            preview.left_alone = roster.is_paused().then_some("it is paused");
            return Ok(preview);
        }

        let live = preview.observed.load_balancers_with_id(stack, LOAD_BALANCER_ID).next();
        let hostname = live.map(|live| live.dns_name.to_lowercase());
        let arrived = |_: &_, _: &_| Some(Arrival::Served { hostname: "its own load balancer".to_owned() });
        let division = roster.divide(stack, &self.settings, hostname.as_deref(), arrived);
        if division.staying.is_empty() {
            let (leaving, is_live) = (&division.leaving, !preview.observed.load_balancers.is_empty());
            if is_live && leaving.iter().any(|owner| owner.controls.deletion_policy == DeletionPolicy::Retain)
            {
                preview.model = Some(teardown::retained(&self.inventory, stack, &preview.observed).await?);
                preview.options = teardown::AMEND;
            } else if is_live && leaving.iter().any(|owner| owner.deletion_protection() == Some(true)) {
                preview.left_alone = Some("its owner asks for deletion protection");
            } else {
                (preview.model, preview.options) = (Some(Model::empty(stack.clone())), teardown::DELETE);
            }
            return Ok(preview);
        }

        let loaded = Shelf::new(&self.client, &self.settings, stack).load().await;
        let mut record = loaded.map_err(|error| Trouble::cluster(Stage::Record, &error))?;
        let mut sources = Sources {
            stack,
            settings: &self.settings,
            world: listing,
            inventory: &self.inventory,
            division: &division,
            lookup: Lookup::new(stack, self.inventory.aws().vpc_id(), self.inventory.facts(), &self.secrets),
        };
        let desired = sources.desire(&preview.observed, &mut record, &BTreeMap::new()).await?;
        preview.creates_backend_group =
            desired.uses_backend_group && sources.lookup.backend_group() == Some(FUTURE_BACKEND_GROUP);
        preview.options =
            deploy::Options { consent: division.consent, keep_unknown_tags: desired.preserving };
        (preview.model, preview.origins, preview.problems) =
            (desired.model, desired.origins, desired.problems);
        let held = division.held.iter().filter(|(_, (why, _))| *why != Why::Moving);
        preview.problems.extend(held.map(|(name, (_, problem))| (name.clone(), vec![problem.clone()])));
        Ok(preview)
    }

    /// Every change that the controller would make to the stack, and the stack with all that was read.
    pub async fn plan(&self, stack: &StackPreview) -> Result<(Plan, Observed), Trouble> {
        let Some(model) = &stack.model else { return Ok((Plan::default(), stack.observed.clone())) };
        let mut policy = Policy::new(self.settings.clone());
        policy.consent |= stack.options.consent;
        policy.keep_unknown_tags = stack.options.keep_unknown_tags;
        Ok(deploy::preview(&self.inventory, model, stack.observed.clone(), &policy).await?)
    }
}
