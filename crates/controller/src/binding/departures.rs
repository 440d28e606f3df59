//! Tells a Node that is on its way out when it has left its last target group.

use std::sync::Arc;

use albatross_api::{TargetGroupBinding, TargetType};
use albatross_plan::binding::{Target, TargetId};
use albatross_runtime::{Key, reference};
use k8s_openapi::api::core::v1;
use kube::core::ObjectMeta;
use parking_lot::Mutex;

use super::Shared;
use super::state::State;

impl Shared {
    /// Call it after a deregistration, with no state locked.
    pub(super) fn tell_departed_nodes(&self, deregistered: &[Target]) {
        if !deregistered.iter().any(|target| matches!(target.id, TargetId::Instance(_))) {
            return;
        }
        let mut bindings = self.context.cluster.bindings.list();
        bindings.retain(|binding| binding.spec.target_type == Some(TargetType::Instance));
        let state_of = |one: &TargetGroupBinding| self.states.lock().get(&Key::of(&one.metadata)).cloned();
        let states: Vec<_> = bindings.iter().map(|one| (one, state_of(one))).collect();
        for node in self.watches.nodes.list().iter().filter(|node| node.leaving || !node.takes_traffic()) {
            let Some(id) = node.instance.clone().map(TargetId::Instance) else { continue };
            // A group that has not been read may have it, unless its binding has failed.
            let may_have_it = |(binding, state): &(&Arc<TargetGroupBinding>, Option<Arc<Mutex<State>>>)| {
                let has_it = state.as_ref().and_then(|state| {
                    Some(state.lock().registered.as_ref()?.possible().any(|one| one.id == id))
                });
                has_it
                    .unwrap_or_else(|| binding.ready_condition().is_none_or(|ready| ready.status != "False"))
            };
            if deregistered.iter().any(|target| target.id == id) && !states.iter().any(may_have_it) {
                let meta = ObjectMeta {
                    name: Some(node.name.to_string()),
                    uid: Some(node.uid.to_string()),
                    ..ObjectMeta::default()
                };
                let message = "It has left its last target group. Its connections drain for each group's deregistration delay";
                self.events.normal(&reference::<v1::Node>(&meta), "Deregistered", message);
            }
        }
    }
}
