//! Every decision that a group's members share. Once they are made, assembling the model cannot fail.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::Subnet;
use albatross_model::observed::Shield;
use albatross_model::{
    Capacity, IpAddressType, IpFamily, LOAD_BALANCER_ID, Listener, LoadBalancer, LoadBalancerType, Protocol,
    Scheme, SubnetMapping, Tags, names,
};
use serde::Serialize;

use super::agree::{AnyOrder, Group, Halt, Included, Obstacle, annotation, halt_for};
use super::frontend_nlb::FrontendNlb;
use super::listeners::SettledListener;
use crate::ingress::contribution::{ClassSettings, Targets};
use crate::ingress::{Contribution, keys};
use crate::subnets::{self, SubnetSearch};
use crate::{Fault, Field, Stop, tags};

pub(super) struct Settled {
    /// Without its security groups.
    pub alb: LoadBalancer,
    /// Unset for the managed one.
    pub security_group_ids: Option<Vec<String>>,
    pub backend_source: Option<BackendSource>,
    pub ssl_redirect: Option<u16>,
    pub listeners: BTreeMap<u16, SettledListener>,
    /// The Ingresses that answer an HTTP challenge in spite of `ssl_redirect`.
    pub challengers: BTreeSet<String>,
    pub web_acl: Option<String>,
    pub classic_web_acl: Option<String>,
    pub shield: Option<bool>,
    pub frontend_nlb: Option<FrontendNlb>,
}

/// The security group that the backends let in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BackendSource {
    Managed,
    Shared,
    /// Those of someone else's load balancer.
    ExistingAlb,
}

impl Settled {
    pub fn uses_backend_group(&self) -> bool {
        self.backend_source == Some(BackendSource::Shared)
    }

    /// The ports of the managed security group, each with the listener whose sources it lets in. A frontend
    /// NLB that shares the group needs its own ports there too, but must not widen a listener's.
    pub fn open_ports(&self) -> impl Iterator<Item = (u16, &SettledListener)> {
        let sharing =
            self.frontend_nlb.iter().filter(|frontend_nlb| frontend_nlb.security_group_ids.is_none());
        let remapped = sharing
            .flat_map(|frontend_nlb| &frontend_nlb.ports)
            .filter(|(port, _)| !self.listeners.contains_key(port));
        let remapped =
            remapped.filter_map(|(port, behind)| Some((*port, self.listeners.get(&behind.alb_port)?)));
        self.listeners.iter().map(|(port, listener)| (*port, listener)).chain(remapped)
    }

    /// The ports that get this member's rules.
    pub fn serving_ports(&self, used: &Contribution) -> impl Iterator<Item = u16> {
        let has_http_rules = self.ssl_redirect.is_none() || self.challengers.contains(&used.ingress);
        used.ports
            .iter()
            .filter(move |(number, port)| {
                self.listeners.contains_key(number) && (port.is_https || has_http_rules)
            })
            .map(|(number, _)| *number)
    }

    /// Whether this listener has no rules but those for HTTP challenges.
    pub fn redirects(&self, listener: &Listener) -> bool {
        listener.protocol == Protocol::Http && self.ssl_redirect.is_some()
    }

