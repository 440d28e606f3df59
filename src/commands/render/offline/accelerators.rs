//! Builds accelerators from manifests. A load balancer's name stands in for its ARN.

use albatross_api::accelerator::{Endpoint, GlobalAccelerator};
use albatross_model::accelerator::{Accelerator, protocols_for};
use albatross_model::{LOAD_BALANCER_ID, ObjectName, StackId};
use albatross_translate::accelerator::{self, Found, Input, Resolution, check_grant, referent};
use albatross_translate::{Fault, ObjectKind, ObjectRef};

use super::{Builder, Stack, diagnostic};
use crate::manifests::{Diagnostic, Gravity, Key, Kind};

impl Builder<'_> {
    pub(super) fn accelerators(&mut self, stacks: &[Stack]) -> Vec<(ObjectName, Accelerator)> {
        let mut all = Vec::new();
        for (name, object) in &self.manifests.accelerators {
            let key = Key { kind: Kind::GlobalAccelerator, name: name.clone() };
            if !self.is_watched(&key, &object.metadata) {
                continue;
            }
            if !self.settings.serves_accelerators() {
                let message =
                    format!("{key} is served only with --feature-gates=GlobalAcceleratorController=true");
                self.said.push(self.manifests.locate(Diagnostic::new(Gravity::Note, message), &key, &[]));
            }
            let region = self.cloud.region.clone().unwrap_or_else(|| self.placeholders.region());
            let built = accelerator::build(&Input {
                object,
                settings: self.settings,
                region: &region,
                live: None,
                resolve: &|endpoint| self.resolve(object, endpoint, stacks),
                is_gone: &|_| false,
                ports: Some(&Err("its load balancer is not in the input".to_owned())),
            });
            self.said.extend(
                built.problems.iter().chain(&built.unresolved).map(|one| diagnostic(self.manifests, one)),
            );
            all.extend(
                built
                    .model
                    .filter(|_| !self.manifests.refused.contains(&key))
                    .map(|model| (name.clone(), model)),
            );
        }
        all
    }

    fn resolve(&self, from: &GlobalAccelerator, endpoint: &Endpoint, stacks: &[Stack]) -> Resolution {
        let by_id = |id| Resolution::Found(Box::new(Found { id, ..Found::default() }));
        let Some(object) = referent(from, endpoint) else {
            return by_id(endpoint.id.clone().unwrap_or_default());
        };
        if let Err(Fault { cause, fix }) = check_grant(from, &object, &self.objects) {
            return Resolution::Gone(Fault::new(format!("in the input, {cause}"), fix), None);
        }
        let found = stacks.iter().find(|stack| serves(stack, &object));
        let Some((model, spec)) =
            found.and_then(|one| Some((&one.model, one.model.load_balancers.get(LOAD_BALANCER_ID)?)))
        else {
            return by_id(format!("the load balancer of {object}"));
        };
        let ports = model.listeners_of(LOAD_BALANCER_ID).into_iter().flat_map(|(_, listener)| {
            protocols_for(listener.protocol).iter().map(|protocol| (*protocol, listener.port.into()))
        });
        Resolution::Found(Box::new(Found {
            id: spec.name.clone(),
            ports: ports.collect(),
            load_balancer: Some(spec.clone()),
            replaces: None,
        }))
    }
}

fn serves(stack: &Stack, object: &ObjectRef) -> bool {
    match (&stack.model.id, object.kind) {
        (StackId::Service(name), ObjectKind::Service)
        | (StackId::Gateway(_, name), ObjectKind::Gateway(_)) => *name == object.name,
        (_, ObjectKind::Ingress) => stack.origins.values().flatten().any(|origin| origin == object),
        _ => false,
    }
}
