//! What differs for a member whose rules go on someone else's listeners.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::Builder;
use crate::ingress::contribution::Port;
use crate::ingress::existing::Lodging;
use crate::ingress::keys::{self, TABLE};
use crate::{Controls, DeletionPolicy, Fault, ObjectKind, controls};

impl Builder<'_> {
    /// The class's listeners, or those of them that `listen-ports` picks.
    pub(super) fn guest_ports(&self, lodging: &Lodging) -> BTreeMap<u16, Port> {
        let mut ports: BTreeMap<_, _> = (lodging.listeners.iter())
            .map(|(number, live)| {
                (*number, Port { is_https: live.spec.protocol.is_encrypted(), ..Port::default() })
            })
            .collect();
        let key = keys::LISTEN_PORTS;
        if let Some(picked) =
            self.own.get(&key).and_then(|listed| self.own.take(&key, self.listen_ports(listed)))
        {
            for (number, port) in picked.iter().filter(|(number, port)| ports.get(number) != Some(port)) {
                let cause = format!("its class has no {} listener on port {number}", port.protocol());
                self.own.refuse(&key, Fault::new(cause, "list only the class's listeners, or remove this"));
            }
            ports = picked;
        }
        // The redirect is not ours to make, but whoever asks for one does not want to be served in the clear.
        if self.own.has(&keys::SSL_REDIRECT) {
            ports.retain(|_, port| port.is_https);
            if ports.is_empty() {
                let fault = Fault::new(
                    "it has no HTTPS listener to be served on",
                    "use a class with one, or remove this",
                );
                self.own.refuse(&keys::SSL_REDIRECT, fault);
            }
        }
        ports
    }

    /// Reports all that only the load balancer's owner can set.
    pub(super) fn report_the_owners_settings(&self) {
        const WHY: &str = "the load balancer and its listeners are someone else's";
        let is_read = |key: &str| key == keys::TAGS.as_str() || key == keys::LISTEN_PORTS.as_str();
        let is_the_owners = |key: &&String| {
            !is_read(key)
                && TABLE.row(key).is_some_and(|row| ![keys::INGRESS, keys::BACKEND].contains(&row.scope))
        };
        if self.own.has(&keys::GROUP_NAME) {
            let fault =
                Fault::new("it is not applied: the Ingresses of this class form one group", "remove it");
            self.own.warn(&keys::GROUP_NAME, fault);
        }
        for key in self.ingress.annotations().keys().filter(is_the_owners) {
            self.own.dismiss(key, Fault::new(format!("it is not applied: {WHY}"), "have their owner set it"));
        }
        if Controls::read(ObjectKind::Ingress, &self.ingress.metadata).deletion_policy
            == DeletionPolicy::Retain
        {
            let fault = Fault::new(
                "it is not applied: rules on someone else's listener go with their Ingress",
                "remove it",
            );
            self.own.warn(&controls::DELETION_POLICY, fault);
        }
        if self.spec.default_backend.is_some() {
            let fault =
                Fault::new(format!("it cannot be applied: {WHY}"), "give it the Prefix path / instead");
            self.report.refuse(self.own.object.at("spec.defaultBackend"), fault);
        }
    }
}
