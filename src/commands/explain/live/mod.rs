//! Explains a request by what is in AWS now. Nothing is written.

mod candidates;
mod targets;

use std::collections::{BTreeMap, BTreeSet};

use albatross_aws::binding::Backends;
use albatross_controller::listing;
use albatross_controller::preview::{Preview, stacks_concerned};
use albatross_model::observed::{LiveListener, LiveLoadBalancer};
use albatross_model::{
    LOAD_BALANCER_ID, Observed, ResourceKey, ResourceKind, Rule, Settings, StackId, TargetGroupToken,
    TargetType,
};
use albatross_translate::{ObjectRef, Snapshot};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

pub use self::candidates::objects_naming;
use super::answer::{Answer, NotApplied};
use super::object;
use super::request::Request;
use super::topology::{Balancer, Group, OwnedRule, SecurityGroup, Topology};
use super::trace::{self, Trace};
use crate::connect::Connection;
use crate::flags::Flags;
use crate::{describe, origins};

const STACKS_AT_ONCE: usize = 16;

/// The cluster and the account, for one question.
pub struct Live {
    connection: Connection,
    objects: Snapshot,
    preview: Preview,
    backends: Backends,
}

impl Live {
    pub async fn connect(flags: &Flags, settings: Settings) -> anyhow::Result<Self> {
        let connection = Connection::read_only(flags, settings).await?;
        let Connection { client, settings, aws } = &connection;
        let mut objects = listing::load(client, settings).await?;
        let preview = Preview::new(client.clone(), settings.clone(), aws.clone()).await?;
        preview.place(&mut objects, None).await?;
        Ok(Self { backends: Backends::new(aws.clone()), connection, objects, preview })
    }

    /// That of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.connection.client.default_namespace()
    }

    pub async fn explain(&self, request: &Request) -> anyhow::Result<Answer> {
        let Self { connection, objects, preview, backends } = self;
        let mut named = candidates::stacks_naming(objects, &request.destination.host);
        let naming = objects_naming(objects, &request.http.host);
        let (not_applied, behind) = self.not_applied(&naming).await?;
        let with_wildcards = naming.iter().filter(|_| !behind.is_empty());
        named.extend(with_wildcards.flat_map(|one| stacks_concerned(one, objects, &connection.settings)));
        // A refused object's host does not pass to a load balancer that would take any.
        named.extend(behind);
        let stacks = if named.is_empty() {
            &preview.inventory().stacks().await? | &preview.stacks(objects)
        } else {
            named
        };
        let mut topologies = self.topologies(stacks).await?;

        // The rest takes further calls, so it is read only for the stacks that get the request.
        let fitting: BTreeSet<_> =
            trace::trace(&topologies, request).iter().flat_map(Trace::stacks).cloned().collect();
        topologies.retain(|topology| fitting.contains(&describe::stack(&topology.stack)));
        self.add_details(&mut topologies).await?;
        let mut traces = trace::trace(&topologies, request);
        targets::Finder::new(connection, backends, request).await?.fill(&mut traces, &topologies).await?;
        Ok(Answer { traces, not_applied })
    }

    pub async fn explain_object(&self, object: &ObjectRef) -> anyhow::Result<Answer> {
        let Self { connection, objects, backends, .. } = self;
        object::check_exists(object, objects)?;
        let mut topologies = self.topologies(stacks_concerned(object, objects, &connection.settings)).await?;
        self.add_details(&mut topologies).await?;
        let mut traces = Vec::new();
        for transport in object::TRANSPORTS {
            let request = object::any_request(transport)?;
            let mut found = topologies
                .iter()
                .flat_map(|one| object::traces(one, object, objects, &request))
                .collect_vec();
            targets::Finder::new(connection, backends, &request).await?.fill(&mut found, &topologies).await?;
            traces.extend(found);
        }
        object::keep_own(&mut traces, object);
        Ok(Answer { traces, not_applied: self.not_applied(std::slice::from_ref(object)).await?.0 })
    }

    /// The refusals and pauses of these objects, and the stacks that they have those in.
    async fn not_applied(&self, about: &[ObjectRef]) -> anyhow::Result<(Vec<NotApplied>, BTreeSet<StackId>)> {
        let concerned = about.iter().flat_map(|object| {
            let stacks = stacks_concerned(object, &self.objects, &self.connection.settings);
            stacks.into_iter().map(move |stack| (stack, object))
        });
        let (mut all, mut stacks) = (Vec::new(), BTreeSet::new());
        for (stack, objects) in concerned.into_group_map().into_iter().sorted() {
            let built = self.preview.stack(&self.objects, &stack).await?;
            let pause = built
                .paused_by
                .first()
                .map(|by| format!("{by} pauses {}, so edits wait", describe::stack(&stack)));
            for object in objects {
                let refusals =
                    built.problems.get(object).into_iter().flatten().filter(|one| one.is_refusal());
                for reason in refusals.map(ToString::to_string).chain(pause.clone()) {
                    all.push(NotApplied { object: object.to_string(), reason });
                    stacks.insert(stack.clone());
                }
            }
        }
        Ok((all, stacks))
    }

    async fn topologies(&self, stacks: BTreeSet<StackId>) -> anyhow::Result<Vec<Topology>> {
        let observe = async |stack: StackId| {
            let observed = self.preview.observe(&self.objects, &stack).await?;
            topology(&self.connection, stack, &observed).await
        };
        stream::iter(stacks).map(observe).buffered(STACKS_AT_ONCE).try_collect().await
    }

    async fn add_details(&self, topologies: &mut [Topology]) -> anyhow::Result<()> {
        for topology in topologies {
            add_security_groups(&self.backends, topology).await?;
            if topology.stack.is_shared() || topology.stack.has_dependents() {
                add_owners(&self.preview, &self.objects, topology).await?;
            }
        }
        Ok(())
    }
}

