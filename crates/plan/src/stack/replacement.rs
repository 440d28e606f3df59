//! Which load balancer serves, which is being replaced, and which may go.

use std::time::Duration;

use albatross_model::observed::{LiveLoadBalancer, Read};
use albatross_model::{DELETION_PROTECTION, LoadBalancer, Model, Observed, ResourceKey, ResourceKind, Token};

use super::attributes::is_true;
use super::draft::{Draft, stands_for};
use super::load_balancers::{self, Serving, fits};
use super::succession;
use crate::{HoldReason, Op, Until};

/// Anyone can name a load balancer as an endpoint and pause that accelerator, which must not stop a deletion for ever.
const LONGEST_ENDPOINT_WAIT: Duration = Duration::from_secs(15 * 60);

/// What a person must do to let a load balancer go.
fn consent(draft: &Draft) -> String {
    let whom = match draft.policy.unconsenting.as_slice() {
        [] => "the Ingress or Service".to_owned(),
        [one] => format!("an Ingress that it serves in namespace {one}, whose consent is missing,"),
        all => format!(
            "an Ingress that it serves in each of the namespaces {}, whose consent is missing,",
            all.join(", ")
        ),
    };
    format!("annotate {whom} with albatross/allow-replacement=true")
}

#[derive(Default)]
pub struct Fates<'a> {
    pub serving: Vec<Serving<'a>>,
    /// Those that are deleted now.
    pub doomed: Vec<&'a LiveLoadBalancer>,
}

/// The live load balancers that stand for one of the model's.
struct Candidates<'a> {
    /// Of the right type and scheme.
    fitting: Option<&'a LiveLoadBalancer>,
    /// Of another, and not yet succeeded.
    outgoing: Option<&'a LiveLoadBalancer>,
}

fn candidates<'a>(model: &Model, observed: &'a Observed, id: &str, wanted: &LoadBalancer) -> Candidates<'a> {
    let busiest = |fitting: bool| {
        (observed.load_balancers.iter())
            .filter(|live| stands_for(model, (&live.tags, &live.spec.name), (id, &wanted.name)))
            .filter(|live| fits(&live.spec, wanted) == fitting)
            .max_by_key(|live| live.listeners.len())
    };
    let fitting = busiest(true);
    let is_unsucceeded = |old: &&LiveLoadBalancer| {
        fitting.is_none_or(|new| new.listeners.is_empty() && !old.listeners.is_empty())
    };
    Candidates { fitting, outgoing: busiest(false).filter(is_unsucceeded) }
}

/// The ARNs of the load balancers that the model has no use for.
pub fn unwanted(model: &Model, observed: &Observed) -> Vec<String> {
    let mut arns: Vec<_> = observed.load_balancers.iter().map(|live| live.arn.clone()).collect();
    for (id, wanted) in &model.load_balancers {
        let fitting = candidates(model, observed, id, wanted).fitting;
        arns.retain(|arn| fitting.is_none_or(|live| live.arn != *arn));
    }
    arns
}

pub fn decide<'a>(draft: &mut Draft<'a>) -> Fates<'a> {
    let mut fates = Fates::default();
    let mut surplus: Vec<_> = draft.observed.load_balancers.iter().collect();
    for (id, wanted) in &draft.model.load_balancers {
        let key = ResourceKey::new(ResourceKind::LoadBalancer, id);
        let Candidates { fitting, outgoing } = candidates(draft.model, draft.observed, id, wanted);
        surplus.retain(|live| fitting.iter().chain(&outgoing).all(|kept| kept.arn != live.arn));
        match outgoing {
            None => fates.serving.push(Serving { key, wanted, live: fitting }),
            Some(old) if replace(draft, &key, wanted, old, fitting) => fates.doomed.push(old),
            // No listener of one type fits a load balancer of the other.
            Some(old) if old.spec.kind != wanted.kind => {}
            Some(old) => fates.serving.push(Serving { key, wanted, live: Some(old) }),
        }
    }

    let is_last = draft.model.load_balancers.is_empty();
    let count = surplus.len();
    surplus.retain(|live| {
        let key = draft.key_of_old(ResourceKind::LoadBalancer, &live.tags, &live.spec.name);
        if is_last || draft.policy.consent || live.listeners.is_empty() {
            return is_unprotected(draft, &key, live);
        }
        let message = format!(
            "load balancer {} is no longer asked for, and deleting it ends the hostname {}; it keeps serving \
             until you {}",
            live.spec.name,
            live.dns_name,
            consent(draft)
        );
        draft.hold(&key, HoldReason::NeedsConsent, message);
        false
    });
    // A protected frontend NLB needs its ALB, so a stack goes whole or not at all.
    if !is_last || surplus.len() == count {
        let in_use =
            surplus.iter().filter(|live| !is_free(draft, live, None, Some(LONGEST_ENDPOINT_WAIT))).count();
        fates.doomed.extend(surplus.into_iter().filter(|_| in_use == 0));
    }
    fates
}

