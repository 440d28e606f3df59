//! Works out what the controller would do to a stack, for the command line. It runs the same decisions and
//! the same planner as a pass, and writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_aws::{Aws, Inventory};
use albatross_model::observed::LiveBinding;
use albatross_model::{Model, ObjectName, Observed, ResourceKey, Settings, StackId};
use albatross_plan::certificate::Claim;
use albatross_plan::{Notice, Plan};
use albatross_translate::Objects;
use albatross_translate::ingress::DEFAULT_CLASS_ANNOTATION;
use albatross_translate::ingress::overflow::{self, History, Served, Verdicts};
use albatross_translate::{ObjectKind, ObjectRef, Problem, Snapshot, Usage};
use futures::future::join_all;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::{Client, ResourceExt};

use crate::binding::Watches;
use crate::certificates::CertificatePreview;
use crate::deploy;
use crate::front_end::{self, Owner, View, address, gateway, ingress, service};
use crate::listing::list_bindings;
use crate::stack::decide::desired::{Sources, Withheld, with_details};
use crate::stack::decide::ending::{self, ending};
pub use crate::stack::decide::lookup::FUTURE_BACKEND_GROUP;
use crate::stack::decide::lookup::{CertificateSource, Delay, Lookup};
use crate::stack::decide::partition::{Arrival, Partition, StayReason, partition};
use crate::stack::decide::unwatched::watched_part;
use crate::stack::decide::{applied, claim, controls, options, placement};
use crate::stack::record::{Record, RecordStore, is_denial};
use crate::stack::secrets::Secrets;
use crate::stack::{PassError, Stage};

pub struct Preview {
    client: Client,
    settings: Arc<Settings>,
    inventory: Inventory,
    secrets: Secrets<StackId>,
    certificates: CertificatePreview,
    region: deploy::Region,
    bindings: BTreeMap<StackId, Vec<LiveBinding>>,
}

/// One stack's live state, and what a pass would make of it.
#[derive(Debug, Default)]
pub struct StackPreview {
    /// Unset if the controller would leave the stack alone.
    pub model: Option<Model>,
    pub observed: Observed,
    /// The refusals and warnings that each object would get.
    pub problems: BTreeMap<ObjectRef, Vec<Problem>>,
    /// The owners that are served now, would be refused, and have no last good version from this release.
    /// What they have in AWS would stay as it is, and their edits would not be applied.
    pub frozen: Vec<ObjectRef>,
    /// The warnings that members would get about other members' changes, and about what is kept for
    /// unwatched namespaces.
    pub notices: Vec<String>,
    /// The members that each resource of the model comes from.
    pub origins: BTreeMap<ResourceKey, Vec<ObjectRef>>,
    /// Why `model` is unset, if `problems` does not explain it.
    pub left_alone: Option<&'static str>,
    /// The owners, or their classes, that pause the stack.
    pub paused_by: Vec<ObjectRef>,
    /// The shared backend security group would be created first. The model has [`FUTURE_BACKEND_GROUP`] for its ID.
    pub creates_backend_group: bool,
    pub usage: Option<Usage>,
    verdicts: Verdicts,
    served: BTreeMap<ObjectName, Arc<Served>>,
    options: deploy::Options,
    claim: Claim,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pause {
    Obeyed,
    Lifted,
}

/// The stacks that an object asks for, holds the finalizer of, or is a backend or a setting of.
pub fn stacks_concerned(object: &ObjectRef, objects: &Snapshot, settings: &Settings) -> BTreeSet<StackId> {
    let (view, name) = (View { objects, settings }, &object.name);
    let of_ingresses = |is_concerned: &dyn Fn(&Ingress) -> bool| -> BTreeSet<_> {
        let concerned = objects.ingresses.values().filter(|one| is_concerned(one));
        concerned.flat_map(|one| ingress::stacks_of(one, view)).collect()
    };
    let of_class = |class: &IngressClass| {
        let is_default = class.annotations().get(DEFAULT_CLASS_ANNOTATION).is_some_and(|it| it == "true");
        of_ingresses(&|one| match one.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref()) {
            Some(named) => *named == class.name_any(),
            None => is_default,
        })
    };
    match object.kind {
        ObjectKind::Ingress => {
            objects.ingresses.get(name).map(|one| ingress::stacks_of(one, view)).unwrap_or_default()
        }
        ObjectKind::Service => {
            let services = objects.services.iter();
            let nlbs = services.filter(|(its, one)| {
                *its == name || its.namespace == name.namespace && service::forwards_to(one, name)
            });
            let is_beside = |one: &Ingress| one.metadata.namespace.as_ref() == Some(&name.namespace);
            let mut stacks = of_ingresses(&|one| is_beside(one) && ingress::forwards_to(one, name));
            stacks.extend(nlbs.filter_map(|(_, one)| service::stack_of(one, view)));
            stacks.extend(gateway::stacks_forwarding_to(name, view));
            stacks
        }
        ObjectKind::IngressClass => {
            objects.ingress_classes.get(&name.name).map(|class| of_class(class)).unwrap_or_default()
        }
        ObjectKind::GlobalAccelerator => BTreeSet::new(),
        ObjectKind::IngressClassParams => {
            let params_of =
                |class: &IngressClass| Some(class.spec.as_ref()?.parameters.as_ref()?.name.clone());
            let classes = objects.ingress_classes.values();
            let users = classes.filter(|class| params_of(class).as_ref() == Some(&name.name));
            users.flat_map(|class| of_class(class)).collect()
        }
        ObjectKind::Gateway(kind) => {
            let found = objects.gateway_objects.get(&(kind, name.clone()));
            found.map(|one| gateway::stacks_concerned(one, view)).unwrap_or_default()
        }
    }
}

