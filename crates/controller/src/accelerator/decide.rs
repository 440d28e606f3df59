//! Reads what an object's accelerator is, and works out what it should be. It writes nothing, so `plan` uses it too.

use std::collections::BTreeMap;

use albatross_api::accelerator::{FINALIZER, GlobalAccelerator};
use albatross_aws::{Aws, Error};
use albatross_model::accelerator::{LiveAccelerator, is_available_in};
use albatross_plan::accelerator::Goal;
use albatross_translate::accelerator::{self as translate, Input, Resolver};
use albatross_translate::{DeletionPolicy, Fault, Objects, Problem};
use kube::ResourceExt;

use super::find::{Search, find, serves_another_vpc};

#[derive(Default)]
pub struct Decision {
    pub live: Option<LiveAccelerator>,
    /// Unset if the object is refused.
    pub goal: Option<Goal>,
    pub is_paused: bool,
    /// Its status names an accelerator that is not its own.
    pub has_disowned: bool,
    pub problems: Vec<Problem>,
    /// A warning for each endpoint that is not as it is asked for.
    pub unresolved: Vec<Problem>,
}

/// `known` is the accelerator's ARN, if any is, and `outgoing` are the load balancers that are about to go.
pub async fn decide(
    aws: &Aws,
    (object, known): (&GlobalAccelerator, Option<&str>),
    objects: &dyn Objects,
    outgoing: &BTreeMap<String, Option<String>>,
) -> Result<Decision, Error> {
    let (settings, region, controls) = (aws.settings(), aws.region(), translate::controls(object));
    let (me, is_deleting) = (translate::object_ref(object), object.metadata.deletion_timestamp.is_some());
    let mut decision = Decision { is_paused: controls.paused, ..Decision::default() };
    if !is_available_in(region) || is_deleting && !object.finalizers().iter().any(|it| it == FINALIZER) {
        let fault =
            Fault::new(format!("the partition of {region} has no Global Accelerator"), "delete this object");
        decision.problems.extend((!is_deleting).then(|| me.at("spec").refusal(fault)));
        return Ok(Decision { goal: is_deleting.then_some(Goal::Delete), ..decision });
    }
    let (search, listed) = tokio::join!(find(aws, object, known), aws.load_balancers_of_region());
    let Search { live, is_anothers } = search?;
    decision.has_disowned = is_anothers;
    let consents = settings.allow_replacement || controls.allow_replacement;
    let refusal = |path: &str, cause: String, fix: &str| {
        let fix = format!("{fix}, or annotate this with albatross/allow-replacement=true");
        me.at(path).refusal(Fault::new(cause, fix))
    };

    // Tags do not name a VPC, so one that only they lead to may be that of another cluster with this name.
    let found = live.as_ref().filter(|live| known != Some(&live.arn) && !controls.allow_replacement);
    if let Some(found) = found.filter(|found| {
        !found.spec.endpoint_ids().all(|id| object.endpoints().any(|one| one.id.as_ref() == Some(id)))
    }) && serves_another_vpc(found, &listed.as_ref().map_err(Clone::clone)?.1)
    {
        let cause = format!("{} has this object's tags, and serves load balancers of another VPC", found.arn);
        decision.problems.push(refusal("metadata.name", cause, "use another name"));
        return Ok(Decision { goal: is_deleting.then_some(Goal::Delete), ..decision });
    }
    if is_deleting {
        let goal =
            if controls.deletion_policy == DeletionPolicy::Retain { Goal::Retain } else { Goal::Delete };
        return Ok(Decision { live, goal: Some(goal), problems: controls.problems, ..decision });
    }
    if is_anothers && !controls.allow_replacement {
        let cause =
            "that accelerator's tags are not this object's, and another one would have other addresses";
        decision.problems.push(refusal("status.acceleratorARN", cause.to_owned(), "correct its tags"));
        return Ok(decision);
    }

    let listed = listed.map(|(all, _)| all).map_err(|error| error.to_string());
    let resolver = Resolver {
        settings,
        region,
        objects,
        load_balancers: listed.as_deref().map_err(String::as_str),
        outgoing,
    };
    let build = |ports| {
        let (resolve, is_gone) = (|one: &_| resolver.resolve(object, one), |id: &str| resolver.is_gone(id));
        translate::build(&Input {
            object,
            settings,
            region,
            live: live.as_ref(),
            resolve: &resolve,
            is_gone: &is_gone,
            ports,
        })
    };
    let (mut built, ports);
    built = build(None);
    if let Some(arn) = &built.needs_ports {
        ports = aws.listener_ports(arn).await.map_err(|error| error.to_string());
        built = build(Some(&ports));
    }
    if let Some(lost) = known.filter(|_| live.is_none() && !is_anothers) {
        let fault = Fault::new(
            format!("{lost} no longer exists, so its addresses are lost"),
            "point DNS at the new accelerator",
        );
        built.problems.push(me.at("status.acceleratorARN").warning(fault));
    }
    let goal = built.model.map(|wanted| Goal::Serve { wanted, consents });
    Ok(Decision { live, goal, problems: built.problems, unresolved: built.unresolved, ..decision })
}
