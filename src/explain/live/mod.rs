//! Explains a request by what is in AWS now. Nothing is written.

mod targets;

use std::collections::{BTreeMap, BTreeSet};

use albatross_aws::binding::Backends;
use albatross_controller::listing::Listing;
use albatross_controller::preview::Preview;
use albatross_model::observed::{LiveListener, LiveLoadBalancer};
use albatross_model::{
    LOAD_BALANCER_ID, ObjectName, Observed, ResourceKey, ResourceKind, Rule, Settings, StackId,
    TargetGroupToken, TargetType,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::request::Request;
use super::topology::{Balancer, Group, OwnedRule, SecurityGroup, Topology};
use super::trace::{self, Trace};
use crate::connect::Connection;
use crate::flags::Flags;
use crate::render::describe;

const STACKS_AT_ONCE: usize = 16;

pub async fn explain(flags: &Flags, settings: Settings, request: &Request) -> anyhow::Result<Vec<Trace>> {
    let connection = Connection::read_only(flags, settings).await?;
    let Connection { client, settings, aws } = &connection;
    let listing = Listing::load(client, settings).await?;
    let preview = Preview::new(client.clone(), settings.clone(), aws.clone()).await?;

    let named = stacks_naming(&listing, request);
    let stacks = if named.is_empty() {
        &preview.inventory().stacks().await? | &preview.stacks(&listing)
    } else {
        named
    };
    let observe = async |stack: StackId| {
        let observed = preview.observe(&listing, &stack).await?;
        topology(&connection, stack, &observed).await
    };
    let mut topologies: Vec<_> =
        stream::iter(stacks).map(observe).buffered(STACKS_AT_ONCE).try_collect().await?;

    // The rest takes further calls, so it is read only for the stacks that get the request.
    let fitting: BTreeSet<_> =
        trace::trace(&topologies, request).into_iter().map(|trace| trace.stack).collect();
    topologies.retain(|topology| fitting.contains(&describe::stack(&topology.stack)));
    let backends = Backends::new(aws.clone());
    for topology in &mut topologies {
        add_security_groups(&backends, topology).await?;
        if matches!(topology.stack, StackId::Group(_) | StackId::Guest(_)) {
            add_owners(&preview, &listing, topology).await?;
        }
    }
    let mut traces = trace::trace(&topologies, request);
    targets::Finder::new(&connection, &backends, request).await?.fill(&mut traces, &topologies).await?;
    Ok(traces)
}

/// The stacks whose objects name the request's host outright.
fn stacks_naming(listing: &Listing, request: &Request) -> BTreeSet<StackId> {
    let is_destination = |name: Option<&String>| name == Some(&request.destination.host);
    let ingresses = listing.ingresses.values().filter(|ingress| {
        let status = ingress.status.iter().flat_map(|status| &status.load_balancer);
        let mut rules = ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
        status
            .flat_map(|status| status.ingress.iter().flatten())
            .any(|one| is_destination(one.hostname.as_ref()))
            || rules.any(|rule| is_destination(rule.host.as_ref()))
    });
    let services = listing.objects.services.values().filter(|service| {
        let status = service.status.iter().flat_map(|status| &status.load_balancer);
        status
            .flat_map(|status| status.ingress.iter().flatten())
            .any(|one| is_destination(one.hostname.as_ref()))
    });
    let stacks_of = |metadata: &ObjectMeta| {
        let name = ObjectName::of(metadata);
        metadata
            .finalizers
            .iter()
            .flatten()
            .filter_map(|one| StackId::from_finalizer(one, &name))
            .collect_vec()
    };
    ingresses.map(|one| &one.metadata).chain(services.map(|one| &one.metadata)).flat_map(stacks_of).collect()
}

async fn topology(connection: &Connection, stack: StackId, observed: &Observed) -> anyhow::Result<Topology> {
    let listener = |live: &LiveListener| {
        let rules =
            live.rules.iter().map(|rule| OwnedRule { spec: rule.spec.clone(), ingresses: Vec::new() });
        (live.spec.clone(), rules.collect())
    };
    let balancer = |live: &LiveLoadBalancer| Balancer {
        spec: live.spec.clone(),
        dns_name: Some(live.dns_name.clone()),
        security_groups: Vec::new(),
        listeners: live.listeners.iter().map(listener).collect(),
    };
    let mut groups = BTreeMap::new();
    for live in &observed.target_groups {
        let mut group = Group { name: live.spec.name.clone(), ..Group::default() };
        if live.spec.target_type == TargetType::Alb {
            let targets = connection.aws.targets(&live.arn).await?;
            let alb =
                targets.into_iter().find(|target| !target.state.is_some_and(|state| state.is_draining()));
            group.alb = alb.map(|alb| (alb.id, alb.port));
        }
        groups.insert(TargetGroupToken::literal(&live.arn), group);
    }
    // On a host, anyone's rule may get the request.
    let hosts = observed.hosts.iter().map(|host| {
        let mut whole = host.load_balancer.clone();
        for listener in &mut whole.listeners {
            listener.rules.extend(host.foreign_rules_of(listener).cloned().collect_vec());
        }
        whole
    });
    let all = observed.load_balancers.iter().cloned().chain(hosts);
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

/// AWS does not know which Ingress a rule is from. The rule of the model that has its conditions does.
async fn add_owners(preview: &Preview, listing: &Listing, topology: &mut Topology) -> anyhow::Result<()> {
    let built = preview.stack(listing, &topology.stack).await?;
    let Some(model) = &built.model else { return Ok(()) };
    for (listener, live_rules) in topology.balancers.values_mut().flat_map(|balancer| &mut balancer.listeners)
    {
        let on_port =
            model.listeners_of(LOAD_BALANCER_ID).into_iter().filter(|(_, one)| one.port == listener.port);
        let mut wanted = on_port.flat_map(|(id, _)| model.rules_of(id)).collect_vec();
        live_rules.sort_by_key(|rule| rule.spec.priority);
        for live in live_rules {
            let same = wanted.iter().position(|(_, rule)| has_same_conditions(&live.spec, rule));
            let Some((id, _)) = same.map(|position| wanted.remove(position)) else { continue };
            live.ingresses =
                built.origins.get(&ResourceKey::new(ResourceKind::Rule, id)).cloned().unwrap_or_default();
        }
    }
    Ok(())
}

fn has_same_conditions(live: &Rule, wanted: &Rule) -> bool {
    albatross_plan::is_same_rule(live, &Rule { conditions: wanted.conditions.clone(), ..live.clone() })
}
