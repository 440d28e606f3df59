//! How much of each quota a stack's load balancer takes, and for which namespace.

use std::collections::BTreeMap;

use albatross_api::TargetType;
use albatross_model::{LoadBalancerType, Model, ObjectName, Quota, ResourceKey, ResourceKind};

use crate::{ObjectRef, quotas};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub total: BTreeMap<Quota, usize>,
    /// Of the quotas that members take each for itself. Namespaces can share a certificate.
    pub by_namespace: BTreeMap<(Quota, String), usize>,
    /// The Service behind each target group of an ALB. Its targets come and go between passes.
    backends: Vec<(ObjectName, TargetType)>,
}

impl Usage {
    pub fn of(
        model: &Model,
        origins: &BTreeMap<ResourceKey, Vec<ObjectRef>>,
        certificates: &BTreeMap<String, usize>,
    ) -> Self {
        let mut usage = Self::default();
        for (quota, count) in quotas::demands(model) {
            usage.total.insert(quota, count);
        }
        let kind = LoadBalancerType::Application;
        if model.load_balancers.values().all(|one| one.kind != kind) {
            usage.total.remove(&Quota::Rules);
            return usage;
        }
        // Those of a frontend NLB follow the ALB's.
        usage.total.retain(|quota, _| Quota::OF_AN_ALB.contains(quota));
        let defaults = model
            .listeners_of(albatross_model::LOAD_BALANCER_ID)
            .into_iter()
            .flat_map(|(_, one)| &one.default_actions);
        let actions = model.rules.values().flat_map(|rule| &rule.actions).chain(defaults);
        let groups: std::collections::BTreeSet<_> =
            actions.flat_map(|action| action.target_groups()).collect();
        usage.total.insert(Quota::TargetGroups, groups.len());
        for (id, rule) in &model.rules {
            let origin = origins.get(&ResourceKey::new(ResourceKind::Rule, id)).and_then(|all| all.first());
            let mut groups = rule.actions.iter().flat_map(|action| action.target_groups());
            let bound = || groups.find_map(|token| Some(&model.bindings.get(token.resource_id()?)?.metadata));
            if let Some(name) = origin.map(|one| &one.name).or_else(bound) {
                usage.add(Quota::Rules, &name.namespace, 1);
            }
        }
        for binding in model.bindings.values() {
            let service = ObjectName::new(&binding.metadata.namespace, &binding.spec.service_ref.name);
            usage.add(Quota::TargetGroups, &service.namespace, 1);
            usage.backends.push((service, binding.spec.target_type));
        }
        certificates
            .iter()
            .for_each(|(namespace, count)| usage.add(Quota::Certificates(kind), namespace, *count));
        usage
    }

    /// Adds the targets, given how many each Service has.
    pub fn with_targets(&self, count: impl Fn(&ObjectName, TargetType) -> usize) -> Self {
        let mut usage = self.clone();
        for (service, target_type) in &self.backends {
            let targets = count(service, *target_type);
            *usage.total.entry(Quota::Targets).or_default() += targets;
            usage.add(Quota::Targets, &service.namespace, targets);
        }
        usage
    }

    fn add(&mut self, quota: Quota, namespace: &str, count: usize) {
        *self.by_namespace.entry((quota, namespace.to_owned())).or_default() += count;
    }
}
