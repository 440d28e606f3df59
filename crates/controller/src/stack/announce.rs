//! Making a deploy known: in each member's status, in an event, and to the stacks that members came from.

use std::time::Duration;

use albatross_model::observed::LiveLoadBalancer;
use albatross_model::{Gate, LOAD_BALANCER_ID, Model, StackId};
use albatross_runtime::metrics;
use futures::{StreamExt, stream};
use k8s_openapi::api::networking::v1::Ingress;
use kube::Api;
use kube::api::{Patch, PatchParams};

use super::desire::{Desired, rank};
use super::owner::{Object, Owner, stacks_held_by, unless_gone};
use super::pass::Pass;
use super::roster::{Arrival, Division};
use super::{Stage, Trouble, status};
use crate::deploy;

const PLAN_ANNOTATION: &str = "alb.ingress.kubernetes.io/dry-run-plan";
const PROVISIONING_POLL: Duration = Duration::from_secs(5);
const PATCHES_AT_ONCE: usize = 8;

impl Pass<'_> {
    pub async fn announce(
        &mut self,
        model: &Model,
        outcome: &deploy::Outcome,
        desired: &Desired,
        division: &Division,
    ) -> Result<(), Trouble> {
        let _timer = metrics::stage(self.lane.name, "update_status");
        let unfinished = desired.unfinished(&outcome.pending);
        let members = || division.staying.iter().filter(|owner| owner.is_member());
        let is_applied =
            |owner: &Owner| desired.current.contains_key(&owner.name) && !unfinished.contains(&owner.name);

        // An address is first shown once it leads somewhere, and from then on kept true.
        let mut patches = Vec::new();
        for owner in members() {
            let is_known_here =
                owner.object.hostname().is_some() && other_stacks(owner, self.stack).is_empty();
            let addresses = status::addresses(&owner.object, model, &outcome.observed);
            if let Some(addresses) = addresses.filter(|_| is_applied(owner) || is_known_here) {
                let patch = owner.object.set_addresses(&self.context.client, addresses);
                patches.push(async move { (owner, patch.await) });
            }
        }
        let patched: Vec<_> = stream::iter(patches).buffer_unordered(PATCHES_AT_ONCE).collect().await;
        for (owner, result) in patched {
            self.was_written(owner, Stage::Status, result)?;
        }
        self.annotate_with_model(model, division)
            .await
            .map_err(|error| Trouble::cluster(Stage::Status, &error))?;

        let serving = status::serving(model, &outcome.observed, LOAD_BALANCER_ID);
        if serving.is_some_and(|live| live.provisioning)
            && members().any(|owner| !other_stacks(owner, self.stack).is_empty())
        {
            self.poll_provisioning().await?;
        }
        for owner in members() {
            if !is_applied(owner) {
                self.memory.reconciled.remove(owner.uid());
            } else if outcome.holds.is_empty() && self.memory.reconciled.insert(owner.uid().to_owned()) {
                self.lane.recorder.normal(
                    &owner.object.reference(),
                    "SuccessfullyReconciled",
                    "Successfully reconciled",
                );
            }
            let clashes = outcome.failures.iter().any(|failure| failure.error.is_clash())
                || self.memory.refusals.clashes(&owner.name);
            self.tell_former_stacks(owner, serving, is_applied(owner), clashes);
        }

        if outcome.is_routed() && !self.memory.was_settled {
            match self.stack {
                StackId::Service(name) => tracing::info!(service = %name, "successfully deployed model"),
                group => tracing::info!(ingressGroup = %group, "successfully deployed model"),
            }
        }
        self.memory.was_settled = outcome.is_routed();
        Ok(())
    }

    async fn poll_provisioning(&mut self) -> Result<(), Trouble> {
        self.context.inventory.poll_provisioning(self.stack).await?;
        let live = self.context.inventory.observe(self.stack).await?;
        let still_is = live.load_balancers.iter().any(|live| live.provisioning);
        self.look_again_in(if still_is { PROVISIONING_POLL } else { Duration::ZERO });
        Ok(())
    }

    /// A stack that a member has left keeps serving it until it hears from here.
    fn tell_former_stacks(
        &self,
        owner: &Owner,
        serving: Option<&LiveLoadBalancer>,
        is_applied: bool,
        clashes: bool,
    ) {
        let former = other_stacks(owner, self.stack);
        if former.is_empty() {
            self.stacks.arrivals.lock().remove(owner.uid());
            return;
        }
        let is_provisioning = serving.is_some_and(|live| live.provisioning);
        let arrival = match serving.map(|live| live.dns_name.to_lowercase()) {
            Some(hostname) if is_applied && !is_provisioning => Arrival::Served { hostname },
            _ if clashes && !is_applied => Arrival::Blocked,
            hostname => Arrival::Underway { hostname },
        };
        let news = (self.stack.clone(), arrival);
        if self.stacks.arrivals.lock().insert(owner.uid().to_owned(), news.clone()) != Some(news) {
            former.into_iter().for_each(|stack| self.stacks.wake(stack));
        }
    }

    /// Behind its gate, the first member carries the model's JSON. No other does.
    async fn annotate_with_model(&self, model: &Model, division: &Division) -> kube::Result<()> {
        let members = division.staying.iter().filter(|owner| owner.is_member());
        let is_on = self.context.settings.gates.is_on(Gate::IngressPlanAnnotation);
        let first =
            members.clone().filter(|_| is_on).min_by_key(|owner| rank(owner)).map(|owner| &owner.name);
        for owner in members.filter(|owner| matches!(owner.object, Object::Ingress(_))) {
            let wanted =
                (first == Some(&owner.name)).then(|| serde_json::to_string(model).unwrap_or_default());
            if owner.object.meta().annotations.as_ref().and_then(|all| all.get(PLAN_ANNOTATION))
                != wanted.as_ref()
            {
                let patch =
                    Patch::Merge(serde_json::json!({"metadata": {"annotations": {PLAN_ANNOTATION: wanted}}}));
                let api = Api::<Ingress>::namespaced(self.context.client.clone(), &owner.name.namespace);
                unless_gone(
                    api.patch_metadata(&owner.name.name, &PatchParams::default(), &patch).await.map(drop),
                )?;
            }
        }
        Ok(())
    }
}

fn other_stacks(owner: &Owner, stack: &StackId) -> Vec<StackId> {
    stacks_held_by(owner.object.meta()).filter(|held| held != stack).collect()
}
