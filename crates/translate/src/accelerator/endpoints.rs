//! From an endpoint's reference to the load balancer that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use albatross_api::accelerator::{Endpoint, EndpointKind, GlobalAccelerator};
use albatross_api::gateway::{API_GROUP, GatewayKind};
use albatross_model::accelerator::Protocol;
use albatross_model::observed::LiveLoadBalancer;
use albatross_model::{LoadBalancer, ObjectName, Settings};

use super::object_ref;
use crate::gateway::grants;
use crate::{Fault, Listing, ObjectKind, ObjectRef, Objects};

pub type Ports = BTreeSet<(Protocol, i32)>;

pub enum Resolution {
    Found(Box<Found>),
    /// It cannot be told now, so what is live stays.
    Unknown(Fault),
    /// Its object or its grant is known to be gone. With it goes this ID, if that is known.
    Gone(Fault, Option<String>),
}

#[derive(Default)]
pub struct Found {
    pub id: String,
    /// Empty unless its object shows them.
    pub ports: Ports,
    /// Unset unless it is a load balancer of the cluster's region.
    pub load_balancer: Option<LoadBalancer>,
    /// The ID of the load balancer that it succeeds.
    pub replaces: Option<String>,
}

/// What references are resolved against.
pub struct Resolver<'a> {
    pub settings: &'a Settings,
    pub region: &'a str,
    pub objects: &'a dyn Objects,
    /// Those of the cluster's region, or why they could not be listed.
    pub load_balancers: Result<&'a [LiveLoadBalancer], &'a str>,
    /// By ARN, those that are about to be deleted, each with its successor if that exists.
    pub outgoing: &'a BTreeMap<String, Option<String>>,
}

/// The object that an endpoint names. Unset for an ID.
pub fn referent(from: &GlobalAccelerator, endpoint: &Endpoint) -> Option<ObjectRef> {
    let kind = match endpoint.kind {
        EndpointKind::EndpointID => return None,
        EndpointKind::Service => ObjectKind::Service,
        EndpointKind::Ingress => ObjectKind::Ingress,
        EndpointKind::Gateway => ObjectKind::Gateway(GatewayKind::Gateway),
    };
    let namespace =
        endpoint.namespace.as_ref().filter(|it| !it.is_empty()).or(from.metadata.namespace.as_ref())?;
    Some(ObjectRef { kind, name: ObjectName::new(namespace, endpoint.name.as_ref()?) })
}

/// Checks that an accelerator may use an object.
pub fn check_grant(from: &GlobalAccelerator, to: &ObjectRef, objects: &dyn Objects) -> Result<(), Fault> {
    let group = match to.kind {
        ObjectKind::Service => "",
        ObjectKind::Ingress => "networking.k8s.io",
        _ => API_GROUP,
    };
    grants::check(objects, &object_ref(from), (group, &to.kind.to_string()), &to.name)
}

/// What an object shows of its load balancer.
struct Shown {
    hostname: Option<String>,
    ports: Ports,
    is_going: bool,
}

fn protocol(text: &str) -> Protocol {
    if text == "UDP" { Protocol::Udp } else { Protocol::Tcp }
}

/// Unset if the object does not exist.
fn shown(object: &ObjectRef, objects: &dyn Objects) -> Option<Shown> {
    Some(match object.kind {
        ObjectKind::Ingress => {
            let ingress = objects.ingress(&object.name)?;
            let status =
                ingress.status.iter().flat_map(|it| &it.load_balancer).flat_map(|it| &it.ingress).flatten();
            // The ALB comes before a frontend NLB, whose name has the region after `elb`.
            let entry =
                status.max_by_key(|one| one.hostname.as_ref().map(|name| name.contains("elb.amazonaws")));
            let ports = entry.iter().flat_map(|one| &one.ports).flatten();
            Shown {
                hostname: entry.and_then(|one| one.hostname.clone()),
                ports: ports.map(|one| (Protocol::Tcp, one.port)).collect(),
                is_going: ingress.metadata.deletion_timestamp.is_some(),
            }
        }
        ObjectKind::Service => {
            let service = objects.service(&object.name)?;
            let status = service.status.iter().flat_map(|it| &it.load_balancer).flat_map(|it| &it.ingress);
            let entry = status.flatten().find(|one| one.hostname.is_some());
            let ports = entry.iter().flat_map(|one| &one.ports).flatten();
            let has_type =
                service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"));
            Shown {
                hostname: entry.and_then(|one| one.hostname.clone()),
                ports: ports.map(|one| (protocol(&one.protocol), one.port)).collect(),
                is_going: service.metadata.deletion_timestamp.is_some() || !has_type && entry.is_none(),
            }
        }
        _ => {
            let gateway = objects.gateway_object(GatewayKind::Gateway, &object.name)?;
            let mut addresses = gateway.status["addresses"].as_array().into_iter().flatten();
            let address =
                addresses.find(|one| one["type"] == "Hostname").and_then(|one| one["value"].as_str());
            let listeners = gateway.gateway().into_iter().flat_map(|spec| &spec.listeners);
            Shown {
                hostname: address.map(str::to_owned),
                ports: listeners.map(|one| (protocol(&one.protocol), one.port)).collect(),
                is_going: gateway.metadata.deletion_timestamp.is_some(),
            }
        }
    })
}

