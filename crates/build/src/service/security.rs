//! Which security groups the NLB has, and who may connect to it.

use std::collections::BTreeSet;

use albatross_model::{
    Gate, LoadBalancer, MANAGED_SECURITY_GROUP_ID, Model, Permission, SecurityGroup, SecurityGroupToken,
    Source, Switch, names,
};
use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::table::{
    DISABLE_SECURITY_GROUPS, MANAGE_BACKEND_RULES, PATH_MTU_DISCOVERY, PREFIX_LISTS, PRIVATE_LINK_RULES,
    SECURITY_GROUPS, SOURCE_RANGES,
};
use super::{Builder, ports_of, protocol_of, uid_of};
use crate::{Fault, Place, security_groups, shapes};

/// What the targets' security groups are opened to.
pub(super) enum Security {
    /// Nothing: their rules are someone else's job.
    Unmanaged,
    /// Addresses, since the NLB has no group to name.
    Cidrs,
    ManagedGroup,
    /// The cluster's shared group, with its ID once that has been asked for.
    BackendGroup(Option<String>),
}

impl Security {
    pub(super) fn uses_backend_group(&self) -> bool {
        matches!(self, Self::BackendGroup(_))
    }
}

impl Builder<'_> {
    /// Gives the NLB its groups, apart from the shared one.
    pub(super) fn security(&self, model: &mut Model, load_balancer: &mut LoadBalancer) -> Security {
        load_balancer.security_groups_inbound_rules_on_private_link = self.own.get(&PRIVATE_LINK_RULES);
        if !self.has_security_groups() {
            return self.without_groups();
        }
        match self.own.get(&SECURITY_GROUPS).filter(|listed| !listed.is_empty()) {
            Some(listed) => {
                let ids = self.own.take(&SECURITY_GROUPS, security_groups::listed(self.facts, &listed));
                load_balancer
                    .security_groups
                    .extend(ids.into_iter().flatten().map(SecurityGroupToken::literal));
                self.with_listed_groups()
            }
            None => {
                model.security_groups.insert(MANAGED_SECURITY_GROUP_ID.to_owned(), self.managed_group());
                load_balancer.security_groups.push(SecurityGroupToken::to(MANAGED_SECURITY_GROUP_ID));
                match self.settings.enable_backend_security_group {
                    true => Security::BackendGroup(None),
                    false => Security::ManagedGroup,
                }
            }
        }
    }

    pub(super) fn attach_backend_group(&self, security: &mut Security, load_balancer: &mut LoadBalancer) {
        if let Security::BackendGroup(id) = security {
            *id = self.own.take(&SECURITY_GROUPS, security_groups::backend(self.settings, self.facts));
            load_balancer.security_groups.extend(id.clone().map(SecurityGroupToken::literal));
        }
    }

    /// AWS fixes at creation whether an NLB has groups.
    fn has_security_groups(&self) -> bool {
        let gate_is_on = self.settings.gates.is_on(Gate::NLBSecurityGroup);
        let wanted = self.own.or_default(&DISABLE_SECURITY_GROUPS) != Some(true) && gate_is_on;
        let live = self.existing.map(|live| !live.spec.security_groups.is_empty());
        if live == Some(true) && !wanted {
            let fix = if gate_is_on { "remove this annotation" } else { "turn the gate NLBSecurityGroup on" };
            let cause = "the NLB has security groups, and AWS cannot take the last one away";
            self.own.refuse(
                &DISABLE_SECURITY_GROUPS,
                Fault::new(cause, format!("{fix}, or create the Service anew")),
            );
        }
        live.unwrap_or(wanted)
    }

    fn without_groups(&self) -> Security {
        if self.own.has(&PRIVATE_LINK_RULES) {
            let fault = Fault::new("it has no effect: the NLB has no security groups", "remove it");
            self.own.warn(&PRIVATE_LINK_RULES, fault);
        }
        if self.own.get(&MANAGE_BACKEND_RULES).unwrap_or(true) {
            return Security::Cidrs;
        }
        self.warn_of_source_ranges(
            "the NLB has no security groups, and its targets' rules are not managed",
            "restrict the sources in the targets' security groups",
        );
        Security::Unmanaged
    }

    fn with_listed_groups(&self) -> Security {
        self.warn_of_source_ranges(
            "the annotation security-groups replaces the group that would hold them",
            "put the ranges into those groups, or remove that annotation",
        );
        if !self.own.get(&MANAGE_BACKEND_RULES).unwrap_or(self.settings.manage_backend_security_group_rules) {
            return Security::Unmanaged;
        }
        if !self.settings.enable_backend_security_group {
            let cause = "beside security-groups, managed rules need the shared backend security group";
            let fix = "write \"false\", or run the controller with --enable-backend-security-group";
            self.own.refuse(&MANAGE_BACKEND_RULES, Fault::new(cause, fix));
        }
        Security::BackendGroup(None)
    }

    fn managed_group(&self) -> SecurityGroup {
        let prefix_lists = self.own.get(&PREFIX_LISTS);
        let cidrs = self.managed_cidrs(prefix_lists.as_deref());
        let lists = prefix_lists.into_iter().flatten().map(Source::PrefixList);
        let sources: Vec<_> = cidrs.iter().copied().map(Source::Cidr).chain(lists).collect();
        let permission = |protocol: &str, (from, to), source| Permission {
            protocol: protocol.to_lowercase(),
            from_port: Some(from),
            to_port: Some(to),
            source,
        };

        let mut ingress = BTreeSet::new();
        for port in ports_of(self.service) {
            let to_port =
                |source: &Source| permission(protocol_of(port), (port.port, port.port), source.clone());
            ingress.extend(sources.iter().map(to_port));
        }
        if self.tolerate(&PATH_MTU_DISCOVERY) == Some(Switch::On) {
            // "Fragmentation needed" and "packet too big", as ICMP type and code.
            ingress.extend(cidrs.iter().map(|cidr| match cidr {
                IpNet::V4(_) => permission("icmp", (3, 4), Source::Cidr(*cidr)),
                IpNet::V6(_) => permission("icmpv6", (2, 0), Source::Cidr(*cidr)),
            }));
        }
        let (cluster, object) = (&self.settings.cluster_name, &self.name);
        SecurityGroup {
            name: names::for_object(
                object,
                &[cluster, &object.name, &object.namespace, &uid_of(self.service)],
            ),
            description: SecurityGroup::MANAGED_DESCRIPTION.to_owned(),
            tags: self.tags.clone(),
            ingress,
        }
    }

    fn managed_cidrs(&self, prefix_lists: Option<&[String]>) -> Vec<IpNet> {
        let is_dualstack = self.ip_address_type.has_ipv6();
        let mut cidrs = Vec::new();
        for (cidr, place) in self.source_ranges() {
            if matches!(cidr, IpNet::V6(_)) && !is_dualstack {
                let cause = format!("{cidr} is an IPv6 range, and the NLB is IPv4 only");
                self.own
                    .report
                    .refuse(place, Fault::new(cause, "remove it, or set ip-address-type: dualstack"));
            }
            cidrs.push(cidr);
        }
        match prefix_lists {
            _ if !cidrs.is_empty() => {}
            None => {
                cidrs.push(Ipv4Net::default().into());
                cidrs.extend(is_dualstack.then(|| IpNet::from(Ipv6Net::default())));
            }
            Some([]) => {
                let fault =
                    Fault::new("it is empty, so nobody may connect", "name a prefix list, or remove it");
                self.own.warn(&PREFIX_LISTS, fault);
            }
            Some(_) => {}
        }
        cidrs
    }

    /// The source ranges that parse, each with where it is written. The others are refused.
    pub(super) fn source_ranges(&self) -> Vec<(IpNet, Place)> {
        let parse = |(text, place): (String, Place)| {
            self.own.report.take(shapes::cidr(text.trim()), || place.clone()).map(|cidr| (cidr, place))
        };
        self.written_source_ranges().into_iter().filter_map(parse).collect()
    }

    /// Warns that the source ranges, if there are any, restrict nothing.
    pub(super) fn warn_of_source_ranges(&self, reason: &str, fix: &str) {
        let restricts = |(text, _): &(String, Place)| !text.trim().ends_with("/0");
        if let Some((_, place)) = self.written_source_ranges().into_iter().find(restricts) {
            self.own
                .report
                .warn(place, Fault::new(format!("the source ranges have no effect: {reason}"), fix));
        }
    }

    fn written_source_ranges(&self) -> Vec<(String, Place)> {
        let in_spec = self.service.spec.as_ref().and_then(|spec| spec.load_balancer_source_ranges.as_deref());
        match in_spec.unwrap_or_default() {
            [] => (self.own.get(&SOURCE_RANGES).into_iter().flatten())
                .map(|text| (text, self.own.place(&SOURCE_RANGES)))
                .collect(),
            ranges => (ranges.iter().enumerate())
                .map(|(index, text)| {
                    let place = self.own.object.at(format!("spec.loadBalancerSourceRanges[{index}]"));
                    (text.clone(), place.holding(text))
                })
                .collect(),
        }
    }
}
