//! The NLB's subnets, and the addresses that it takes in each.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use albatross_model::facts::Subnet;
use albatross_model::{LoadBalancer, Scheme, SubnetMapping, Switch};
use ipnet::{IpNet, Ipv6Net};
use itertools::Itertools;

use super::Builder;
use super::table::{
    EIP_ALLOCATIONS, IPV6_ADDRESSES, PRIVATE_IPV4_ADDRESSES, SOURCE_NAT, SOURCE_NAT_PREFIXES, SUBNETS,
};
use crate::annotations::{Key, List};
use crate::subnets::SubnetSearch;
use crate::{Fault, Stop};

const AUTO_ASSIGNED: &str = "auto_assigned";
const NEEDS_DUALSTACK: &str = "ip-address-type: dualstack";

/// Puts an annotation's items in the order of the subnets that they belong to.
type Assign = fn(Vec<String>, &[&Subnet]) -> Result<Vec<String>, Fault>;

impl<'a> Builder<'a> {
    /// Fills in the NLB's subnet mappings, and returns the subnets. There are none if they are refused.
    pub(super) fn place_in_subnets(&self, load_balancer: &mut LoadBalancer) -> Vec<&'a Subnet> {
        let subnets = self.own.take(&SUBNETS, self.find_subnets()).unwrap_or_default();
        let is_dualstack = self.ip_address_type.has_ipv6();
        let source_nat = self.own.or_default(&SOURCE_NAT);
        if source_nat == Some(Switch::On) && !is_dualstack {
            self.own.refuse(&SOURCE_NAT, needs(NEEDS_DUALSTACK));
        }

        let is_public = self.scheme == Scheme::InternetFacing;
        let per_subnet = |key: &Key<List>, (allowed, condition), assign| {
            self.per_subnet(key, allowed, condition, &subnets, assign)
        };
        let mut allocations =
            per_subnet(&EIP_ALLOCATIONS, (is_public, "scheme: internet-facing"), by_position);
        let mut ipv4 =
            per_subnet(&PRIVATE_IPV4_ADDRESSES, (!is_public, "scheme: internal"), by_cidr::<Ipv4Addr>);
        let mut ipv6 = per_subnet(&IPV6_ADDRESSES, (is_dualstack, NEEDS_DUALSTACK), by_cidr::<Ipv6Addr>);
        let has_nat = (source_nat == Some(Switch::On), "enable-prefix-for-ipv6-source-nat: \"on\"");
        let mut prefixes = per_subnet(&SOURCE_NAT_PREFIXES, has_nat, nat_prefixes);

        load_balancer.enable_prefix_for_ipv6_source_nat = source_nat;
        load_balancer.subnets = (subnets.iter())
            .map(|subnet| SubnetMapping {
                allocation_id: allocations.next(),
                private_ipv4_address: ipv4.next(),
                ipv6_address: ipv6.next(),
                source_nat_ipv6_prefix: prefixes.next(),
                subnet_id: subnet.id.clone(),
            })
            .collect();
        subnets
    }

    fn find_subnets(&self) -> Result<Vec<&'a Subnet>, Stop> {
        let search = SubnetSearch {
            settings: self.settings,
            facts: self.facts,
            scheme: self.scheme,
            needs_ipv6: self.ip_address_type.has_ipv6(),
            min_zones: 1,
        };
        match self.own.get(&SUBNETS).or_else(|| self.live_subnets()) {
            Some(listed) => search.listed(&listed),
            None => search.discovered(),
        }
    }

    /// AWS returns them in any order, so they are put in the one that leaves each Elastic IP where it is.
    fn live_subnets(&self) -> Option<Vec<String>> {
        let live =
            self.existing.filter(|live| live.spec.scheme == self.scheme && !live.spec.subnets.is_empty())?;
        let allocations = self.own.get(&EIP_ALLOCATIONS).unwrap_or_default();
        let (mut placed, mut others) = (Vec::new(), Vec::new());
        for mapping in live.spec.subnets.iter().sorted_by_key(|mapping| &mapping.subnet_id) {
            match allocations.iter().position(|id| mapping.allocation_id.as_ref() == Some(id)) {
                Some(position) => placed.push((position, mapping.subnet_id.clone())),
                None => others.push(mapping.subnet_id.clone()),
            }
        }
        for (position, subnet) in placed.into_iter().sorted() {
            others.insert(position.min(others.len()), subnet);
        }
        Some(others)
    }

    /// An annotation's items, one for each subnet in order. There are none if it is unset or refused.
    fn per_subnet(
        &self,
        key: &Key<List>,
        allowed: bool,
        condition: &str,
        subnets: &[&Subnet],
        assign: Assign,
    ) -> std::vec::IntoIter<String> {
        let assigned = match self.own.get(key) {
            None => Ok(Vec::new()),
            Some(_) if !allowed => Err(needs(condition)),
            Some(_) if subnets.is_empty() => Ok(Vec::new()),
            Some(items) if items.len() != subnets.len() => Err(Fault::new(
                format!("it has {} items, and the NLB has {} subnets", items.len(), subnets.len()),
                format!("give one for each of {}", subnets.iter().map(|subnet| &subnet.id).join(", ")),
            )),
            Some(items) => assign(items, subnets),
        };
        self.own.take(key, assigned).unwrap_or_default().into_iter()
    }
}

