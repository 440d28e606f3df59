//! What the members must agree on for the NLB in front of their ALB.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{
    FRONTEND_NLB_ID, HealthCheck, IpAddressType, LoadBalancer, LoadBalancerType, Matcher, Scheme,
    SubnetMapping,
};
use itertools::Itertools;
use serde::Serialize;

use super::agree::{AnyOrder, Group, Halt, Topic, annotation, unseen};
use super::settle::{has_security_groups, listed_subnets, subnet_ids};
use crate::annotations::{Grammar, Key};
use crate::ingress::{Contribution, keys};
use crate::{Fault, checks, subnets, tags};

pub(super) struct FrontendNlb {
    /// Without its security groups.
    pub nlb: LoadBalancer,
    /// Unset for the ALB's.
    pub security_group_ids: Option<Vec<String>>,
    /// By the NLB's port.
    pub ports: BTreeMap<u16, FrontendPort>,
}

pub(super) struct FrontendPort {
    pub alb_port: u16,
    pub health_check: HealthCheck,
}

/// The ALB's port to which this member maps a port of the NLB.
pub(super) fn alb_port(used: &Contribution, nlb_port: u16) -> Option<u16> {
    match &used.frontend_nlb.port_mapping {
        Some(mapping) => mapping.get(&nlb_port).copied(),
        None => used.ports.contains_key(&nlb_port).then_some(nlb_port),
    }
}

impl<'a> Group<'a> {
    pub fn frontend_nlb(&self, alb: &LoadBalancer) -> Result<Option<FrontendNlb>, Halt> {
        let settings = self.context.settings;
        let live = self.context.live_load_balancer(FRONTEND_NLB_ID);
        if self.agree(keys::NLB_ENABLED, |used| used.frontend_nlb.enabled, |on| *on == live.is_some())?
            != Some(true)
        {
            return Ok(None);
        }
        let scheme = self.agree(
            keys::NLB_SCHEME,
            |used| used.frontend_nlb.scheme,
            |scheme| live.is_some_and(|live| live.spec.scheme == *scheme),
        )?;
        let name = format!("{}-nlb", alb.name.chars().take(28).collect::<String>());
        let mut nlb =
            LoadBalancer::new(name, LoadBalancerType::Network, scheme.unwrap_or(settings.default_scheme));
        nlb.ip_address_type = alb.ip_address_type;
        nlb.subnets = self.frontend_subnets(nlb.scheme, nlb.ip_address_type)?;
        let attributes =
            self.agree(keys::NLB_ATTRIBUTES, |used| used.frontend_nlb.attributes.as_ref(), unseen)?;
        nlb.attributes = attributes.cloned().unwrap_or_default();
        let own_tags = self.agree(
            keys::NLB_TAGS,
            |used| used.frontend_nlb.tags.as_ref(),
            |tags| live.is_some_and(|live| tags.iter().all(|(key, value)| live.tags.get(key) == Some(value))),
        )?;
        nlb.tags = own_tags.map_or_else(|| alb.tags.clone(), |own| tags::with_defaults(settings, own));
        let security_group_ids = self.agree(
            keys::NLB_SECURITY_GROUPS,
            |used| used.frontend_nlb.security_group_ids.clone(),
            |ids| live.is_some_and(|live| has_security_groups(&live.spec, ids)),
        )?;
        Ok(Some(FrontendNlb { nlb, security_group_ids, ports: self.frontend_ports()? }))
    }

    fn frontend_subnets(
        &self,
        scheme: Scheme,
        address_type: IpAddressType,
    ) -> Result<Vec<SubnetMapping>, Halt> {
        let mappings = self.context.live_load_balancer(FRONTEND_NLB_ID).map(|live| &live.spec.subnets);
        let live_allocations: Vec<_> =
            mappings.into_iter().flatten().filter_map(|one| one.allocation_id.clone()).collect();
        // An Elastic IP fits only one NLB.
        let is_first = self.context.further_number().is_none();
        let allocations = self.agree(
            keys::NLB_EIP_ALLOCATIONS,
            |used| used.frontend_nlb.allocations.as_deref().filter(|_| is_first).map(AnyOrder),
            |allocations| *allocations == AnyOrder(&live_allocations),
        )?;
        let allocations = allocations.map_or(&[][..], |allocations| allocations.0);

        // Sorted as discovery sorts them, so that the Elastic IPs pair up as they did at creation.
        let live = subnets::of_live(self.context.live, self.context.stack, FRONTEND_NLB_ID, scheme)
            .map(|ids| ids.into_iter().sorted().collect_vec());
        let listed = self.agree(
            keys::NLB_SUBNETS,
            |used| used.frontend_nlb.subnet_ids.as_deref().map(AnyOrder),
            |ids| live.as_ref().is_some_and(|live| *ids == AnyOrder(live)),
        )?;
        let search = self.subnet_search(FRONTEND_NLB_ID, scheme, address_type, 1);
        let found = match (listed, live) {
            (Some(ids), _) => listed_subnets(&search, ids.0),
            (None, Some(live)) if allocations.is_empty() || allocations.len() == live.len() => Ok(live),
            (None, _) => search.discovered().map(subnet_ids),
        };
        let found = found.and_then(|ids| search.check_no_swap(&ids).map(|()| ids));
        let is_involved = |used: &Contribution| {
            used.frontend_nlb.enabled.is_some()
                || used.frontend_nlb.scheme.is_some()
                || used.frontend_nlb.subnet_ids.is_some()
        };
        let ids = found.map_err(|stop| self.halt(annotation(&keys::NLB_SUBNETS), is_involved, stop))?;

        check_allocations(allocations.len(), ids.len(), scheme).map_err(|fault| {
            self.halt(
                annotation(&keys::NLB_EIP_ALLOCATIONS),
                |used| used.frontend_nlb.allocations.is_some(),
                fault,
            )
        })?;
        let mapping = |(index, id)| SubnetMapping {
            allocation_id: allocations.get::<usize>(index).cloned(),
            ..SubnetMapping::new(id)
        };
        Ok(ids.into_iter().enumerate().map(mapping).collect())
    }

