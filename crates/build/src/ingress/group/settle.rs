//! Every decision that a group's members share. Once they are made, assembling the model cannot fail.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::Subnet;
use albatross_model::observed::Shield;
use albatross_model::{
    Capacity, IpAddressType, IpFamily, LOAD_BALANCER_ID, LoadBalancer, LoadBalancerType, Scheme,
    SubnetMapping, Tags, names,
};
use itertools::Itertools;
use serde::Serialize;

use super::agree::{AnyOrder, Group, Halt, Party, annotation};
use super::frontend::Frontend;
use super::listeners::SettledListener;
use crate::ingress::contribution::{ClassWishes, Targets};
use crate::ingress::{Contribution, keys};
use crate::subnets::{self, SubnetSearch};
use crate::{Fault, Field, Stop, tags};

/// AWS does not raise this quota.
const MAX_TARGET_GROUPS: usize = 100;

pub(super) struct Settled {
    /// Without its security groups.
    pub alb: LoadBalancer,
    /// Unset for the managed one.
    pub security_group_ids: Option<Vec<String>>,
    pub backend_source: Option<BackendSource>,
    pub ssl_redirect: Option<u16>,
    pub listeners: BTreeMap<u16, SettledListener>,
    pub web_acl: Option<String>,
    pub classic_web_acl: Option<String>,
    pub shield: Option<bool>,
    pub frontend: Option<Frontend>,
}

/// The security group that the backends let in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BackendSource {
    Managed,
    Shared,
    /// Those of someone else's load balancer.
    Host,
}

impl Settled {
    pub fn uses_backend_group(&self) -> bool {
        self.backend_source == Some(BackendSource::Shared)
    }

    /// The ports that get this member's rules.
    pub fn serving_ports(&self, used: &Contribution) -> impl Iterator<Item = u16> {
        used.ports
            .iter()
            .filter(|(_, port)| port.is_https || self.ssl_redirect.is_none())
            .map(|(number, _)| *number)
    }

    pub fn serves(&self, used: &Contribution) -> bool {
        self.serving_ports(used).next().is_some()
    }
}

