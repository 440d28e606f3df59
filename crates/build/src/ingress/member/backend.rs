//! A backend to the action that serves its requests.

use std::sync::Arc;

use albatross_model::facts::Query;
use albatross_model::{Action, Forward, Gate, ObjectName, TargetGroupToken, WeightedTargetGroup};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::{IngressBackend, IngressServiceBackend};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Builder, Layers, limits, uses_annotation};
use crate::annotations::{Annotations, nearest};
use crate::ingress::contribution::Backend;
use crate::ingress::keys;
use crate::ingress::syntax::{self, ActionType, Destination};
use crate::{Fault, ObjectKind, Place};

/// An action, and the Service that it forwards to if that is its only destination.
type Routed = (Action, Option<Arc<Service>>);

impl Builder<'_> {
    pub(super) fn backend(&self, backend: &IngressBackend, field: &str, has_https: bool) -> Backend {
        let routed = match &backend.service {
            Some(named) if uses_annotation(named) => self.annotated_action(&named.name, field, has_https),
            Some(named) => self.forward_to_service(named, field),
            None => {
                let fault =
                    Fault::new("an ALB cannot serve a resource backend", "name a Service or an action");
                self.report.refuse(self.own.object.at(field), fault);
                None
            }
        };
        let (action, service) = routed.unzip();
        let service = service.flatten();
        let of_service = (service.as_ref())
            .map(|service| Annotations::new(ObjectKind::Service, &service.metadata, self.report));
        let (guard, secret) =
            self.guard(Layers { service: of_service.as_ref(), ingress: &self.own }, has_https).unzip();
        Backend { guard, secret: secret.flatten(), action }
    }

    fn forward_to_service(&self, named: &IngressServiceBackend, field: &str) -> Option<Routed> {
        let port = named.port.clone().unwrap_or_default();
        let by_name = port.name.filter(|name| !name.is_empty()).map(IntOrString::String);
        let destination = Destination {
            service_name: Some(named.name.clone()),
            service_port: by_name.or(port.number.map(IntOrString::Int)),
            ..Destination::default()
        };
        let forward = syntax::Forward { target_groups: vec![destination], ..syntax::Forward::default() };
        self.forward(forward, &|| self.own.object.at(format!("{field}.service")))
    }

    fn annotated_action(&self, name: &str, field: &str, has_https: bool) -> Option<Routed> {
        let key = keys::ACTIONS.with(name);
        if !self.own.has(&key) {
            let fix = match nearest(name, self.own.suffixes(&keys::ACTIONS)) {
                Some(meant) => format!("add it, or did you mean {meant}?"),
                None => "add it".to_owned(),
            };
            let fault = Fault::new(format!("there is no annotation {}", key.as_str()), fix);
            let place = self.own.object.at(format!("{field}.service.name")).holding(name);
            return self.unavailable(self.context.settings.tolerate_missing_action, "action", place, fault);
        }
        let written = self.own.get(&key)?;
        let missing = |config: &str| Fault::new(format!("an action of this type needs a {config}"), "add it");
        let routed = match written.kind {
            ActionType::FixedResponse => {
                let config = written.fixed_response_config.ok_or_else(|| missing("fixedResponseConfig"));
                (Action::FixedResponse { config: self.own.take(&key, config)? }, None)
            }
            ActionType::Redirect => {
                let config = written.redirect_config.ok_or_else(|| missing("redirectConfig"));
                (Action::Redirect { config: self.own.take(&key, config)? }, None)
            }
            ActionType::Forward => {
                self.forward(self.own.take(&key, forward_config(written))?, &|| self.own.place(&key))?
            }
        };
        self.own.take(&key, limits::check_action(&routed.0, has_https))?;
        Some(routed)
    }

    fn forward(&self, forward: syntax::Forward, place: &dyn Fn() -> Place) -> Option<Routed> {
        let destinations = forward.target_groups;
        self.report.take(self.check_destinations(&destinations), place)?;
        let mut only_service = None;
        if let [Destination { service_name: Some(name), .. }] = destinations.as_slice() {
            match self.service(name) {
                Ok(service) => only_service = Some(service),
                Err(fault) => {
                    self.lacks_service.set(true);
                    return self.unavailable(
                        self.context.settings.tolerate_missing_service,
                        "service",
                        place(),
                        fault,
                    );
                }
            }
        }
        if destinations.len() > 1 {
            let services = destinations.iter().filter_map(|to| self.service(to.service_name.as_ref()?).ok());
            services.for_each(|service| self.warn_of_lost_sign_in(&service));
        }
        let weighted = |to: &Destination| {
            Some(WeightedTargetGroup { target_group: self.destination(to, place)?, weight: to.weight })
        };
        // Every destination is tried, so that all of their problems and queries are found at once.
        let target_groups: Vec<_> = destinations.iter().map(weighted).collect();
        let config = Forward {
            target_groups: target_groups.into_iter().collect::<Option<_>>()?,
            stickiness: forward.target_group_stickiness_config,
        };
        Some((Action::Forward { config }, only_service))
    }

    fn check_destinations(&self, destinations: &[Destination]) -> Result<(), Fault> {
        let names_group = |to: &Destination| to.target_group_arn.is_some() || to.target_group_name.is_some();
        if destinations.iter().any(|to| names_group(to) == to.service_name.is_some()) {
            let fix = "give each either a serviceName, or a targetGroupARN or targetGroupName";
            return Err(Fault::new("an item of targetGroups has no destination, or two", fix));
        }
        if destinations.len() > 1 && destinations.iter().any(|to| to.weight.is_none()) {
            return Err(Fault::new("one of several target groups has no weight", "give each a weight"));
        }
        if destinations.len() > 1 && !self.context.settings.gates.is_on(Gate::WeightedTargetGroups) {
            return Err(Fault::new(
                "the gate WeightedTargetGroups is off",
                "turn it on, or keep one target group",
            ));
        }
        Ok(())
    }

    fn destination(&self, to: &Destination, place: &dyn Fn() -> Place) -> Option<TargetGroupToken> {
        if let Some(arn) = &to.target_group_arn {
            return Some(TargetGroupToken::literal(arn));
        }
        if let Some(name) = &to.target_group_name {
            let arn = self.arn_of(Query::TargetGroupNamed, "target group", name);
            return self.report.take(arn, place).map(TargetGroupToken::literal);
        }
        let name = to.service_name.as_ref()?;
        let port = to.service_port.clone().ok_or_else(|| {
            Fault::new(format!("no port of Service {name} is given"), "add the port's number or name")
        });
        let port = match self.report.take(port, place)? {
            IntOrString::String(text) => text.parse().map_or(IntOrString::String(text), IntOrString::Int),
            number => number,
        };
        let service = self.report.take(self.service(name), place)?;
        self.target_group(&service, port, place).map(TargetGroupToken::to)
    }

    fn service(&self, name: &str) -> Result<Arc<Service>, Fault> {
        let name = ObjectName::new(&self.own.object.name.namespace, name);
        (self.context.objects.service(&name)).ok_or_else(|| {
            Fault::new(format!("there is no Service {name}"), "create it, or correct the name")
        })
    }

    /// Stands in for a missing Service or action, if the flags allow that.
    fn unavailable(&self, is_tolerated: bool, what: &str, place: Place, mut fault: Fault) -> Option<Routed> {
        if !is_tolerated {
            self.report.refuse(place, fault);
            return None;
        }
        fault.cause += ", so its requests get a 503";
        self.report.warn(place, fault);
        Some((Action::plain_response(503, Some(&format!("Backend {what} does not exist"))), None))
    }
}

/// A forward in its long form, whichever it was written in.
fn forward_config(written: syntax::Action) -> Result<syntax::Forward, Fault> {
    let syntax::Action { target_group_arn, target_group_name, forward_config, .. } = written;
    match (forward_config, target_group_arn.is_some() || target_group_name.is_some()) {
        (Some(config), false) => Ok(config),
        (None, true) => {
            let destination = Destination { target_group_arn, target_group_name, ..Destination::default() };
            Ok(syntax::Forward { target_groups: vec![destination], ..syntax::Forward::default() })
        }
        _ => Err(Fault::new(
            "a forward needs either a forwardConfig, or a targetGroupARN or targetGroupName",
            "give it exactly one of the two",
        )),
    }
}