impl Preview {
    /// `aws` should have a read-only fence, so that no write can reach AWS.
    pub async fn new(client: Client, settings: Arc<Settings>, aws: Aws) -> Result<Self, PassError> {
        let listed = list_bindings(&client, settings.watch_namespace.as_deref()).await;
        let mut bindings: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for binding in listed.map_err(|error| PassError::cluster(Stage::Build, &error))? {
            if let Some(stack) = deploy::stack_of(&binding) {
                bindings.entry(stack).or_default().push(deploy::live_binding(&binding));
            }
        }
        // A preview reads Secrets without watching them, so the callback that queues a stack is never used.
        let secrets = Secrets::new(client.clone(), Arc::new(|_| {}));
        let inventory = Inventory::new(aws);
        Ok(Self {
            client,
            settings,
            certificates: CertificatePreview::new(inventory.clone()),
            inventory,
            secrets,
            region: Default::default(),
            bindings,
        })
    }

    pub fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    /// Its changes are complete once all of [`Self::stacks`] have been previewed.
    pub fn certificates(&self) -> &CertificatePreview {
        &self.certificates
    }

    fn view<'a>(&'a self, objects: &'a Snapshot) -> View<'a> {
        View { objects, settings: &self.settings }
    }

    /// Places the members of each group that may have several ALBs, as the passes of those ALBs would. Call it
    /// before asking anything else about `objects`. Without `watches`, no room is left for targets.
    pub async fn place(&self, objects: &mut Snapshot, watches: Option<&Watches>) -> Result<(), PassError> {
        let further = self.inventory.stacks().await?.into_iter().filter_map(|stack| match stack {
            StackId::Overflow(group, _) => Some(group),
            _ => None,
        });
        for group in &overflow::groups(objects, &self.settings) | &further.collect() {
            join_all(watches.map(Watches::synced)).await;
            let live = placement::observe(&group, &self.inventory, &BTreeSet::new()).await?;
            let mut history = History::default();
            loop {
                let placed = placement::place(
                    (&group, &live),
                    self.view(objects),
                    (&self.inventory, watches),
                    &mut history,
                )
                .await;
                objects.set_placement(&group, &placed);
                let Some(number) = history.next_due(&placed) else { break };
                // An ALB that fails here does so again when it is previewed, and is reported then.
                if let Ok(built) =
                    self.decide(objects, &StackId::of_group(&group, number), Pause::Lifted).await
                {
                    history.report(number, built.verdicts);
                    history.remember(number, built.served);
                }
            }
        }
        Ok(())
    }

