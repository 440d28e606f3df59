//! Settling a group whose load balancer and listeners are given. Its members share only the priorities.

use albatross_model::{LOAD_BALANCER_ID, Listener, LoadBalancerToken};

use super::agree::{Group, Halt, Party};
use super::listeners::SettledListener;
use super::optimise::Fate;
use super::settle::{BackendSource, Settled};
use crate::ingress::Contribution;
use crate::ingress::existing::Lodging;
use crate::{Fault, Field};

impl Group<'_> {
    pub fn settle_as_guests(&self, lodging: &Lodging) -> Result<Settled, Halt> {
        let alb = lodging.host.load_balancer.spec.clone();
        let security_groups =
            alb.security_groups.iter().filter_map(|group| group.as_literal()).map(str::to_owned);
        let mut settled = Settled {
            security_group_ids: Some(security_groups.collect()),
            backend_source: Some(BackendSource::Host),
            ssl_redirect: None,
            listeners: [].into(),
            web_acl: None,
            classic_web_acl: None,
            shield: None,
            frontend: None,
            alb,
        };
        for (port, live) in
            lodging.listeners.iter().filter(|(port, _)| self.parties_on(**port).next().is_some())
        {
            let listener =
                Listener { load_balancer: LoadBalancerToken::to(LOAD_BALANCER_ID), ..live.spec.clone() };
            let free = lodging.host.free_priorities(live, &lodging.priorities);
            self.check_room(lodging, &listener, free.len())?;
            settled
                .listeners
                .insert(*port, SettledListener { listener, sources: [].into(), priorities: Some(free) });
        }
        Ok(settled)
    }

    fn check_room(&self, lodging: &Lodging, listener: &Listener, room: usize) -> Result<(), Halt> {
        let port = listener.port;
        if self.place_routes(listener).iter().filter(|placed| placed.fate == Fate::Kept).count() <= room {
            return Ok(());
        }
        let size = |used: &Contribution| if used.ports.contains_key(&port) { used.routes.len() } else { 0 };
        let overflowing: Option<&Party> = self.overflowing(self.parties_on(port), size, room);
        let (first, last) = (lodging.priorities.start(), lodging.priorities.end());
        let fault = Fault::new(
            format!(
                "its rules do not fit: on port {port}, its class has {room} priorities in {first}-{last} that nobody else has"
            ),
            "use fewer paths, or have the class's albatross/priority-range widened",
        );
        let is_it = |used: &Contribution| overflowing.is_some_and(|party| party.used.ingress == used.ingress);
        Err(self.halt(Field::Path("spec.rules".to_owned()), is_it, fault))
    }
}
