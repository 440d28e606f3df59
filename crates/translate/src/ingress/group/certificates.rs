//! The certificates that the members bring to one listener.

use std::collections::BTreeMap;

use albatross_model::facts::Needs;
use albatross_model::{Certificate, Protocol};
use itertools::Itertools;

use super::agree::{Group, Halt, Included, annotation};
use super::settle::Settled;
use crate::certificates::overlap::{self, Holder};
use crate::ingress::{Contribution, keys, matching};
use crate::{Fault, Field, Problem};

impl Group<'_> {
    /// The default one may stand again among the others, as it does under upstream. There are none only while a
    /// member waits for its Secret.
    pub fn certificates(&self, port: u16) -> Result<Vec<Certificate>, Halt> {
        let own = || self.included_on(port).filter(|member| !member.is_sibling);
        let is_relied_on = own().any(|member| member.used.certificates.is_empty() && needs_one(member.used));
        let of_group = self.included_on(port).find(|member| !member.used.certificates.is_empty());
        let mut arns = own().flat_map(|member| &member.used.certificates).collect_vec();
        let borrowed =
            of_group.filter(|_| is_relied_on).into_iter().flat_map(|member| &member.used.certificates);
        arns.splice(..0, borrowed.filter(|arn| !arns.contains(arn)).collect_vec());
        // Where settings are reserved, a member's order does not make its certificate the default for all.
        let is_contested = !self.context.sharing.reserved_by.is_empty()
            && !own().filter_map(|member| member.used.certificates.first()).all_equal();
        let default =
            self.live_listener(port).filter(|_| is_contested).and_then(|live| live.spec.certificates.first());
        if let Some(at) = default.and_then(|default| arns.iter().position(|arn| **arn == default.arn)) {
            arns[..=at].rotate_right(1);
        }
        let mut arns = arns.into_iter();
        let is_awaited = self.included_on(port).any(|member| member.used.awaits_secret);
        let relies_on_live =
            |member: &Included| is_awaited && member.may_be_live && !member.used.awaits_secret;
        let is_kept = self.excluded().any(|used| used.ports.contains_key(&port)) || own().any(relies_on_live);
        let live =
            self.live_listener(port).filter(|_| is_kept).and_then(|live| live.spec.certificates.first());
        match arns.next().or(live.map(|certificate| &certificate.arn)) {
            Some(default) => Ok([default]
                .into_iter()
                .chain(arns.unique())
                .map(|arn| Certificate { arn: arn.clone() })
                .collect()),
            None if is_awaited && !own().any(|member| needs_one(member.used)) => Ok(Vec::new()),
            None => {
                let fault = Fault::new(
                    format!("the HTTPS port {port} has no certificate"),
                    "name one here, or give the Ingress a host that a certificate in ACM covers",
                );
                Err(self.halt(
                    annotation(&keys::CERTIFICATE_ARN),
                    |used| used.ports.contains_key(&port) && (!is_awaited || needs_one(used)),
                    fault,
                ))
            }
        }
    }

    pub fn certificates_by_namespace(&self) -> BTreeMap<String, usize> {
        let all = self
            .own()
            .flat_map(|member| member.used.certificates.iter().map(|arn| (member.namespace(), arn)));
        all.unique().counts_by(|(namespace, _)| namespace.to_owned()).into_iter().collect()
    }

    /// Warns of hosts that another member's certificate can take, by the included member's index.
    pub fn certificate_warnings(&self, settled: &Settled) -> Result<Vec<(usize, Problem)>, Needs> {
        let mut warnings = Vec::new();
        let listeners = settled.listeners.values().map(|one| &one.listener);
        for listener in listeners.filter(|one| one.protocol == Protocol::Https && !self.is_recall) {
            let members = self.included_on(listener.port).filter(|member| !member.is_sibling).collect_vec();
            let holders = members.iter().map(|member| holder(member)).collect_vec();
            for (at, fault) in overlap::warnings(self.context.facts, &holders)? {
                let (member, field) = (members[at], Field::Path("spec.rules".to_owned()));
                warnings
                    .extend(member.is_current.then(|| (member.index, member.place(&field).warning(fault))));
            }
        }
        Ok(warnings.into_iter().unique().collect())
    }
}

/// Whether a member would be left unserved, and untold, on a port that stays closed while another waits for its Secret.
fn needs_one(used: &Contribution) -> bool {
    let is_solver = !used.routes.is_empty() && used.routes.iter().all(|route| route.is_challenge);
    !used.awaits_secret && !is_solver
}

fn holder<'a>(member: &Included<'a>) -> Holder<'a> {
    let hosts = member.used.routes.iter().filter_map(|route| matching::hosts(&route.conditions));
    Holder {
        name: format!("Ingress {}", member.used.ingress),
        hosts: hosts.flat_map(|hosts| &hosts.values).map(String::as_str).collect(),
        arns: member.used.certificates.iter().map(String::as_str).collect(),
    }
}