    /// Every stack that some object asks for, holds the finalizer of, or would get an event from.
    pub fn stacks(&self, objects: &Snapshot) -> BTreeSet<StackId> {
        let stacks = front_end::stacks(self.view(objects)).map(|(stack, _)| stack).collect();
        self.certificates.expect(&stacks);
        stacks
    }

    /// Reads a stack's live state, including its bindings and any existing listeners that its class names.
    pub async fn observe(&self, objects: &Snapshot, stack: &StackId) -> Result<Observed, PassError> {
        let bindings = self.bindings.get(stack).cloned().unwrap_or_default();
        self.inventory
            .choose_existing_alb(stack, front_end::of(stack).existing_alb(stack, self.view(objects)));
        Ok(Observed { bindings, ..self.inventory.observe(stack).await? })
    }

    /// Previews one stack. It makes the same decisions as a pass, in the same order.
    pub async fn stack(&self, objects: &Snapshot, stack: &StackId) -> Result<StackPreview, PassError> {
        let mut preview = self.decide(objects, stack, Pause::Obeyed).await?;
        if self.settings.manages_certificates() && stack.takes_managed_certificates() {
            let mut claim = std::mem::take(&mut preview.claim);
            if preview.model.is_none() || !claim.is_complete {
                claim.attached.extend(
                    claim::of_live(&with_details(&self.inventory, stack, &preview.observed).await?).attached,
                );
            }
            self.certificates.claim(stack, claim, &preview.observed);
        }
        Ok(preview)
    }

    /// Previews a stack as if nothing paused it. No certificate is claimed for it.
    pub async fn resumed(&self, objects: &Snapshot, stack: &StackId) -> Result<StackPreview, PassError> {
        self.decide(objects, stack, Pause::Lifted).await
    }

    async fn decide(
        &self,
        objects: &Snapshot,
        stack: &StackId,
        pause: Pause,
    ) -> Result<StackPreview, PassError> {
        let view = self.view(objects);
        let mut found = front_end::of(stack).owners(stack, view);
        if pause == Pause::Lifted {
            found.all.iter_mut().for_each(|owner| owner.controls.paused = false);
        }
        let mut preview =
            StackPreview { observed: self.observe(objects, stack).await?, ..StackPreview::default() };
        let (mut owners, mut refused) = (found.all, Vec::from_iter(found.outsider));
        let mut record = Record::default();
        if !owners.is_empty() {
            record = self.record(stack).await?;
            if objects.roster(stack).is_some() {
                preview.served = placement::served(&owners, &record);
            }
            applied::mark_applied(&mut owners, stack, &preview.observed, &record);
            refused.extend(applied::remove_kept_out(&mut owners, (stack, view), &preview.observed, &record));
        }
        preview
            .problems
            .extend(refused.into_iter().map(|(object, problem)| (object.object_ref(), vec![problem])));
        if owners.is_empty() {
            return Ok(preview);
        }
        preview.paused_by = controls::pausing(&owners);
        if !preview.paused_by.is_empty() {
            preview.left_alone = Some("it is paused");
            return Ok(preview);
        }

        let hostname = address::hostname(stack, &preview.observed);
        // A preview shows the end state, so it assumes that each moving owner is already served by its new stack.
        let arrived = |_: &_, _: &_| Some(Arrival::Served { hostname: "its own load balancer".to_owned() });
        let partition = partition(owners, stack, &self.settings, hostname.as_deref(), arrived);
        let is_deserted = partition.staying.is_empty() && watched_part(&self.settings, stack).is_none();
        if is_deserted || self.add_model(&mut preview, objects, stack, &partition, &mut record).await? {
            self.add_ending(&mut preview, objects, stack, &partition.leaving).await?;
        }
        Ok(preview)
    }

    /// Loads the stack's record. A user who may not read it gets a preview as if the record were empty.
    async fn record(&self, stack: &StackId) -> Result<Record, PassError> {
        match RecordStore::new(&self.client, &self.settings, stack).load().await {
            Err(error) if is_denial(&error) => Ok(Record::default()),
            loaded => loaded.map_err(|error| PassError::cluster(Stage::Record, &error)),
        }
    }