fn needs(condition: &str) -> Fault {
    Fault::new(format!("it needs {condition}"), "set that, or remove this annotation")
}

fn by_position(allocations: Vec<String>, _: &[&Subnet]) -> Result<Vec<String>, Fault> {
    match allocations.iter().find(|item| item.parse::<IpAddr>().is_ok()) {
        Some(address) => {
            Err(Fault::new(format!("{address} is an address"), "give its allocation ID, eipalloc-..."))
        }
        None => Ok(allocations),
    }
}

/// Gives each subnet the address that lies in it.
fn by_cidr<A: FromStr + Into<IpAddr>>(items: Vec<String>, subnets: &[&Subnet]) -> Result<Vec<String>, Fault> {
    let parse = |item: &String| {
        let fault = |_| Fault::new(format!("{item:?} is not an address of this family"), "correct it");
        item.parse::<A>().map(Into::into).map_err(fault)
    };
    let addresses: Vec<IpAddr> = items.iter().map(parse).try_collect()?;
    let address_in = |subnet: &&Subnet| {
        let inside = addresses.iter().filter(|address| cidrs(subnet).any(|cidr| cidr.contains(*address)));
        inside.exactly_one().map(IpAddr::to_string).map_err(|inside| {
            let (count, cidrs) = (inside.count(), cidrs(subnet).join(", "));
            Fault::new(
                format!("{count} of the addresses are in {} ({cidrs})", subnet.id),
                "give one in each subnet",
            )
        })
    };
    subnets.iter().map(address_in).collect()
}

/// Gives each subnet the prefix that lies in it, and leaves the others to AWS.
fn nat_prefixes(items: Vec<String>, subnets: &[&Subnet]) -> Result<Vec<String>, Fault> {
    let mut assigned = vec![AUTO_ASSIGNED.to_owned(); subnets.len()];
    for item in items.into_iter().filter(|item| item != AUTO_ASSIGNED) {
        let prefix = item.parse::<Ipv6Net>().ok().filter(|prefix| prefix.prefix_len() == 80);
        let holds = |subnet: &Subnet| {
            prefix.is_some_and(|prefix| subnet.ipv6_cidrs.iter().any(|cidr| cidr.contains(&prefix)))
        };
        match assigned.iter_mut().zip(subnets).find(|(slot, subnet)| *slot == AUTO_ASSIGNED && holds(subnet))
        {
            Some((slot, _)) => *slot = item,
            None => {
                let cause = format!("{item:?} is not a /80 inside a subnet that has none yet");
                return Err(Fault::new(
                    cause,
                    "give each subnet one /80 of its own IPv6 CIDR, or auto_assigned",
                ));
            }
        }
    }
    Ok(assigned)
}

/// A subnet's CIDRs of both families.
pub(super) fn cidrs(subnet: &Subnet) -> impl Iterator<Item = IpNet> + '_ {
    subnet.cidr.map(IpNet::V4).into_iter().chain(subnet.ipv6_cidrs.iter().copied().map(IpNet::V6))
}