/// Takes a replacement one step further, and says whether that step is to delete the old load balancer.
fn replace<'a>(
    draft: &mut Draft<'a>,
    key: &ResourceKey,
    wanted: &LoadBalancer,
    old: &'a LiveLoadBalancer,
    successor: Option<&LiveLoadBalancer>,
) -> bool {
    let clash = clash(&old.spec, wanted);
    let gap = match clash {
        Some(what) => format!(
            "Both need the same {what}, so the old one is deleted first, and nothing is served until AWS has \
             provisioned the new one, which takes minutes"
        ),
        None => {
            "The new one is provisioned first, but a target group serves one load balancer at a time, so \
                 nothing is served from the deletion of the old one until the targets pass a health check on \
                 the new one"
                .to_owned()
        }
    };
    let what = format!(
        "changing from {} {} to {} {} replaces load balancer {}, and its hostname {} changes. {gap}",
        old.spec.scheme, old.spec.kind, wanted.scheme, wanted.kind, old.spec.name, old.dns_name
    );
    if !draft.policy.consent {
        let consent = consent(draft);
        draft.hold(
            key,
            HoldReason::NeedsConsent,
            format!("{what}. To go ahead, {consent}, or else undo the change. Until then the old one gets every other change"),
        );
        return false;
    }
    if is_true(&wanted.attributes, DELETION_PROTECTION) {
        hold_protected(draft, key, old);
        return false;
    }
    if !is_unprotected(draft, key, old) {
        return false;
    }
    if successor.is_some_and(|new| succession::has_failed(draft, key, new)) {
        return false;
    }
    if !succession::is_prepared(draft) {
        draft.plan.pending.insert(key.clone());
        return false;
    }
    draft.announce(key, what);
    match successor {
        Some(new) if new.provisioning && draft.wait(key, Until::Provisioned, &new.spec.name, None) => false,
        Some(_) => is_free(draft, old, successor, None),
        None if clash.is_some() => is_free(draft, old, None, None),
        None => {
            load_balancers::create(draft, key, wanted);
            false
        }
    }
}

/// Asks accelerators to let go of a load balancer, and waits until they have. AWS would delete it all the same, and
/// leave network interfaces behind.
fn is_free(
    draft: &mut Draft,
    old: &LiveLoadBalancer,
    successor: Option<&LiveLoadBalancer>,
    limit: Option<Duration>,
) -> bool {
    draft.plan.outgoing.insert(old.arn.clone(), successor.map(|new| new.arn.clone()));
    let key = draft.key_of_old(ResourceKind::LoadBalancer, &old.tags, &old.spec.name);
    let user = draft.policy.endpoints.get(&old.arn).cloned();
    user.is_none_or(|user| !draft.wait(&key, Until::EndpointMoved, &user, limit))
}

/// What the two cannot have at the same time.
fn clash(old: &LoadBalancer, new: &LoadBalancer) -> Option<&'static str> {
    let shares_address = itertools::iproduct!(&old.subnets, &new.subnets).any(|(old, new)| {
        let same = |old: &Option<String>, new| old.is_some() && old == new;
        same(&old.allocation_id, &new.allocation_id)
            || same(&old.private_ipv4_address, &new.private_ipv4_address)
            || same(&old.ipv6_address, &new.ipv6_address)
    });
    (old.name == new.name).then_some("name").or(shares_address.then_some("addresses"))
}

fn is_unprotected<'a>(draft: &mut Draft<'a>, key: &ResourceKey, live: &'a LiveLoadBalancer) -> bool {
    let Some(attributes) = draft.need(&live.attributes, Read::LoadBalancerAttributes, &live.arn) else {
        return false;
    };
    let is_protected = is_true(attributes, DELETION_PROTECTION);
    if is_protected && draft.policy.lifts_protection {
        let attributes = [(DELETION_PROTECTION.to_owned(), "false".to_owned())].into();
        draft.push(
            key,
            Op::ModifyLoadBalancerAttributes { load_balancer: Token::literal(&live.arn), attributes },
            &[],
        );
    } else if is_protected {
        hold_protected(draft, key, live);
    }
    !is_protected
}

fn hold_protected(draft: &mut Draft, key: &ResourceKey, live: &LiveLoadBalancer) {
    let message = format!(
        "load balancer {} has deletion protection, so it stays and keeps serving; to let it go, set its \
         attribute {DELETION_PROTECTION} to false",
        live.spec.name
    );
    draft.hold(key, HoldReason::DeletionProtection, message);
}