async fn topology(connection: &Connection, stack: StackId, observed: &Observed) -> anyhow::Result<Topology> {
    let listener = |live: &LiveListener| {
        let rules = live.rules.iter().map(|rule| OwnedRule { spec: rule.spec.clone(), owners: Vec::new() });
        (live.spec.clone(), rules.collect())
    };
    let balancer = |live: &LiveLoadBalancer| Balancer {
        spec: live.spec.clone(),
        dns_name: Some(live.dns_name.clone()),
        security_groups: Vec::new(),
        listeners: live.listeners.iter().map(listener).collect(),
        routes: BTreeMap::new(),
    };
    let mut groups = BTreeMap::new();
    for live in &observed.target_groups {
        let mut group = Group { name: live.spec.name.clone(), ..Group::default() };
        if live.spec.target_type == TargetType::Alb {
            let targets = connection.aws.targets(&live.arn).await?;
            let alb = targets.into_iter().find(|target| !target.is_draining());
            group.alb = alb.map(|alb| (alb.id, alb.port));
        }
        groups.insert(TargetGroupToken::literal(&live.arn), group);
    }
    // On an existing ALB, anyone's rule may get the request.
    let existing = observed.existing_albs.iter().map(|alb| {
        let mut whole = alb.load_balancer.clone();
        for listener in &mut whole.listeners {
            listener.rules.extend(alb.foreign_rules_of(listener).cloned().collect_vec());
        }
        whole
    });
    let all = observed.load_balancers.iter().cloned().chain(existing);
    let balancers = all.map(|live| (live.arn.clone(), balancer(&live))).collect();
    Ok(Topology { stack, balancers, groups })
}

async fn add_security_groups(backends: &Backends, topology: &mut Topology) -> anyhow::Result<()> {
    for balancer in topology.balancers.values_mut() {
        let ids = balancer.spec.security_groups.iter().filter_map(|token| token.as_literal());
        let ids = ids.map(str::to_owned).collect_vec();
        let mut rules = backends.permissions_of(&ids).await?;
        balancer.security_groups =
            ids.into_iter().map(|id| SecurityGroup { ingress: rules.remove(&id), name: id }).collect();
    }
    Ok(())
}

/// AWS does not know which Ingress or route a rule is from. The rule of the model that has its conditions does.
async fn add_owners(preview: &Preview, objects: &Snapshot, topology: &mut Topology) -> anyhow::Result<()> {
    let built = preview.resumed(objects, &topology.stack).await?;
    let Some(model) = &built.model else { return Ok(()) };
    let routes = model.listeners.iter().filter_map(|(id, listener)| {
        let route = origins::route(built.origins.get(&ResourceKey::new(ResourceKind::Listener, id))?)?;
        Some((listener.port, route.clone()))
    });
    topology.balancers.values_mut().for_each(|balancer| balancer.routes = routes.clone().collect());
    for (listener, live_rules) in topology.balancers.values_mut().flat_map(|balancer| &mut balancer.listeners)
    {
        let on_port =
            model.listeners_of(LOAD_BALANCER_ID).into_iter().filter(|(_, one)| one.port == listener.port);
        let mut wanted = on_port.flat_map(|(id, _)| model.rules_of(id)).collect_vec();
        live_rules.sort_by_key(|rule| rule.spec.priority);
        for live in live_rules {
            let same = wanted.iter().position(|(_, rule)| has_same_conditions(&live.spec, rule));
            let Some((id, _)) = same.map(|position| wanted.remove(position)) else { continue };
            live.owners =
                built.origins.get(&ResourceKey::new(ResourceKind::Rule, id)).cloned().unwrap_or_default();
        }
    }
    Ok(())
}

fn has_same_conditions(live: &Rule, wanted: &Rule) -> bool {
    albatross_plan::is_same_rule(live, &Rule { conditions: wanted.conditions.clone(), ..live.clone() })
}
