//! What the members on one port must agree on.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::observed::LiveListener;
use albatross_model::{
    Action, Attributes, IpAddressType, LOAD_BALANCER_ID, Listener, LoadBalancerToken, Protocol, Source, Tags,
};
use itertools::Itertools;

use super::agree::{Group, Halt, Included, Topic, annotation, halt_for};
use crate::ingress::{Contribution, keys};
use crate::{Fault, Field, tags};

pub(super) struct SettledListener {
    /// Without its default actions.
    pub listener: Listener,
    /// What the managed security group lets in.
    pub sources: BTreeSet<Source>,
    /// Why those are not what its members ask for.
    pub warning: Option<Fault>,
    /// Those that its rules may take, if it is someone else's. It then has its own default actions.
    pub priorities: Option<Vec<u16>>,
}

impl<'a> Group<'a> {
    pub fn included_on(&self, port: u16) -> impl Iterator<Item = &Included<'a>> {
        self.included.iter().filter(move |member| member.used.ports.contains_key(&port))
    }

    pub fn live_listener(&self, port: u16) -> Option<&'a LiveListener> {
        self.context.live_alb()?.listeners.iter().find(|listener| listener.spec.port == port)
    }

    pub fn ssl_redirect(&self) -> Result<Option<u16>, Halt> {
        let is_live = |port: &u16| {
            let mut actions =
                self.context.live.listeners().flat_map(|listener| &listener.spec.default_actions);
            actions.any(|action| matches!(action, Action::Redirect { config } if config.port == Some(port.to_string())))
        };
        let Some(port) = self.agree(keys::SSL_REDIRECT, |used| used.alb.ssl_redirect, is_live)? else {
            return Ok(None);
        };
        let is_https = |used: &Contribution| used.ports.get(&port).is_some_and(|port| port.is_https);
        let is_kept = self.live_listener(port).is_some() && self.excluded().any(is_https);
        if is_kept || self.included.iter().any(|member| is_https(member.used)) {
            return Ok(Some(port));
        }
        let asks = |used: &Contribution| used.alb.ssl_redirect.is_some();
        if !self.included.iter().any(|member| asks(member.used)) {
            return Ok(None);
        }
        let fault =
            Fault::new(format!("{port} is not an HTTPS port of the group"), "add it to listen-ports as one");
        Err(self.halt(annotation(&keys::SSL_REDIRECT), asks, fault))
    }

    /// `managed` is the ALB's address type, if it has the managed security group.
    pub fn listeners(
        &self,
        ssl_redirect: Option<u16>,
        managed: Option<IpAddressType>,
    ) -> Result<BTreeMap<u16, SettledListener>, Halt> {
        let mut ports: BTreeSet<_> = self.own().flat_map(|member| member.used.ports.keys()).collect();
        // A port that only redirects does so for every host of the group.
        let of_all = self.included.iter().flat_map(|member| &member.used.ports);
        ports.extend(
            of_all.filter(|(_, port)| ssl_redirect.is_some() && !port.is_https).map(|(number, _)| number),
        );
        let settle = |&port: &u16| {
            let listener = self.listener(port)?;
            if listener.protocol == Protocol::Https || ssl_redirect.is_none() {
                self.check_default_backend(port)?;
            }
            let sources = managed.map(|address_type| self.sources(port, address_type)).transpose()?;
            let (sources, warning) = sources.unwrap_or_default();
            Ok((port, SettledListener { listener, sources, warning, priorities: None }))
        };
        let mut listeners: BTreeMap<_, _> = ports.into_iter().map(settle).try_collect()?;
        // An HTTPS port opens when it gets its first certificate.
        listeners.retain(|_, SettledListener { listener, .. }| {
            listener.protocol == Protocol::Http || !listener.certificates.is_empty()
        });
        Ok(listeners)
    }

    fn listener(&self, port: u16) -> Result<Listener, Halt> {
        let live = self.live_listener(port);
        let protocol = self.agree(
            Topic::on_port(keys::LISTEN_PORTS, port),
            |used| Some(used.ports.get(&port)?.protocol()),
            |protocol| live.is_some_and(|live| live.spec.protocol == *protocol),
        )?;
        let protocol = protocol.unwrap_or(Protocol::Http);
        let on_any_port = self.incumbents().find(|one| one.known().ports.is_empty());
        if let Some(holder) = on_any_port.filter(|_| live.is_some_and(|live| live.spec.protocol != protocol))
        {
            let topic = Topic::on_port(keys::LISTEN_PORTS, port);
            let asking = self.included_on(port).filter(|member| member.is_current);
            halt_for(asking.map(|member| holder.stops(member, &topic, &protocol)))?;
        }
        let mut listener = Listener::new(LoadBalancerToken::to(LOAD_BALANCER_ID), port, protocol, Vec::new());

        let first = self.included_on(port).next().and_then(|member| member.used.ports.get(&port));
        listener.attributes = self.agree_by_key(
            || keys::LISTENER_ATTRIBUTES.with(format_args!("{protocol}-{port}")).into(),
            |used| Some(&used.ports.get(&port)?.attributes),
            first.map_or(&Attributes::new(), |first| &first.class_attributes),
            live.and_then(|live| live.attributes.as_ref()),
        )?;
        let own: Tags = self.included_on(port).flat_map(|member| member.used.tags.clone()).collect();
        listener.tags = tags::with_defaults(self.context.settings, &own);
        if protocol == Protocol::Http {
            return Ok(listener);
        }

        let policy = self.agree(
            Topic::on_port(keys::SSL_POLICY, port),
            |used| used.ports.get(&port).and(used.ssl_policy.as_ref()),
            |policy| live.is_some_and(|live| live.spec.ssl_policy.as_ref() == Some(policy)),
        )?;
        listener.ssl_policy = Some(policy.unwrap_or(&self.context.settings.default_ssl_policy).clone());
        listener.mutual_authentication = self.mutual_authentication(port)?;
        listener.certificates = self.certificates(port)?;
        Ok(listener)
    }

    fn check_default_backend(&self, port: u16) -> Result<(), Halt> {
        let claims = |used: &Contribution| used.default_backend.is_some() && used.ports.contains_key(&port);
        let live = self.live_listener(port).and_then(|live| live.spec.default_actions.last());
        let live_names: Vec<_> = (live.into_iter().flat_map(Action::target_groups))
            .filter_map(|token| Some(&self.context.live.target_group(token.as_literal()?)?.spec.name))
            .collect();
        let is_live = |used: &Contribution| {
            used.default_backend
                .as_ref()
                .is_some_and(|own| own.action.is_some() && own.action.as_ref() == live)
                || used.targets.values().any(|one| live_names.contains(&&one.group.name))
        };
        let refusal = |member: &Included, owner: &str| {
            let cause = format!("Ingress {owner} of its group has the default backend of port {port}");
            let fault = Fault::new(cause, "remove it from one of the two");
            member.place(&Field::Path("spec.defaultBackend".to_owned())).refusal(fault)
        };
        let claimants: Vec<_> = self.included.iter().filter(|member| claims(member.used)).collect();
        halt_for(self.only_one(&claimants, claims, is_live, refusal))
    }
}
