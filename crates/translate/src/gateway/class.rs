//! Whether a Gateway is ours, and whether it gets an ALB or an NLB.

use albatross_api::gateway::{GatewayKind, GatewayObject};
use albatross_model::LoadBalancerType::{self, Application, Network};
use albatross_model::{Gate, ObjectName, Settings, StackId};
use serde::{Deserialize, Serialize};

use super::{id_of, listeners, references};
use crate::{Fault, Listing, Objects, Problem};

/// The controller names that albatross answers to.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
pub enum Controller {
    #[strum(serialize = "gateway.k8s.aws/alb")]
    Alb,
    #[strum(serialize = "gateway.k8s.aws/nlb")]
    Nlb,
    /// It picks the load balancer by the listeners, and follows the API where upstream does not.
    #[default]
    #[strum(serialize = "albatross/gateway")]
    Own,
}

impl Controller {
    pub fn of_class(class: &GatewayObject) -> Option<Self> {
        class.class()?.controller_name.parse().ok()
    }

    pub fn is_enabled(self, settings: &Settings) -> bool {
        let is_on = |layer| settings.gates.is_on(gate_of(layer));
        match self {
            Self::Alb => is_on(Application),
            Self::Nlb => is_on(Network),
            Self::Own => is_on(Application) || is_on(Network),
        }
    }

    /// The kinds of route that it reads. Our own reads those of both layers, to tell them that they do not fit.
    pub(super) fn route_kinds(self) -> &'static [GatewayKind] {
        let (http, streams) = GatewayKind::ROUTES.split_at(2);
        match self {
            Self::Alb => http,
            Self::Nlb => streams,
            Self::Own => &GatewayKind::ROUTES,
        }
    }
}

pub fn gate_of(layer: LoadBalancerType) -> Gate {
    match layer {
        Application => Gate::ALBGatewayAPI,
        Network => Gate::NLBGatewayAPI,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    Ours(Controller, LoadBalancerType),
    NotOurs,
    /// Its class does not exist, so it may be anyone's.
    Classless(Problem),
    /// It is ours, but some of the objects that it is built from cannot be read.
    Unreadable(LoadBalancerType, Problem),
    /// A list that decides this has not been answered yet.
    Pending,
}

pub fn claim(gateway: &GatewayObject, objects: &dyn Objects, settings: &Settings) -> Claim {
    let Some(spec) = gateway.gateway() else { return Claim::NotOurs };
    let place = || id_of(gateway).at("spec.gatewayClassName").holding(&spec.gateway_class_name);
    // Asked first, since the list may arrive between the two.
    let listing = objects.listing(GatewayKind::GatewayClass);
    let Some(class) = references::class_of(gateway, objects) else {
        let fault = match listing {
            Listing::Pending => return Claim::Pending,
            Listing::Listed => Fault::new("there is no such GatewayClass", "create it, or correct the name"),
            unlisted => unreadable(GatewayKind::GatewayClass, unlisted),
        };
        return Claim::Classless(place().refusal(fault));
    };
    let Some(controller) = Controller::of_class(&class) else { return Claim::NotOurs };
    let layer = match controller {
        Controller::Alb => Application,
        Controller::Nlb => Network,
        Controller::Own => layer_by_listeners(gateway),
    };
    if !settings.gates.is_on(gate_of(layer)) {
        return Claim::NotOurs;
    }
    let takes_sets = spec.allowed_listeners.namespaces.from.as_deref().is_some_and(|from| from != "None")
        && settings.gates.is_on(Gate::GatewayListenerSet);
    let optional =
        [GatewayKind::ReferenceGrant].into_iter().chain(takes_sets.then_some(GatewayKind::ListenerSet));
    let required = controller
        .route_kinds()
        .iter()
        .copied()
        .chain(GatewayKind::CONFIGURATIONS)
        .chain([GatewayKind::Gateway]);
    // Upstream's names were also served with older versions of these CRDs, whose objects we would not see.
    let kinds =
        required.map(|kind| (kind, controller != Controller::Own)).chain(optional.map(|kind| (kind, false)));
    // Our own name refuses a route that a policy applies to. Upstream's RBAC does not let us see those.
    if controller == Controller::Own && objects.listing(GatewayKind::BackendTLSPolicy) == Listing::Pending {
        return Claim::Pending;
    }
    for (kind, is_required) in kinds {
        match objects.listing(kind) {
            Listing::Listed => {}
            Listing::NotServed if !is_required => {}
            Listing::Pending => return Claim::Pending,
            unlisted => return Claim::Unreadable(layer, place().refusal(unreadable(kind, unlisted))),
        }
    }
    Claim::Ours(controller, layer)
}

fn unreadable(kind: GatewayKind, listing: Listing) -> Fault {
    match listing {
        Listing::Forbidden => Fault::new(
            format!("the controller may not list and watch {}", kind.resource().plural),
            "give its service account that permission",
        ),
        _ => Fault::new(
            format!("the cluster does not serve {kind} as {}", kind.api_version()),
            "install that CRD, or a newer version of it",
        ),
    }
}

/// The first listener decides. A Gateway keeps the load balancer that it has while any listener suits it, or
/// none suits the other.
fn layer_by_listeners(gateway: &GatewayObject) -> LoadBalancerType {
    let specs = gateway.gateway().into_iter().flat_map(|spec| &spec.listeners);
    let asked: Vec<_> = specs.filter_map(|spec| Some(listeners::protocol_of(spec)?.1)).collect();
    let name = ObjectName::of(&gateway.metadata);
    let is_held = |layer: &_| {
        StackId::held_by(&gateway.metadata).any(|it| it == StackId::Gateway(*layer, name.clone()))
    };
    let held = [Application, Network].into_iter().find(is_held);
    held.filter(|held| asked.is_empty() || asked.contains(held))
        .or(asked.first().copied())
        .unwrap_or(Application)
}
