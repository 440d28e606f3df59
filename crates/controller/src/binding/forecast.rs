//! What the binding controller would do with today's Pods and Nodes. Nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use albatross_api::TargetGroupBindingSpec;
use albatross_aws::Aws;
use albatross_aws::binding::Backends;
use albatross_build::Objects;
use albatross_model::{Gate, ObjectName, Settings};
use albatross_plan::binding::rules::{self, Flow, RuleChanges, Wants};
use albatross_plan::binding::{Endpoints, Registered, Target, TargetChanges, service_port};
use albatross_runtime::Key;
use futures::{StreamExt, stream};
use kube::Client;

use super::ledger::Completeness;
use super::{Watches, claims};

const BINDINGS_AT_ONCE: usize = 16;

type Failure = Box<dyn Error + Send + Sync>;

/// Only what changes is in it.
#[derive(Debug, Default)]
pub struct Forecast {
    /// By binding.
    pub targets: BTreeMap<ObjectName, TargetChanges>,
    /// By security group.
    pub rules: BTreeMap<String, RuleChanges>,
    /// The bindings that could not be worked out, and why.
    pub gaps: BTreeMap<ObjectName, String>,
}

/// `bindings` are all that there will be. One whose target group is yet to be made has no real ARN.
pub async fn forecast(
    client: &Client,
    aws: &Aws,
    objects: &dyn Objects,
    bindings: &BTreeMap<ObjectName, TargetGroupBindingSpec>,
) -> Result<Forecast, Failure> {
    let (settings, backends) = (aws.settings(), &Backends::new(aws.clone()));
    let watches = &Watches::start(client, settings);
    tokio::try_join!(watches.pods.settled(), watches.nodes.settled(), watches.slices.settled())?;
    let seer = &Seer { settings, backends, watches, objects };
    let mut outcomes = stream::iter(bindings)
        .map(|(name, spec)| async move { (name, spec, seer.binding(name, spec).await) })
        .buffered(BINDINGS_AT_ONCE);

    let (mut forecast, mut unknown) = (Forecast::default(), BTreeSet::<Flow>::new());
    let mut wanted = BTreeMap::<String, Wants>::new();
    while let Some((name, spec, outcome)) = outcomes.next().await {
        let gap = match outcome {
            Ok((targets, groups, completeness)) => {
                forecast.targets.extend((!targets.is_empty()).then(|| (name.clone(), targets)));
                for (id, wants) in groups {
                    let all = wanted.entry(id).or_default();
                    all.needed.extend(wants.needed);
                    all.kept.extend(wants.kept);
                }
                let Completeness::Failed(problem) = completeness else { continue };
                problem.message
            }
            Err(error) => error.to_string(),
        };
        unknown.extend(spec.networking.iter().flat_map(rules::flows));
        forecast.gaps.insert(name.clone(), gap);
    }

    let mut live = backends.rules_of_cluster().await?;
    let untagged: Vec<_> = wanted.keys().filter(|id| !live.contains_key(*id)).cloned().collect();
    live.extend(backends.rules_of(&untagged).await?);
    for (id, live) in live {
        let wants = wanted.remove(&id).unwrap_or_default();
        let changes = rules::changes(&wants, &unknown, &live, !settings.disable_restricted_sg_rules);
        if !(changes.authorize.is_empty() && changes.revoke.is_empty()) {
            forecast.rules.insert(id, changes);
        }
    }
    Ok(forecast)
}

struct Seer<'a> {
    settings: &'a Settings,
    backends: &'a Backends,
    watches: &'a Watches,
    objects: &'a dyn Objects,
}

impl Seer<'_> {
    async fn binding(
        &self,
        name: &ObjectName,
        spec: &TargetGroupBindingSpec,
    ) -> Result<(TargetChanges, BTreeMap<String, Wants>, Completeness), Failure> {
        let endpoints = self.endpoints(name, spec)?;
        let registered: Registered = match spec.target_group_arn.starts_with("arn:") {
            true => self.backends.target_group(spec).health().await?.into_keys().collect(),
            false => Registered::default(),
        };
        // Which of a shared group's targets are this cluster's is known only to the controller's record.
        let may_remove = |target: &Target| !endpoints.spares(target) && !spec.multi_cluster_target_group;
        let targets =
            registered.changes(&endpoints.targets(), may_remove, self.settings.max_targets_per_target_group);
        let Some(networking) = spec.networking.as_ref().filter(|networking| !networking.ingress.is_empty())
        else {
            return Ok((targets, BTreeMap::new(), Completeness::Complete));
        };
        let placed = claims::place(self.backends, self.watches, &endpoints).await?;
        let (groups, completeness) = claims::wants(networking, placed, |_| false);
        Ok((targets, groups, completeness))
    }

    fn endpoints(&self, name: &ObjectName, spec: &TargetGroupBindingSpec) -> Result<Endpoints, Failure> {
        let target_type = spec.target_type.ok_or("spec.targetType is not set")?;
        let service = self.objects.service(&ObjectName::new(&name.namespace, &spec.service_ref.name));
        let Ok(port) = service_port(spec, service.as_deref()) else { return Ok(Endpoints::default()) };
        let key = Key::new(&name.namespace, &spec.service_ref.name);
        Ok(self.watches.endpoints(
            &key,
            spec,
            target_type,
            port,
            self.settings.gates.is_on(Gate::EndpointsFailOpen),
        )?)
    }
}