    pub fn serves(&self, used: &Contribution) -> bool {
        self.serving_ports(used).next().is_some()
    }
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
enum SubnetChoice<'a> {
    Ids(AnyOrder<'a>),
    Tags(&'a BTreeMap<String, Vec<String>>),
}

impl<'a> Group<'a> {
    /// Unset if no member takes part.
    pub fn settle(&self) -> Result<Option<Settled>, Halt> {
        let Some(first) = self.included.first().filter(|_| self.own().next().is_some()) else {
            return Ok(None);
        };
        self.check_hosts()?;
        let settled = match self.context.found {
            Some(found) => self.settle_on_existing(found)?,
            None => self.settle_as_owners(&first.used.class)?,
        };
        self.check_target_ids(&settled)?;
        self.check_address_families(&settled)?;
        self.check_allowance(&settled)?;
        self.check_target_quota(&settled)?;
        self.check_account_quotas(&settled)?;
        self.check_exposure(&settled)?;
        self.check_tenancy(&settled)?;
        self.check_unwatched(&settled)?;
        self.check_stand_ins(&settled)?;
        Ok(Some(settled))
    }

    fn settle_as_owners(&self, class: &ClassSettings) -> Result<Settled, Halt> {
        let live = self.context.live_alb();
        let alb = self.alb(class)?;
        let (security_group_ids, manages_backends) = self.own_security_groups()?.unzip();
        let ssl_redirect = self.ssl_redirect()?;
        let (web_acl, classic_web_acl) = (self.web_acl()?, self.classic_web_acl()?);
        let is_shielded =
            live.and_then(|live| live.shield.as_ref()).map(|now| matches!(now, Shield::Protected { .. }));
        let backend_source = self.backend_source(security_group_ids.as_ref(), manages_backends.flatten())?;
        let listeners =
            self.listeners(ssl_redirect, security_group_ids.is_none().then_some(alb.ip_address_type))?;
        let has_challenges = ssl_redirect.is_some() && self.included.iter().any(|member| member.used.imports);
        let redirecting =
            listeners.values().filter(|one| has_challenges && one.listener.protocol == Protocol::Http);
        let challenges =
            redirecting.flat_map(|one| self.place_routes(&one.listener)).filter(|one| one.answers_challenge);
        let challengers = challenges.map(|one| one.member.used.ingress.clone()).collect();
        let shield = self.agree(keys::SHIELD, |used| used.alb.shield, |on| is_shielded == Some(*on))?;
        let mut frontend_nlb = self.frontend_nlb(&alb)?;
        // A port that waits for its first certificate has no listener for the NLB to forward to.
        let is_closed = |port: u16| !listeners.contains_key(&port) && self.included_on(port).next().is_some();
        frontend_nlb.iter_mut().for_each(|one| one.ports.retain(|_, behind| !is_closed(behind.alb_port)));
        Ok(Settled {
            backend_source,
            listeners,
            challengers,
            security_group_ids,
            ssl_redirect,
            web_acl,
            classic_web_acl,
            shield,
            frontend_nlb,
            alb,
        })
    }

    fn alb(&self, class: &ClassSettings) -> Result<LoadBalancer, Halt> {
        let (settings, stack) = (self.context.settings, self.context.stack);
        let live = self.context.live_alb();
        let is_live = |test: &dyn Fn(&LoadBalancer) -> bool| live.is_some_and(|live| test(&live.spec));

        let scheme = self.scheme()?.unwrap_or(settings.default_scheme);
        let name = self.agree(
            keys::LOAD_BALANCER_NAME,
            |used| Some(numbered(used.alb.name.as_ref()?, self.context.further_number())),
            |name| is_live(&|now| now.name == *name),
        )?;
        let name = name.unwrap_or_else(|| names::for_stack(stack, &[&settings.cluster_name, stack, &scheme]));
        let mut alb = LoadBalancer::new(name, LoadBalancerType::Application, scheme);

        let address_type = self.agree(
            keys::IP_ADDRESS_TYPE,
            |used| used.alb.ip_address_type,
            |kind| is_live(&|now| now.ip_address_type == *kind),
        )?;
        alb.ip_address_type = address_type.unwrap_or(IpAddressType::Ipv4);
        alb.subnets =
            self.alb_subnets(scheme, alb.ip_address_type)?.into_iter().map(SubnetMapping::new).collect();
        alb.customer_owned_ipv4_pool = self.agree(
            keys::CUSTOMER_OWNED_POOL,
            |used| used.alb.customer_owned_pool.clone(),
            |pool| is_live(&|now| now.customer_owned_ipv4_pool.as_ref() == Some(pool)),
        )?;
        alb.ipv4_ipam_pool = match &class.ipam_pool {
            Some(pool) => Some(pool.clone()),
            None => self.agree(
                keys::IPAM_POOL,
                |used| used.alb.ipam_pool.clone(),
                |pool| is_live(&|now| now.ipv4_ipam_pool.as_ref() == Some(pool)),
            )?,
        };
        let capacity = match class.capacity {
            Some(units) => Some(units),
            None => self.agree(
                keys::MINIMUM_CAPACITY,
                |used| used.alb.capacity,
                |units| live.is_some_and(|live| live.capacity == Some(*units)),
            )?,
        };
        alb.minimum_capacity = capacity.map(|capacity_units| Capacity { capacity_units });
        alb.attributes = self.agree_by_key(
            || keys::LOAD_BALANCER_ATTRIBUTES.into(),
            |used| Some(&used.alb.attributes),
            &class.attributes,
            live.and_then(|live| live.attributes.as_ref()),
        )?;
        self.check_tag_quota()?;
        let own = self.agree_by_key(
            || keys::TAGS.into(),
            |used| Some(&used.tags),
            &Tags::new(),
            live.map(|live| &live.tags),
        )?;
        alb.tags = tags::with_defaults(settings, &own);
        tags::check_shape(&alb.tags)
            .map_err(|fault| self.halt(annotation(&keys::TAGS), |used| !used.tags.is_empty(), fault))?;
        Ok(alb)
    }

    fn alb_subnets(&self, scheme: Scheme, address_type: IpAddressType) -> Result<Vec<String>, Halt> {
        let live = subnets::of_live(self.context.live, self.context.stack, LOAD_BALANCER_ID, scheme);
        let requested = |used: &'a Contribution| {
            let by_id = used.alb.subnet_ids.as_deref().map(|ids| SubnetChoice::Ids(AnyOrder(ids)));
            by_id.or(used.alb.subnet_tags.as_ref().map(SubnetChoice::Tags))
        };
        let is_live = |requested: &SubnetChoice| matches!((requested, &live), (SubnetChoice::Ids(ids), Some(live)) if *ids == AnyOrder(live));
        let search = self.subnet_search(LOAD_BALANCER_ID, scheme, address_type, self.context.alb_min_zones());
        let found = match (self.agree(keys::SUBNETS, requested, is_live)?, live) {
            (Some(SubnetChoice::Ids(ids)), _) => listed_subnets(&search, ids.0),
            (Some(SubnetChoice::Tags(tags)), _) => search.tagged(tags).map(subnet_ids),
            (None, Some(live)) => Ok(live),
            (None, None) => search.discovered().map(subnet_ids),
        };
        let is_involved = |used: &Contribution| {
            let alb = &used.alb;
            alb.subnet_ids.is_some()
                || alb.subnet_tags.is_some()
                || alb.scheme.is_some()
                || alb.ip_address_type.is_some()
        };
        found.map_err(|stop| self.halt(annotation(&keys::SUBNETS), is_involved, stop))
    }

    pub fn subnet_search(
        &self,
        id: &str,
        scheme: Scheme,
        address_type: IpAddressType,
        min_zones: usize,
    ) -> SubnetSearch<'a> {
        let (settings, facts) = (self.context.settings, self.context.facts);
        let live = subnets::of_live(self.context.live, self.context.stack, id, scheme).unwrap_or_default();
        SubnetSearch { settings, facts, scheme, needs_ipv6: address_type.has_ipv6(), min_zones, live }
    }