#[derive(PartialEq, Serialize)]
#[serde(untagged)]
enum SubnetWish<'a> {
    Ids(AnyOrder<'a>),
    Tags(&'a BTreeMap<String, Vec<String>>),
}

impl<'a> Group<'a> {
    /// Unset if no member takes part.
    pub fn settle(&self) -> Result<Option<Settled>, Halt> {
        let Some(first) = self.parties.first() else { return Ok(None) };
        let settled = match self.context.lodging {
            Some(lodging) => self.settle_as_guests(lodging)?,
            None => self.settle_as_owners(&first.used.class)?,
        };
        self.check_target_ids(&settled)?;
        self.check_address_families(&settled)?;
        self.check_target_quota(&settled)?;
        Ok(Some(settled))
    }

    fn settle_as_owners(&self, class: &ClassWishes) -> Result<Settled, Halt> {
        let live = self.context.live_alb();
        let alb = self.alb(class)?;
        let security_group_ids = self.agree(
            keys::SECURITY_GROUPS,
            |used| used.wishes.security_group_ids.as_ref(),
            |ids| live.is_some_and(|live| has_security_groups(&live.spec, ids)),
        )?;
        let ssl_redirect = self.ssl_redirect()?;
        let is_live_acl = |arn: &&String| live.is_some_and(|live| live.web_acl.as_ref() == Some(arn));
        let web_acl =
            match self.agree(keys::WAFV2_NAME, |used| used.wishes.named_web_acl.as_ref(), is_live_acl)? {
                None => self.agree(keys::WAFV2_ARN, |used| used.wishes.web_acl.as_ref(), is_live_acl)?,
                named => named,
            };
        let classic_web_acl = self.agree(
            keys::WAF_CLASSIC_ID,
            |used| used.wishes.classic_web_acl.as_ref(),
            |id| live.is_some_and(|live| live.classic_web_acl.as_ref() == Some(id)),
        )?;
        let is_shielded =
            live.and_then(|live| live.shield.as_ref()).map(|now| matches!(now, Shield::Protected { .. }));
        Ok(Settled {
            backend_source: self.backend_source(security_group_ids)?,
            security_group_ids: security_group_ids.cloned(),
            ssl_redirect,
            listeners: self.listeners(ssl_redirect, alb.ip_address_type)?,
            web_acl: web_acl.cloned(),
            classic_web_acl: classic_web_acl.cloned(),
            shield: self.agree(keys::SHIELD, |used| used.wishes.shield, |on| is_shielded == Some(*on))?,
            frontend: self.frontend(&alb)?,
            alb,
        })
    }

    fn alb(&self, class: &ClassWishes) -> Result<LoadBalancer, Halt> {
        let (settings, stack) = (self.context.settings, self.context.stack);
        let live = self.context.live_alb();
        let is_live = |test: &dyn Fn(&LoadBalancer) -> bool| live.is_some_and(|live| test(&live.spec));

        let scheme =
            self.agree(keys::SCHEME, |used| used.wishes.scheme, |one| is_live(&|now| now.scheme == *one))?;
        let scheme = scheme.unwrap_or(settings.default_scheme);
        let name = self.agree(
            keys::LOAD_BALANCER_NAME,
            |used| used.wishes.name.as_ref(),
            |name| is_live(&|now| now.name == **name),
        )?;
        let name = name
            .cloned()
            .unwrap_or_else(|| names::for_stack(stack, &[&settings.cluster_name, stack, &scheme]));
        let mut alb = LoadBalancer::new(name, LoadBalancerType::Application, scheme);

        let address_type = self.agree(
            keys::IP_ADDRESS_TYPE,
            |used| used.wishes.ip_address_type,
            |kind| is_live(&|now| now.ip_address_type == *kind),
        )?;
        alb.ip_address_type = address_type.unwrap_or(IpAddressType::Ipv4);
        alb.subnets =
            self.alb_subnets(scheme, alb.ip_address_type)?.into_iter().map(SubnetMapping::new).collect();
        alb.customer_owned_ipv4_pool = self.agree(
            keys::CUSTOMER_OWNED_POOL,
            |used| used.wishes.customer_owned_pool.clone(),
            |pool| is_live(&|now| now.customer_owned_ipv4_pool.as_ref() == Some(pool)),
        )?;
        alb.ipv4_ipam_pool = match &class.ipam_pool {
            Some(pool) => Some(pool.clone()),
            None => self.agree(
                keys::IPAM_POOL,
                |used| used.wishes.ipam_pool.clone(),
                |pool| is_live(&|now| now.ipv4_ipam_pool.as_ref() == Some(pool)),
            )?,
        };
        let capacity = match class.capacity {
            Some(units) => Some(units),
            None => self.agree(
                keys::MINIMUM_CAPACITY,
                |used| used.wishes.capacity,
                |units| live.is_some_and(|live| live.capacity == Some(*units)),
            )?,
        };
        alb.minimum_capacity = capacity.map(|capacity_units| Capacity { capacity_units });
        alb.attributes = self.agree_by_key(
            || keys::LOAD_BALANCER_ATTRIBUTES.into(),
            |used| Some(&used.wishes.attributes),
            &class.attributes,
            live.and_then(|live| live.attributes.as_ref()),
        )?;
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
        let wish = |used: &'a Contribution| {
            let by_id = used.wishes.subnet_ids.as_deref().map(|ids| SubnetWish::Ids(AnyOrder(ids)));
            by_id.or(used.wishes.subnet_tags.as_ref().map(SubnetWish::Tags))
        };
        let is_live = |wish: &SubnetWish| matches!((wish, &live), (SubnetWish::Ids(ids), Some(live)) if *ids == AnyOrder(live));
        let search = self.subnet_search(scheme, address_type, self.context.alb_min_zones());
        let found = match (self.agree(keys::SUBNETS, wish, is_live)?, live) {
            (Some(SubnetWish::Ids(ids)), _) => listed_subnets(&search, ids.0),
            (Some(SubnetWish::Tags(tags)), _) => search.tagged(tags).map(subnet_ids),
            (None, Some(live)) => Ok(live),
            (None, None) => search.discovered().map(subnet_ids),
        };
        let is_involved = |used: &Contribution| {
            let wishes = &used.wishes;
            wishes.subnet_ids.is_some()
                || wishes.subnet_tags.is_some()
                || wishes.scheme.is_some()
                || wishes.ip_address_type.is_some()
        };
        found.map_err(|stop| self.halt(annotation(&keys::SUBNETS), is_involved, stop))
    }

    pub fn subnet_search(
        &self,
        scheme: Scheme,
        address_type: IpAddressType,
        min_zones: usize,
    ) -> SubnetSearch<'a> {
        let (settings, facts) = (self.context.settings, self.context.facts);
        SubnetSearch { settings, facts, scheme, needs_ipv6: address_type.has_ipv6(), min_zones }
    }

    fn backend_source(&self, own_groups: Option<&Vec<String>>) -> Result<Option<BackendSource>, Halt> {
        let settings = self.context.settings;
        let has_shared = settings.enable_backend_security_group;
        let Some(own_groups) = own_groups else {
            return Ok(Some(if has_shared { BackendSource::Shared } else { BackendSource::Managed }));
        };
        let is_managing =
            self.context.live_alb().map(|live| live.spec.security_groups.len() > own_groups.len());
        let key = keys::MANAGE_BACKEND_RULES;
        let field = annotation(&key);
        let manage =
            self.agree(key, |used| used.wishes.manage_backend_rules, |on| is_managing == Some(*on))?;
        match (manage.unwrap_or(settings.manage_backend_security_group_rules), has_shared) {
            (false, _) => Ok(None),
            (true, true) => Ok(Some(BackendSource::Shared)),
            (true, false) => {
                let fault = Fault::new(
                    "beside security-groups, backend rules need the shared backend security group, which is off",
                    "set this to false, or run with --enable-backend-security-group",
                );
                let is_involved = |used: &Contribution| {
                    used.wishes.manage_backend_rules.is_some() || used.wishes.security_group_ids.is_some()
                };
                Err(self.halt(field, is_involved, fault))
            }
        }
    }

    /// An ID joins the names of the Ingress and the Service with a hyphen, so two pairs can share one.
    fn check_target_ids(&self, settled: &Settled) -> Result<(), Halt> {
        let serving = self.parties.iter().filter(|party| settled.serves(party.used));
        for id in serving.flat_map(|party| party.used.targets.keys()).duplicates() {
            let is_live =
                |used: &Contribution| used.targets.get(id).is_some_and(|one| self.live_family(one).is_some());
            let refusal = |party: &Party, owner: &str| {
                let cause =
                    format!("one of its target groups would have the ID {id}, as one of Ingress {owner} has");
                let fault =
                    Fault::new(cause, "rename this Ingress or that Service, or give the port by name");
                party.place(&Field::Path("metadata.name".to_owned())).refusal(fault)
            };
            self.only_one(|used| settled.serves(used) && used.targets.contains_key(id), is_live, refusal)?;
        }
        Ok(())
    }

    fn live_family(&self, targets: &Targets) -> Option<IpFamily> {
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
        for party in
            self.parties.iter().filter(|party| !address_type.has_ipv6() && settled.serves(party.used))
        {
            if let Some(targets) =
                party.used.targets.values().find(|one| self.family(one, address_type) == IpFamily::Ipv6)
            {
                let cause =
                    format!("Service {} has IPv6 targets, and the ALB is IPv4 only", targets.service.name);
                let problem = party
                    .place(&annotation(&keys::IP_ADDRESS_TYPE))
                    .refusal(Fault::new(cause, "write dualstack"));
                return Err(Halt::Clash(vec![(party.index, problem)]));
            }
        }
        Ok(())
    }

    /// The party to refuse when together they pass a limit: the last of those that have grown.
    pub fn overflowing<'g>(
        &self,
        parties: impl Iterator<Item = &'g Party<'a>>,
        size: impl Fn(&Contribution) -> usize,
        limit: usize,
    ) -> Option<&'g Party<'a>> {
        parties.max_by_key(|party| {
            let has_grown = size(party.used) > party.last_good.map_or(0, &size);
            let has_new_group = party.used.targets.values().any(|one| self.live_family(one).is_none());
            (size(party.used) > limit, has_grown, has_new_group)
        })
    }

    fn check_target_quota(&self, settled: &Settled) -> Result<(), Halt> {
        let serving = || self.parties.iter().filter(|party| settled.serves(party.used));
        let count = serving().flat_map(|party| party.used.target_groups()).collect::<BTreeSet<_>>().len();
        if count <= MAX_TARGET_GROUPS {
            return Ok(());
        }
        let size = |used: &Contribution| used.target_groups().unique().count();
        let overflowing =
            self.overflowing(serving(), size, MAX_TARGET_GROUPS).map(|party| &party.used.ingress);
        let fault = Fault::new(
            format!(
                "with it the ALB would have more than the {MAX_TARGET_GROUPS} target groups that AWS allows"
            ),
            "use fewer backends, or move it to another group",
        );
        Err(self.halt(Field::Path("spec.rules".to_owned()), |used| Some(&used.ingress) == overflowing, fault))
    }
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
