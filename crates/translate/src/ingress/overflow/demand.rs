//! How much of an ALB's quotas an Ingress is likely to take. It is told without building the Ingress, so that a
//! placement needs no Secret and few look-ups. The ALB's own build has the last word.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::facts::Needs;
use albatross_model::{Facts, ObjectName, Observed, Quota, Settings};
use itertools::Itertools;

use super::Group;
use crate::annotations::{Annotations, Key, List};
use crate::ingress::member::{expected_certificates, listed_ports};
use crate::ingress::policy::class_prefix_lists;
use crate::ingress::{Member, backend_ports, keys};
use crate::targets::port_text;
use crate::{ObjectKind, Objects, Report, quotas};

#[derive(Clone, Default)]
pub(super) struct Demand {
    rules: usize,
    target_groups: usize,
    targets: usize,
    /// By port.
    certificates: BTreeMap<u16, BTreeSet<String>>,
    /// How many sources each port lets in.
    sources: BTreeMap<u16, usize>,
}

/// The rules and the target groups that an Ingress asks for. `ssl-redirect` takes the rules off its HTTP ports.
pub fn asked_of_an_alb(
    member: &Member,
    objects: &dyn Objects,
    settings: &Settings,
    has_ssl_redirect: bool,
) -> [usize; 2] {
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
    let ports = listed_ports(&own, member, objects, settings).into_values();
    [paths(member) * ports.filter(|port| port.is_https || !has_ssl_redirect).count(), backends(member).len()]
}

pub(super) fn paths(member: &Member) -> usize {
    let rules = member.ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
    rules.flat_map(|rule| &rule.http).map(|http| http.paths.len()).sum()
}

/// One Service for each target group.
fn backends(member: &Member) -> Vec<ObjectName> {
    let all = backend_ports(member.ingress).into_iter();
    all.unique_by(|(service, port)| (service.clone(), port.as_ref().map(port_text)))
        .map(|(service, _)| service)
        .collect()
}

impl Demand {
    pub fn of(member: &Member, group: Group, facts: &Facts, has_ssl_redirect: bool) -> Result<Self, Needs> {
        let (Group { objects, settings, .. }, report) = (group, Report::default());
        let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
        let (ports, class) =
            (listed_ports(&own, member, objects, settings), member.params.map(|params| &params.spec));
        let https = ports.iter().filter(|(_, port)| port.is_https).map(|(number, _)| *number).collect_vec();
        let certificates = match https.is_empty() {
            true => BTreeSet::new(),
            false => expected_certificates(&own, member, objects, settings, facts)?,
        };
        let listed = |of_class: Option<usize>, key: Key<List>| {
            of_class.filter(|count| *count > 0).or_else(|| Some(own.get(&key)?.len()))
        };
        let cidrs = listed(class.map(|class| class.inbound_cidrs.len()), keys::INBOUND_CIDRS);
        let prefix_lists = listed(class.map(|class| class_prefix_lists(class).len()), keys::PREFIX_LISTS);
        let sources = (cidrs.unwrap_or_default() + prefix_lists.unwrap_or_default()).max(1);
        let targets_of = |name: &ObjectName| {
            let of_service = || {
                let service = objects.service(name)?;
                Annotations::new(ObjectKind::Service, &service.metadata, &report).get(&keys::TARGET_TYPE)
            };
            let asked = class
                .and_then(|class| class.target_type)
                .or_else(of_service)
                .or_else(|| own.get(&keys::TARGET_TYPE));
            (group.targets)(name, asked.unwrap_or(settings.default_target_type))
        };
        let [rules, target_groups] = asked_of_an_alb(member, objects, settings, has_ssl_redirect);
        Ok(Self {
            rules,
            target_groups,
            targets: backends(member).iter().map(targets_of).sum(),
            certificates: https.into_iter().map(|port| (port, certificates.clone())).collect(),
            sources: ports.into_keys().map(|port| (port, sources)).collect(),
        })
    }

    pub fn add(&mut self, other: &Self) {
        self.rules += other.rules;
        self.target_groups += other.target_groups;
        self.targets += other.targets;
        for (port, certificates) in &other.certificates {
            self.certificates.entry(*port).or_default().extend(certificates.iter().cloned());
        }
        for (port, count) in &other.sources {
            self.sources.entry(*port).and_modify(|had| *had = *count.max(had)).or_insert(*count);
        }
    }

    /// How much more of a quota is taken with `other` than without.
    fn growth(&self, other: &Self, quota: Quota) -> usize {
        let new_sources = || other.sources.iter().map(|(port, count)| (self.sources.get(port), count));
        match quota {
            Quota::Rules => other.rules,
            Quota::TargetGroups => other.target_groups,
            Quota::Targets => other.targets,
            Quota::Listeners(_) => new_sources().filter(|(had, _)| had.is_none()).count(),
            Quota::InboundRules => {
                new_sources().map(|(had, count)| count.saturating_sub(*had.unwrap_or(&0))).sum()
            }
            // The default certificate of a port does not count.
            Quota::Certificates(_) => (other.certificates.iter())
                .map(|(port, wanted)| match self.certificates.get(port).filter(|had| !had.is_empty()) {
                    Some(had) => wanted.difference(had).count(),
                    None => wanted.len().saturating_sub(1),
                })
                .sum(),
        }
    }
}

/// What one ALB has taken on.
#[derive(Clone, Default)]
pub(super) struct Load {
    demand: Demand,
    used: BTreeMap<Quota, usize>,
}

impl Load {
    pub fn add(&mut self, demand: &Demand) {
        for quota in Quota::OF_AN_ALB {
            *self.used.entry(quota).or_default() += self.demand.growth(demand, quota);
        }
        self.demand.add(demand);
    }

    /// What is live may be more: that of refused members, and of those that cannot be seen.
    pub fn raise_to(&mut self, live: &Observed) {
        for quota in Quota::OF_AN_ALB {
            let used = self.used.entry(quota).or_default();
            *used = quotas::used(live, quota).unwrap_or_default().max(*used);
        }
    }

    /// A quota that the demand takes no more of is not in its way.
    pub fn has_room(&self, demand: &Demand, most: impl Fn(Quota) -> usize) -> bool {
        Quota::OF_AN_ALB.into_iter().all(|quota| match self.demand.growth(demand, quota) {
            0 => true,
            growth => self.used.get(&quota).unwrap_or(&0) + growth <= most(quota),
        })
    }
}