    fn frontend_ports(&self) -> Result<BTreeMap<u16, FrontendPort>, Halt> {
        let mut numbers = BTreeSet::new();
        for member in &self.included {
            match &member.used.frontend_nlb.port_mapping {
                Some(mapping) => numbers.extend(mapping.keys().copied()),
                None => numbers.extend(member.used.ports.keys().copied()),
            }
        }
        let mut ports = BTreeMap::new();
        for number in numbers {
            let topic =
                Topic::from(keys::NLB_PORT_MAPPING).about(format_args!("behind the NLB's port {number}"));
            let alb_port = self.agree(topic, |used| alb_port(used, number), unseen)?.unwrap_or(number);
            ports
                .insert(number, FrontendPort { alb_port, health_check: self.frontend_health_check(number)? });
        }
        Ok(ports)
    }

    fn frontend_health_check(&self, port: u16) -> Result<HealthCheck, Halt> {
        let number = |key: Key<i32>, field| self.health_field(port, key, field, Some);
        let check = HealthCheck {
            port: self.health_field(
                port,
                keys::NLB_HEALTH_PORT,
                |check| &check.port,
                |text| text.parse().ok(),
            )?,
            protocol: self.health_field(
                port,
                keys::NLB_HEALTH_PROTOCOL,
                |check| &check.protocol,
                |web| Some(web.into()),
            )?,
            path: self.health_field(port, keys::NLB_HEALTH_PATH, |check| &check.path, Some)?,
            matcher: self.health_field(
                port,
                keys::NLB_SUCCESS_CODES,
                |check| &check.matcher,
                |codes| Some(Matcher::HttpCode(codes)),
            )?,
            interval_seconds: number(keys::NLB_HEALTH_INTERVAL, |check| &check.interval_seconds)?,
            timeout_seconds: number(keys::NLB_HEALTH_TIMEOUT, |check| &check.timeout_seconds)?,
            healthy_threshold_count: number(keys::NLB_HEALTHY_THRESHOLD, |check| {
                &check.healthy_threshold_count
            })?,
            unhealthy_threshold_count: number(keys::NLB_UNHEALTHY_THRESHOLD, |check| {
                &check.unhealthy_threshold_count
            })?,
        };
        let sets_timeout = |used: &Contribution| {
            alb_port(used, port).is_some() && used.frontend_nlb.health_check.timeout_seconds.is_some()
        };
        // The default timeout fits every interval.
        checks::health_check_pace(&check, LoadBalancerType::Network)
            .map_err(|fault| self.halt(annotation(&keys::NLB_HEALTH_TIMEOUT), sets_timeout, fault))?;
        Ok(check)
    }

    /// What the members on the port ask for, else the key's default.
    fn health_field<G: Grammar, T: Clone + PartialEq + Serialize>(
        &self,
        port: u16,
        key: Key<G>,
        field: fn(&HealthCheck) -> &Option<T>,
        convert: fn(G::Value) -> Option<T>,
    ) -> Result<Option<T>, Halt> {
        let default = key.default_value().and_then(convert);
        let tag = (self.context.stack.resource_tag_key(), target_group_id(port));
        let live = self.context.live.target_groups.iter().find(|live| live.tags.get(&tag.0) == Some(&tag.1));
        let requested = self.agree(
            Topic::from(key).about(format_args!("on the NLB's port {port}")),
            |used| alb_port(used, port).and(field(&used.frontend_nlb.health_check).clone()),
            |requested| live.is_some_and(|live| field(&live.spec.health_check).as_ref() == Some(requested)),
        )?;
        Ok(requested.or(default))
    }
}

pub(super) fn target_group_id(nlb_port: u16) -> String {
    format!("{FRONTEND_NLB_ID}-tg-TCP-{nlb_port}")
}

fn check_allocations(allocations: usize, subnets: usize, scheme: Scheme) -> Result<(), Fault> {
    if allocations > 0 && scheme != Scheme::InternetFacing {
        return Err(Fault::new(
            "an internal NLB takes no Elastic IPs",
            "set frontend-nlb-scheme to internet-facing",
        ));
    }
    if allocations > 0 && allocations != subnets {
        let cause = format!("there are {allocations} Elastic IPs for {subnets} subnets");
        return Err(Fault::new(cause, "give one for each subnet"));
    }
    Ok(())
}
