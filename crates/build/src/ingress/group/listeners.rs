//! What the members on one port must agree on.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::observed::LiveListener;
use albatross_model::{
    Action, Attributes, Certificate, IpAddressType, LOAD_BALANCER_ID, Listener, LoadBalancerToken, Protocol,
    Source, Tags,
};
use ipnet::IpNet;
use itertools::Itertools;

use super::agree::{Group, Halt, Party, Topic, annotation};
use crate::annotations::{Grammar, Key};
use crate::ingress::{Contribution, keys};
use crate::{Fault, Field, tags};

pub(super) struct SettledListener {
    /// Without its default actions.
    pub listener: Listener,
    /// What the managed security group lets in.
    pub sources: BTreeSet<Source>,
    /// Those that its rules may take, if it is someone else's. It then has its own default actions.
    pub priorities: Option<Vec<u16>>,
}

fn on_port<G: Grammar>(key: Key<G>, port: u16) -> Topic {
    Topic::from(key).about(format_args!("on port {port}"))
}

impl<'a> Group<'a> {
    pub fn parties_on(&self, port: u16) -> impl Iterator<Item = &Party<'a>> {
        self.parties.iter().filter(move |party| party.used.ports.contains_key(&port))
    }

    fn live_listener(&self, port: u16) -> Option<&'a LiveListener> {
        self.context.live_alb()?.listeners.iter().find(|listener| listener.spec.port == port)
    }

    pub fn ssl_redirect(&self) -> Result<Option<u16>, Halt> {
        let is_live = |port: &u16| {
            let mut actions =
                self.context.live.listeners().flat_map(|listener| &listener.spec.default_actions);
            actions.any(|action| matches!(action, Action::Redirect { config } if config.port == Some(port.to_string())))
        };
        let Some(port) = self.agree(keys::SSL_REDIRECT, |used| used.wishes.ssl_redirect, is_live)? else {
            return Ok(None);
        };
        let is_https = |used: &Contribution| used.ports.get(&port).is_some_and(|port| port.is_https);
        let is_kept = self.live_listener(port).is_some() && self.bystanders.iter().any(|used| is_https(used));
        if is_kept || self.parties.iter().any(|party| is_https(party.used)) {
            return Ok(Some(port));
        }
        let asks = |used: &Contribution| used.wishes.ssl_redirect.is_some();
        if !self.parties.iter().any(|party| asks(party.used)) {
            return Ok(None);
        }
        let fault =
            Fault::new(format!("{port} is not an HTTPS port of the group"), "add it to listen-ports as one");
        Err(self.halt(annotation(&keys::SSL_REDIRECT), asks, fault))
    }

    pub fn listeners(
        &self,
        ssl_redirect: Option<u16>,
        address_type: IpAddressType,
    ) -> Result<BTreeMap<u16, SettledListener>, Halt> {
        let ports: BTreeSet<_> = self.parties.iter().flat_map(|party| party.used.ports.keys()).collect();
        let settle = |&port: &u16| {
            let listener = self.listener(port)?;
            if listener.protocol == Protocol::Https || ssl_redirect.is_none() {
                self.check_default_backend(port)?;
            }
            Ok((
                port,
                SettledListener { listener, sources: self.sources(port, address_type)?, priorities: None },
            ))
        };
        ports.into_iter().map(settle).collect()
    }

    fn listener(&self, port: u16) -> Result<Listener, Halt> {
        let live = self.live_listener(port);
        let protocol = self.agree(
            on_port(keys::LISTEN_PORTS, port),
            |used| Some(used.ports.get(&port)?.protocol()),
            |protocol| live.is_some_and(|live| live.spec.protocol == *protocol),
        )?;
        let protocol = protocol.unwrap_or(Protocol::Http);
        let mut listener = Listener::new(LoadBalancerToken::to(LOAD_BALANCER_ID), port, protocol, Vec::new());

        let first = self.parties_on(port).next().and_then(|party| party.used.ports.get(&port));
        listener.attributes = self.agree_by_key(
            || keys::LISTENER_ATTRIBUTES.with(format_args!("{protocol}-{port}")).into(),
            |used| Some(&used.ports.get(&port)?.attributes),
            first.map_or(&Attributes::new(), |first| &first.class_attributes),
            live.and_then(|live| live.attributes.as_ref()),
        )?;
        let own: Tags = self.parties_on(port).flat_map(|party| party.used.tags.clone()).collect();
        listener.tags = tags::with_defaults(self.context.settings, &own);
        if protocol == Protocol::Http {
            return Ok(listener);
        }

        let policy = self.agree(
            on_port(keys::SSL_POLICY, port),
            |used| used.ports.get(&port).and(used.ssl_policy.as_ref()),
            |policy| live.is_some_and(|live| live.spec.ssl_policy.as_ref() == Some(policy)),
        )?;
        listener.ssl_policy = Some(policy.unwrap_or(&self.context.settings.default_ssl_policy).clone());
        listener.mutual_authentication = self.agree(
            on_port(keys::MUTUAL_AUTHENTICATION, port),
            |used| used.ports.get(&port)?.mutual_authentication.clone(),
            |wish| {
                let now = live.and_then(|live| live.spec.mutual_authentication.as_ref());
                now.is_some_and(|now| now.mode == wish.mode && now.trust_store_arn == wish.trust_store_arn)
            },
        )?;
        listener.certificates = self.certificates(port)?;
        Ok(listener)
    }

    /// The default one may stand again among the others, as it does under upstream.
    fn certificates(&self, port: u16) -> Result<Vec<Certificate>, Halt> {
        let mut arns = self.parties_on(port).flat_map(|party| &party.used.certificates);
        let is_kept = self.bystanders.iter().any(|used| used.ports.contains_key(&port));
        let live =
            self.live_listener(port).filter(|_| is_kept).and_then(|live| live.spec.certificates.first());
        let Some(default) = arns.next().or(live.map(|certificate| &certificate.arn)) else {
            let fault = Fault::new(
                format!("the HTTPS port {port} has no certificate"),
                "name one here, or give the Ingress a host that a certificate in ACM covers",
            );
            return Err(self.halt(
                annotation(&keys::CERTIFICATE_ARN),
                |used| used.ports.contains_key(&port),
                fault,
            ));
        };
        Ok([default].into_iter().chain(arns.unique()).map(|arn| Certificate { arn: arn.clone() }).collect())
    }

    fn check_default_backend(&self, port: u16) -> Result<(), Halt> {
        let claims = |used: &Contribution| used.default_backend.is_some() && used.ports.contains_key(&port);
        let live_names: Vec<_> = (self.live_listener(port).iter())
            .flat_map(|live| live.spec.default_actions.iter().flat_map(Action::target_groups))
            .filter_map(|token| Some(&self.context.live.target_group(token.as_literal()?)?.spec.name))
            .collect();
        let is_live =
            |used: &Contribution| used.targets.values().any(|one| live_names.contains(&&one.group.name));
        let refusal = |party: &Party, owner: &str| {
            let cause = format!("Ingress {owner} of its group has the default backend of port {port}");
            let fault = Fault::new(cause, "remove it from one of the two");
            party.place(&Field::Path("spec.defaultBackend".to_owned())).refusal(fault)
        };
        self.only_one(claims, is_live, refusal).map(drop)
    }

    fn sources(&self, port: u16, address_type: IpAddressType) -> Result<BTreeSet<Source>, Halt> {
        let live: BTreeSet<_> = (self.context.live.security_groups.iter())
            .flat_map(|group| &group.ingress)
            .filter(|permission| permission.from_port == Some(port.into()))
            .map(|permission| &permission.source)
            .collect();
        // A port that is not open yet is not opened to everyone merely because the one member that
        // restricts it is refused.
        let is_unclaimed = self
            .parties_on(port)
            .all(|party| party.used.cidrs.is_empty() && party.used.prefix_lists.is_empty());
        let is_open_to = |source: Source| (live.is_empty() && is_unclaimed) || live.contains(&source);
        let is_usable = |cidr: &&IpNet| address_type.has_ipv6() || matches!(cidr, IpNet::V4(_));
        let cidrs = self.agree(
            on_port(keys::INBOUND_CIDRS, port),
            |used| used.ports.get(&port).and(Some(&used.cidrs)).filter(|cidrs| !cidrs.is_empty()),
            |cidrs| cidrs.iter().filter(is_usable).all(|cidr| is_open_to(Source::Cidr(cidr.trunc()))),
        )?;
        let prefix_lists = self.agree(
            on_port(keys::PREFIX_LISTS, port),
            |used| used.ports.get(&port).and(Some(&used.prefix_lists)).filter(|lists| !lists.is_empty()),
            |lists| lists.iter().all(|id| is_open_to(Source::PrefixList(id.clone()))),
        )?;
        let everyone = BTreeSet::from([IpNet::V4(Default::default()), IpNet::V6(Default::default())]);
        let cidrs = cidrs.or(prefix_lists.is_none().then_some(&everyone));
        let cidrs = cidrs.into_iter().flatten().filter(is_usable).map(|cidr| Source::Cidr(*cidr));
        Ok(cidrs.chain(prefix_lists.into_iter().flatten().cloned().map(Source::PrefixList)).collect())
    }
}
