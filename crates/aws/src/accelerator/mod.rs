//! The reads of Global Accelerator, and of the load balancers that are its endpoints. Nothing here is cached.

mod write;

use std::collections::BTreeSet;

use albatross_model::Tags;
use albatross_model::accelerator::{
    Accelerator, Endpoint, EndpointGroup, IpSet, Listener, LiveAccelerator, PortOverride, PortRange,
    Protocol, protocols_for,
};
use albatross_model::observed::LiveLoadBalancer;
use aws_sdk_globalaccelerator::types as sdk;
use futures::future::try_join_all;

use crate::client::{Call, pages};
use crate::describe::{ELB_PAGE, if_found};
use crate::wire::load_balancer::read_load_balancer;
use crate::{Aws, Error, ErrorClass, Service};

const PAGE: i32 = 100;

fn call(action: &'static str, resource: &str) -> Call {
    Call::new(Service::GlobalAccelerator, action, resource)
}

fn read_accelerator(read: sdk::Accelerator) -> Option<LiveAccelerator> {
    let ip_set = |set: sdk::IpSet| IpSet {
        ip_address_family: set.ip_address_family.as_ref().map(ToString::to_string),
        ip_addresses: set.ip_addresses.unwrap_or_default(),
    };
    Some(LiveAccelerator {
        arn: read.accelerator_arn?,
        spec: Accelerator {
            name: read.name.unwrap_or_default(),
            address_type: read.ip_address_type.and_then(|it| it.as_str().parse().ok()).unwrap_or_default(),
            ..Accelerator::default()
        },
        is_enabled: read.enabled.unwrap_or(true),
        is_deployed: read.status == Some(sdk::AcceleratorStatus::Deployed),
        dns_name: read.dns_name,
        dual_stack_dns_name: read.dual_stack_dns_name,
        ip_sets: read.ip_sets.into_iter().flatten().map(ip_set).collect(),
    })
}

fn read_listener(read: &sdk::Listener) -> Option<Listener> {
    let range = |one: &sdk::PortRange| Some(PortRange { from_port: one.from_port?, to_port: one.to_port? });
    Some(Listener {
        arn: read.listener_arn.clone()?,
        protocol: read.protocol()?.as_str().parse().ok()?,
        ports: read.port_ranges().iter().map(range).collect::<Option<_>>()?,
        affinity: read.client_affinity().and_then(|it| it.as_str().parse().ok()).unwrap_or_default(),
        groups: Vec::new(),
    })
}

fn read_group(read: &sdk::EndpointGroup) -> Option<EndpointGroup> {
    let port_override = |one: &sdk::PortOverride| {
        Some(PortOverride { listener_port: one.listener_port?, endpoint_port: one.endpoint_port? })
    };
    let endpoint = |one: &sdk::EndpointDescription| {
        Some(Endpoint {
            id: one.endpoint_id.clone()?,
            weight: one.weight.unwrap_or(128),
            preserves_client_address: one.client_ip_preservation_enabled.unwrap_or_default(),
        })
    };
    Some(EndpointGroup {
        arn: read.endpoint_group_arn.clone()?,
        region: read.endpoint_group_region.clone()?,
        dial: (read.traffic_dial_percentage.unwrap_or(100.0) * EndpointGroup::DIAL_STEPS as f32).round()
            as i32,
        overrides: read.port_overrides().iter().map(port_override).collect::<Option<_>>()?,
        endpoints: read.endpoint_descriptions().iter().map(endpoint).collect::<Option<_>>()?,
        is_partial: false,
    })
}

impl Aws {
    /// All of the account's, without tags or listeners.
    pub async fn accelerators(&self) -> Result<Vec<LiveAccelerator>, Error> {
        pages(|token| async move {
            let send = || {
                self.globalaccelerator()
                    .list_accelerators()
                    .max_results(PAGE)
                    .set_next_token(token.clone())
                    .send()
            };
            let page = self.call(call("ListAccelerators", ""), send).await?;
            Ok((
                page.accelerators.into_iter().flatten().filter_map(read_accelerator).collect(),
                page.next_token,
            ))
        })
        .await
    }

