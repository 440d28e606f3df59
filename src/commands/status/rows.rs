//! The state of one object as the command shows it, and the table of them.

use albatross_api::status::{HasStatus, State, Status};
use albatross_model::{Settings, StackId};
use albatross_translate::ingress::{CLASS_ANNOTATION, CONTROLLER};
use albatross_translate::service;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::{Resource, ResourceExt};
use serde::Serialize;

use crate::terminal::printable;

const DEFAULT_CLASS: &str = "ingressclass.kubernetes.io/is-default-class";

/// Whose an object is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    Ours,
    /// Only its class could tell, and that cannot be read.
    Unknown,
    Others,
}

#[derive(Debug, Serialize)]
pub struct Row {
    kind: String,
    namespace: String,
    name: String,
    #[serde(flatten)]
    pub status: Status,
    #[serde(skip)]
    pub claim: Claim,
}

impl Row {
    pub fn of_ingress(ingress: &Ingress, classes: Option<&[IngressClass]>, settings: &Settings) -> Self {
        let named = ingress.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref());
        let is_its = |class: &&IngressClass| match named {
            Some(name) => class.name_any() == *name,
            None => class.annotations().get(DEFAULT_CLASS).is_some_and(|value| value == "true"),
        };
        let class = classes.map(|all| all.iter().find(is_its));
        let controller = class.flatten().and_then(|class| class.spec.as_ref()?.controller.as_deref());
        let has_address =
            ingress.status.as_ref().and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref()).is_some();
        let claim = match (ingress.annotations().get(CLASS_ANNOTATION), controller) {
            (Some(name), _) if *name == settings.ingress_class => Claim::Ours,
            (None, Some(CONTROLLER)) => Claim::Ours,
            (None, Some(_)) => Claim::Others,
            (None, None) if named == Some(&settings.ingress_class) => Claim::Ours,
            // It may be the first version of one that is ours, which a pipeline must wait for.
            (None, None) if !has_address && (named.is_none() || class.is_some()) => Claim::Ours,
            _ if !has_address && is_new(ingress) => Claim::Ours,
            _ => Claim::Unknown,
        };
        let mut row = Self::new(ingress, claim);
        if let Some(name) =
            named.filter(|_| class == Some(None) && !has_address && ingress.stored_status().is_none())
        {
            row.status.message = format!("there is no IngressClass {name}; create it, or correct the name");
            (row.status.state, row.status.reason) = (State::Refused, "FailedLoadGroupID".to_owned());
        }
        row
    }

    pub fn of_service(service: &Service, settings: &Settings) -> Self {
        let has_class = service.spec.as_ref().is_some_and(|spec| spec.load_balancer_class.is_some());
        let claim = match service::claim(service, settings) {
            service::Claim::NotOurs(_) if has_class => Claim::Unknown,
            service::Claim::NotOurs(_) => Claim::Others,
            _ => Claim::Ours,
        };
        Self::new(service, claim)
    }

    fn new<K: HasStatus + Resource<DynamicType = ()>>(object: &K, claim: Claim) -> Self {
        let pending = |reason: &str, message: &str| Status {
            state: State::Pending,
            observed_generation: object.stored_status().and_then(|status| status.observed_generation),
            reason: reason.to_owned(),
            message: message.to_owned(),
            digest: object.digest(),
        };
        let status = match object.current_status() {
            status if object.meta().deletion_timestamp.is_some() => status
                .filter(|status| status.state >= State::Held)
                .unwrap_or_else(|| pending("Waiting", "it is being deleted")),
            Some(status) => status,
            None => pending("NotObserved", "the controller has not answered this version yet"),
        };
        let is_answered =
            object.stored_status().is_some() || StackId::held_by(object.meta()).next().is_some();
        Self {
            kind: K::kind(&()).into_owned(),
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            status,
            claim: if is_answered { Claim::Ours } else { claim },
        }
    }
}

/// A running controller answers its own well within this time.
fn is_new(ingress: &Ingress) -> bool {
    ingress
        .creation_timestamp()
        .is_some_and(|at| Timestamp::now().duration_since(at.0) < SignedDuration::from_mins(1))
}

pub fn table(rows: &[Row]) -> String {
    let cells = |Row { kind, namespace, name, status, .. }: &Row| {
        let (reason, message) = match status.state {
            State::Applied => Default::default(),
            _ => (printable(&status.reason), printable(&status.message)),
        };
        [
            namespace.clone(),
            format!("{}/{name}", kind.to_lowercase()),
            status.state.to_string(),
            reason,
            message,
        ]
    };
    columns(["NAMESPACE", "OBJECT", "STATE", "REASON", "MESSAGE"], rows.iter().map(cells))
}

pub fn columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let lines = [heading.map(str::to_owned)].into_iter().chain(rows).collect_vec();
    let widths: [usize; N] = std::array::from_fn(|column| {
        lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0).min(320)
    });
    let line = |cells: &[String; N]| {
        cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).join("  ")
    };
    lines.iter().map(|cells| line(cells).trim_end().to_owned() + "\n").collect()
}