impl Resolver<'_> {
    pub fn resolve(&self, from: &GlobalAccelerator, endpoint: &Endpoint) -> Resolution {
        let listed = self.load_balancers.unwrap_or_default();
        let Some(object) = referent(from, endpoint) else {
            let id = endpoint.id.clone().unwrap_or_default();
            if self.is_gone(&id) {
                let fault = Fault::new(
                    "that load balancer does not exist, or is being deleted",
                    "correct or remove this endpoint",
                );
                return Resolution::Gone(fault, Some(id));
            }
            let load_balancer = listed.iter().find(|one| one.arn == id).map(|one| one.spec.clone());
            return Resolution::Found(Box::new(Found { id, load_balancer, ..Found::default() }));
        };
        let unknown = |cause: String, fix: &str| Resolution::Unknown(Fault::new(cause, fix));
        if self.settings.watch_namespace.as_ref().is_some_and(|watched| *watched != object.name.namespace) {
            return unknown(
                format!("{object} is outside --watch-namespace"),
                "name its load balancer by EndpointID",
            );
        }
        let denial = check_grant(from, &object, self.objects).err();
        let needed = [
            denial.is_some().then_some(GatewayKind::ReferenceGrant),
            (endpoint.kind == EndpointKind::Gateway).then_some(GatewayKind::Gateway),
        ];
        let is_unread =
            |kind: &GatewayKind| matches!(self.objects.listing(*kind), Listing::Forbidden | Listing::Pending);
        if let Some(kind) = needed.into_iter().flatten().find(is_unread) {
            return unknown(
                format!("the cluster's {kind}s have not been read"),
                "check that the controller may list them",
            );
        }

        let shown = shown(&object, self.objects);
        let hostname = shown.as_ref().and_then(|shown| shown.hostname.as_ref());
        let live =
            hostname.and_then(|name| listed.iter().find(|one| one.dns_name.eq_ignore_ascii_case(name)));
        let id = || live.map(|one| one.arn.clone());
        if let Some(fault) = denial {
            return Resolution::Gone(fault, id());
        }
        let Some(Shown { hostname, ports, .. }) = shown.filter(|shown| !shown.is_going) else {
            let cause = format!("{object} does not exist, is being deleted, or asks for no load balancer");
            return Resolution::Gone(Fault::new(cause, "create it, or remove this endpoint"), id());
        };
        let Some(hostname) = hostname else {
            return unknown(format!("{object} shows no load balancer"), "see its events if that lasts");
        };
        if let Err(cause) = self.load_balancers {
            return unknown(format!("the load balancers cannot be listed: {cause}"), "it is tried again");
        }
        let Some(live) = live else {
            return unknown(
                format!("the region has no load balancer at {hostname}, which {object} shows"),
                "see its events if that lasts",
            );
        };
        let (live, replaces) = match self.outgoing.get(&live.arn) {
            None => (live, None),
            Some(Some(next)) => {
                listed.iter().find(|one| one.arn == *next).map_or((live, None), |next| (next, id()))
            }
            Some(None) => {
                let fault = Fault::new(
                    format!("the load balancer of {object} is being deleted"),
                    "the next one that it shows is added",
                );
                return Resolution::Gone(fault, id());
            }
        };
        if !live.is_active() {
            return unknown(format!("the load balancer of {object} is not active"), "it is added once it is");
        }
        Resolution::Found(Box::new(Found {
            id: live.arn.clone(),
            ports,
            replaces,
            load_balancer: Some(live.spec.clone()),
        }))
    }

    /// Whether an endpoint is a load balancer of this region that is known to be gone, or to be about to go with no successor.
    pub fn is_gone(&self, id: &str) -> bool {
        let is_absent = || self.load_balancers.is_ok_and(|all| all.iter().all(|one| one.arn != id));
        self.outgoing.get(id) == Some(&None)
            || id.contains(&format!(":elasticloadbalancing:{}:", self.region)) && is_absent()
    }
}