    /// For one that a listing lacks. A policy that asks for its tags denies the read of one that is gone.
    pub async fn accelerator(&self, arn: &str) -> Result<Option<LiveAccelerator>, Error> {
        let send = || self.globalaccelerator().describe_accelerator().accelerator_arn(arn).send();
        match self.call(call("DescribeAccelerator", arn), send).await {
            Err(error)
                if matches!(
                    error.class,
                    ErrorClass::NotFound | ErrorClass::AccessDenied | ErrorClass::Refused
                ) =>
            {
                Ok(None)
            }
            reply => Ok(reply?.accelerator.and_then(read_accelerator)),
        }
    }

    /// Adds its tags. Nothing if it has gone.
    pub async fn with_accelerator_tags(
        &self,
        mut live: LiveAccelerator,
    ) -> Result<Option<LiveAccelerator>, Error> {
        let send = || self.globalaccelerator().list_tags_for_resource().resource_arn(&live.arn).send();
        let Some(reply) = if_found(self.call(call("ListTagsForResource", &live.arn), send).await)? else {
            return Ok(None);
        };
        live.spec.tags = reply.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect::<Tags>();
        Ok(Some(live))
    }

    /// Adds its listeners, with their groups.
    pub async fn with_accelerator_listeners(
        &self,
        mut live: LiveAccelerator,
    ) -> Result<LiveAccelerator, Error> {
        let (arn, call) = (&live.arn, &call("ListListeners", &live.arn));
        let listeners = pages(|token| async move {
            let request = self.globalaccelerator().list_listeners().accelerator_arn(arn).max_results(PAGE);
            let page =
                self.call(call.clone(), || request.clone().set_next_token(token.clone()).send()).await?;
            let read: Option<_> = page.listeners().iter().map(read_listener).collect();
            Ok((read.ok_or_else(|| call.incomplete("whole listener"))?, page.next_token))
        });
        live.spec.listeners =
            try_join_all(listeners.await?.into_iter().map(|one| self.with_groups(one))).await?;
        Ok(live)
    }

    async fn with_groups(&self, listener: Listener) -> Result<Listener, Error> {
        let (arn, call) = (&listener.arn, &call("ListEndpointGroups", &listener.arn));
        let groups = pages(|token| async move {
            let request = self.globalaccelerator().list_endpoint_groups().listener_arn(arn).max_results(PAGE);
            let page =
                self.call(call.clone(), || request.clone().set_next_token(token.clone()).send()).await?;
            let read: Option<_> = page.endpoint_groups().iter().map(read_group).collect();
            Ok((read.ok_or_else(|| call.incomplete("whole endpoint group"))?, page.next_token))
        });
        Ok(Listener { groups: groups.await?, ..listener })
    }

    /// The ALBs and NLBs of the whole region, and the ARNs of those that are in another VPC.
    pub async fn load_balancers_of_region(&self) -> Result<(Vec<LiveLoadBalancer>, BTreeSet<String>), Error> {
        let all = pages(|marker| async move {
            let send =
                || self.elb().describe_load_balancers().page_size(ELB_PAGE).set_marker(marker.clone()).send();
            let page = self.call(Call::elb("DescribeLoadBalancers", ""), send).await?;
            Ok((page.load_balancers.unwrap_or_default(), page.next_marker))
        })
        .await?;
        let foreign = all.iter().filter(|one| one.vpc_id().is_some_and(|id| id != self.vpc_id()));
        let foreign = foreign.filter_map(|one| one.load_balancer_arn.clone()).collect();
        Ok((all.into_iter().filter_map(read_load_balancer).collect(), foreign))
    }

    /// The ports that a load balancer listens on, as an accelerator names them.
    pub async fn listener_ports(&self, arn: &str) -> Result<BTreeSet<(Protocol, i32)>, Error> {
        let send = || self.elb().describe_listeners().load_balancer_arn(arn).page_size(ELB_PAGE).send();
        let (reply, mut ports) =
            (self.call(Call::elb("DescribeListeners", arn), send).await?, BTreeSet::new());
        for listener in reply.listeners() {
            let known = listener.protocol().and_then(|it| it.as_str().parse().ok());
            let protocols = known.map_or(&[Protocol::Tcp][..], protocols_for);
            ports.extend(protocols.iter().filter_map(|protocol| Some((*protocol, listener.port?))));
        }
        Ok(ports)
    }
}