    /// `kept` is whether backend rules are managed now, if the groups are kept from what is live.
    fn backend_source(
        &self,
        own_groups: Option<&Vec<String>>,
        kept: Option<bool>,
    ) -> Result<Option<BackendSource>, Halt> {
        let settings = self.context.settings;
        let has_shared = settings.enable_backend_security_group;
        let Some(own_groups) = own_groups else {
            return Ok(Some(if has_shared { BackendSource::Shared } else { BackendSource::Managed }));
        };
        let is_managing =
            self.context.live_alb().map(|live| live.spec.security_groups.len() > own_groups.len());
        let key = keys::MANAGE_BACKEND_RULES;
        let field = annotation(&key);
        let manage = self.agree(
            key,
            |used| used.alb.manage_backend_rules,
            |on| is_managing.is_none_or(|now| now == *on),
        )?;
        match (manage.or(kept).unwrap_or(settings.manage_backend_security_group_rules), has_shared) {
            (false, _) => Ok(None),
            (true, true) => Ok(Some(BackendSource::Shared)),
            (true, false) => {
                let fault = Fault::new(
                    "beside security-groups, backend rules need the shared backend security group, which is off",
                    "set this to false, or run with --enable-backend-security-group",
                );
                let is_involved = |used: &Contribution| {
                    used.alb.manage_backend_rules.is_some() || used.alb.security_group_ids.is_some()
                };
                Err(self.halt(field, is_involved, fault))
            }
        }
    }