    /// Builds the model and fills in `preview`. Returns true if the leaving owners turn out to be the stack's
    /// last, in which case the caller previews its ending.
    async fn add_model(
        &self,
        preview: &mut StackPreview,
        objects: &Snapshot,
        stack: &StackId,
        partition: &Partition,
        record: &mut Record,
    ) -> Result<bool, PassError> {
        let (settings, inventory, live) = (&self.settings, &self.inventory, &preview.observed);
        let (vpc_id, certificates) =
            (inventory.aws().vpc_id(), CertificateSource::Preview(&self.certificates));
        let lookup = Lookup::new(stack, vpc_id, inventory.facts(), &self.secrets, certificates, Delay::Wait);
        let mut sources = Sources {
            stack,
            settings,
            objects,
            inventory,
            partition,
            lookup,
            bad_stand_ins: BTreeSet::new(),
        };
        let desired = sources.desired(live, record, &Withheld::new()).await?;
        let must_leave_alone = ending::must_leave_alone(&desired, partition, stack, live);
        let is_ending = ending::should_tear_down(&desired, partition, stack, live);

        preview.creates_backend_group =
            desired.uses_backend_group && sources.lookup.backend_group() == Some(FUTURE_BACKEND_GROUP);
        preview.claim = claim::of_build(&desired, &sources.lookup.queries(), live);
        preview.options = options::of(&desired, partition, record);
        (preview.usage, preview.verdicts) = (desired.usage(), desired.verdicts());
        preview.model = desired.model.filter(|_| !must_leave_alone);
        let notices = desired.notices.values().flatten().map(ToString::to_string);
        preview.notices = notices.chain(desired.unwatched).collect();
        preview.origins = desired.origins;
        preview.problems.extend(desired.problems);
        let held = partition.held.iter().filter(|(_, (reason, _))| *reason != StayReason::Moving);
        preview.problems.extend(held.map(|(member, (_, problem))| (member.clone(), vec![problem.clone()])));

        let is_frozen = |owner: &&Owner| {
            let mut problems = preview.problems.get(&owner.id).into_iter().flatten();
            let is_known = !record.is_inherited && record.last_good(owner.uid()).is_some();
            let was_served =
                owner.is_applied || owner.object.is_dependent() && !desired.left_out.contains(&owner.id);
            was_served
                && !is_known
                && !desired.current.contains_key(&owner.id)
                && !live.is_empty()
                && problems.any(Problem::is_refusal)
        };
        preview.frozen = partition.staying.iter().filter(is_frozen).map(|owner| owner.id.clone()).collect();
        Ok(is_ending)
    }

    async fn add_ending(
        &self,
        preview: &mut StackPreview,
        objects: &Snapshot,
        stack: &StackId,
        leaving: &[Owner],
    ) -> Result<(), PassError> {
        match ending(leaving, stack, &preview.observed, objects)
            .model(&self.inventory, stack, &preview.observed)
            .await?
        {
            Some((model, options)) => {
                preview.claim =
                    if model.load_balancers.is_empty() { Claim::nothing() } else { Claim::default() };
                (preview.model, preview.options) = (Some(model), options);
            }
            None => preview.left_alone = Some("its owner asks for deletion protection"),
        }
        Ok(())
    }

    /// Plans every change that the controller would make. Also returns the live state, with the details that
    /// planning had to read.
    pub async fn plan(&self, stack: &StackPreview) -> Result<(Plan, Observed), PassError> {
        let Some(model) = &stack.model else { return Ok((Plan::default(), stack.observed.clone())) };
        let policy = stack.options.policy(&self.settings);
        let (mut plan, observed) =
            deploy::preview(&self.inventory, model, stack.observed.clone(), &policy).await?;
        if let Some((resource, error)) = self.region.overflow(&self.inventory, &plan).await {
            plan.notices.push(Notice { resource, message: error.to_string(), disruptive: false });
        }
        Ok((plan, observed))
    }
}