    /// An ID joins the names of the Ingress and the Service with a hyphen, so two pairs can share one.
    fn check_target_ids(&self, settled: &Settled) -> Result<(), Halt> {
        let serving = self.included.iter().filter(|member| settled.serves(member.used));
        let mut claimants = BTreeMap::<_, Vec<_>>::new();
        serving.for_each(|member| {
            member.used.targets.keys().for_each(|id| claimants.entry(id).or_default().push(member))
        });
        let mut clash = Vec::new();
        for (id, included) in claimants.into_iter().filter(|(_, included)| included.len() > 1) {
            let is_live =
                |used: &Contribution| used.targets.get(id).is_some_and(|one| self.live_family(one).is_some());
            let refusal = |member: &Included, owner: &str| {
                let cause =
                    format!("one of its target groups would have the ID {id}, as one of Ingress {owner} has");
                let fault =
                    Fault::new(cause, "rename this Ingress or that Service, or give the port by name");
                member.place(&Field::Path("metadata.name".to_owned())).refusal(fault)
            };
            let claims = |used: &Contribution| settled.serves(used) && used.targets.contains_key(id);
            clash.extend(self.only_one(&included, claims, is_live, refusal));
        }
        halt_for(clash)
    }

    pub fn live_family(&self, targets: &Targets) -> Option<IpFamily> {
        let mut live = self.context.live.target_groups.iter();
        live.find(|live| live.spec.name == targets.group.name).map(|live| live.spec.ip_address_type)
    }

    /// A target group cannot change its family, so for a Service that has both, the live one stays.
    pub fn family(&self, targets: &Targets, alb: IpAddressType) -> IpFamily {
        if !targets.is_dual_stack {
            return targets.group.ip_address_type;
        }
        self.live_family(targets).unwrap_or(if alb.has_ipv6() { IpFamily::Ipv6 } else { IpFamily::Ipv4 })
    }

    fn check_address_families(&self, settled: &Settled) -> Result<(), Halt> {
        let address_type = settled.alb.ip_address_type;
        let serving =
            self.included.iter().filter(|member| !address_type.has_ipv6() && settled.serves(member.used));
        halt_for(serving.filter_map(|member| {
            let targets =
                member.used.targets.values().find(|one| self.family(one, address_type) == IpFamily::Ipv6)?;
            let cause =
                format!("Service {} has IPv6 targets, and the ALB is IPv4 only", targets.service.name);
            let problem = member
                .place(&annotation(&keys::IP_ADDRESS_TYPE))
                .refusal(Fault::new(cause, "write dualstack"));
            Some(member.blame(problem, Obstacle::Settings))
        }))
    }
}

/// The name of a group's further ALB. The number must be within the 28 characters that a frontend NLB's name takes of it.
fn numbered(name: &str, number: Option<u16>) -> String {
    let Some(suffix) = number.map(|number| format!("-{number}")) else { return name.to_owned() };
    name.chars().take(28 - suffix.len()).chain(suffix.chars()).collect()
}

pub(super) fn has_security_groups(live: &LoadBalancer, ids: &[String]) -> bool {
    ids.iter().all(|id| live.security_groups.iter().any(|group| group.as_literal() == Some(id)))
}

pub(super) fn subnet_ids(subnets: Vec<&Subnet>) -> Vec<String> {
    subnets.into_iter().map(|subnet| subnet.id.clone()).collect()
}

/// The member has checked its subnets for all but IPv6.
pub(super) fn listed_subnets(search: &SubnetSearch, ids: &[String]) -> Result<Vec<String>, Stop> {
    if search.needs_ipv6 { search.listed(ids).map(subnet_ids) } else { Ok(ids.to_vec()) }
}
