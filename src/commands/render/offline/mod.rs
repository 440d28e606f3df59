//! Runs the controller's builders on manifests, and answers their queries from files.

mod accelerators;
mod gateways;
mod placement;

use std::collections::BTreeMap;
use std::path::PathBuf;

use albatross_model::accelerator::Accelerator;
use albatross_model::facts::{Answer, Needs, Query};
use albatross_model::{
    CertificateSpec, CertificateStatus, Facts, Model, ObjectName, Observed, ResourceKey, ResourceKind,
    Settings, StackId, Trouble, TroubleKind,
};
use albatross_translate::ingress::{self, Class, Member, Membership, overflow};
use albatross_translate::service::{self, Claim};
use albatross_translate::{Fault, Field, ObjectKind, ObjectRef, Problem, Snapshot, certificates};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::networking::v1::Ingress;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::cloud::Cloud;
use super::placeholders::{NetworkHints, Placeholders, classes, services};
use crate::manifests::{self, Diagnostic, Gravity, Key, Kind, Manifests, Step};
use crate::{admission, probes};

/// What manifests do not say.
#[derive(clap::Args, Clone, Debug)]
pub struct Surroundings {
    /// Facts about the VPC and the account; placeholders stand in for those that it lacks
    #[arg(long, value_name = "FILE", requires = "paths")]
    cloud: Option<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The cluster has no webhook that gives new Services our loadBalancerClass
    #[arg(long, requires = "paths")]
    no_service_webhook: bool,
}

impl Surroundings {
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

/// What manifests stand for.
pub struct Built {
    /// Those of the sound objects, by ID.
    pub stacks: Vec<Stack>,
    pub accelerators: Vec<(ObjectName, Accelerator)>,
    /// All that there is to say about the input.
    pub diagnostics: Vec<Diagnostic>,
    /// The objects as they would be stored, with stand-ins for those that the input lacks.
    pub objects: Snapshot,
}

/// The model of one stack, with the objects that each of its resources comes from.
pub struct Stack {
    pub model: Model,
    pub origins: BTreeMap<ResourceKey, Vec<ObjectRef>>,
    /// For a Gateway with an ALB: the ARN by which other Gateways' models name that ALB.
    pub alb_arn: Option<String>,
    pub facts: Facts,
    /// No object of it is refused.
    pub is_whole: bool,
}

impl Stack {
    pub fn origins_of(&self, kind: ResourceKind, id: &str) -> &[ObjectRef] {
        self.origins.get(&ResourceKey::new(kind, id)).map_or(&[], Vec::as_slice)
    }
}

pub fn build(paths: &[PathBuf], surroundings: &Surroundings, settings: &Settings) -> Built {
    let cloud =
        surroundings.cloud.as_deref().map(|path| manifests::read_document(path, "--cloud")).transpose();
    let (manifests, mut diagnostics) = Manifests::load(paths, surroundings.namespace());
    let cloud = cloud.map_err(|diagnostic| diagnostics.push(diagnostic)).ok().flatten().unwrap_or_default();
    build_loaded((manifests, diagnostics), cloud, surroundings, settings)
}

/// Builds objects that were not read from a file, with placeholders for all facts.
pub fn build_objects(manifests: Manifests, settings: &Settings) -> Built {
    let surroundings = Surroundings { cloud: None, namespace: None, no_service_webhook: true };
    build_loaded((manifests, Vec::new()), Cloud::default(), &surroundings, settings)
}

fn build_loaded(
    (mut manifests, mut diagnostics): (Manifests, Vec<Diagnostic>),
    cloud: Cloud,
    surroundings: &Surroundings,
    settings: &Settings,
) -> Built {
    let mut placeholders = Placeholders::new(settings, cloud.region.as_deref());
    let mut objects = placeholders.complete(&manifests);
    diagnostics.extend(classes::assume(&manifests, &mut objects, settings));
    if !surroundings.no_service_webhook {
        diagnostics.extend(services::assume_webhook(&manifests, &mut objects, settings));
    }
    // With the account's facts the model is compared with a real one, in which a missing Service is missing.
    if surroundings.cloud.is_none() {
        diagnostics.extend(services::assume_backends(&mut objects, settings));
    }
    for (name, one) in &objects.ingresses {
        // One with a UID has been admitted as it is.
        let review = admission::review(one, one.metadata.uid.as_ref().map(|_| &**one), &objects, settings);
        diagnostics.extend(review.problems.iter().map(|problem| diagnostic(&manifests, problem)));
        manifests.refused.extend(review.is_denied.then(|| Key { kind: Kind::Ingress, name: name.clone() }));
    }
    let mut builder =
        Builder { settings, manifests: &manifests, objects, cloud, placeholders, said: Vec::new() };
    let mut stacks = builder.ingress_stacks();
    stacks.extend(builder.service_stacks());
    stacks.extend(builder.gateway_stacks());
    stacks.sort_by_cached_key(|stack| {
        let id = &stack.model.id;
        id.group().map_or_else(|| (id.to_string(), 0), |(name, number)| (name.to_owned(), number))
    });

    let accelerators = builder.accelerators(&stacks);

    diagnostics.extend(builder.said);
    let hints = stacks.iter().flat_map(|stack| probes::hints(&stack.model, &builder.objects, &manifests));
    diagnostics.extend(hints.unique_by(|hint| hint.message.clone()));
    if manifests::gravest(&diagnostics) < Gravity::Unreadable {
        diagnostics.extend(builder.placeholders.notes(&stacks));
        if stacks.is_empty() && accelerators.is_empty() && manifests::gravest(&diagnostics) < Gravity::Refused
        {
            let message = "the input has no Ingress, Service or Gateway that this controller would serve";
            diagnostics.push(Diagnostic::new(Gravity::Note, message));
        }
    }
    Built { stacks, accelerators, diagnostics, objects: builder.objects }
}

struct Builder<'a> {
    settings: &'a Settings,
    manifests: &'a Manifests,
    objects: Snapshot,
    cloud: Cloud,
    placeholders: Placeholders<'a>,
    said: Vec<Diagnostic>,
}

impl Builder<'_> {
    fn ingress_stacks(&mut self) -> Vec<Stack> {
        let mut groups: BTreeMap<StackId, Vec<(&Ingress, Membership)>> = BTreeMap::new();
        for (name, one) in &self.manifests.ingresses {
            let key = Key { kind: Kind::Ingress, name: name.clone() };
            if !self.is_watched(&key, &one.metadata) {
                continue;
            }
            match (
                ingress::classify(one, &self.objects, self.settings),
                classes::why_unknown(one, &self.objects),
            ) {
                (Class::Ours(membership), _) => {
                    groups.entry(membership.stack.clone()).or_default().push((one, membership))
                }
                (_, Some(reason)) => self.skip(&key, &reason),
                (Class::NotOurs, None) => match ingress::passed_over(one, &self.objects, self.settings) {
                    Some(problem) => self.say([problem]),
                    None => self.skip(&key, "it is not of this controller's class"),
                },
                (Class::Undecidable(problem), None) => self.say([problem]),
            }
        }
        for name in overflow::groups(&self.objects, self.settings) {
            let members = groups.remove(&StackId::of_group(&name, 1)).unwrap_or_default();
            groups.extend(self.place(&name, &members));
        }
        groups.into_iter().filter_map(|(id, members)| self.group_stack(&id, members)).collect()
    }

    fn group_stack(&mut self, id: &StackId, mut members: Vec<(&Ingress, Membership)>) -> Option<Stack> {
        let (mut build, mut facts) = self.build_group(id, &members);
        let is_current =
            build.members.values().all(|member| matches!(member.outcome, ingress::Outcome::Current(_)));
        self.say(std::mem::take(&mut build.members).into_values().flat_map(|member| member.problems));
        // They were built to find their other problems, but would never reach the controller.
        let count = members.len();
        members.retain(|(one, _)| !self.is_refused(Kind::Ingress, &one.metadata));
        if members.is_empty() {
            return None;
        } else if members.len() < count {
            (build, facts) = self.build_group(id, &members);
        }
        let model = build.model.filter(|model| !model.load_balancers.is_empty())?;
        let with_kind = |name| ObjectRef { kind: ObjectKind::Ingress, name };
        let origins = build
            .origins
            .into_iter()
            .map(|(resource, names)| (resource, names.into_iter().map(with_kind).collect()));
        let is_whole = is_current && members.len() == count;
        Some(Stack { model, origins: origins.collect(), alb_arn: None, facts, is_whole })
    }

    fn build_group(
        &mut self,
        id: &StackId,
        members: &[(&Ingress, Membership)],
    ) -> (ingress::GroupBuild, Facts) {
        let (members, settings) = (as_new(members), self.settings);
        let live = ingress::ExistingListeners::of(id, &self.objects).map(|existing| existing.assumed());
        if live.is_some() {
            let message = format!(
                "{id} uses existing listeners; their protocols, default actions and other rules are assumed"
            );
            self.said.push(Diagnostic::new(Gravity::Note, message));
        }
        let live = live.unwrap_or_default();
        self.answer_until_built(&NetworkHints::of_members(&members), |objects, facts| {
            ingress::build_group(settings, id, &members, objects, facts, &live)
        })
    }

    fn service_stacks(&mut self) -> Vec<Stack> {
        let (settings, mut stacks) = (self.settings, Vec::new());
        for (name, one) in self.objects.services.clone() {
            let key = Key { kind: Kind::Service, name };
            let spec = one.spec.clone().unwrap_or_default();
            match service::claim(&one, settings) {
                Claim::Ours if self.is_watched(&key, &one.metadata) => {
                    let (build, facts) =
                        self.answer_until_built(&NetworkHints::of_service(&one), |objects, facts| {
                            service::build_service(settings, &one, objects, facts, &Observed::default())
                        });
                    self.say(build.problems);
                    let model = build.model.filter(|_| !self.is_refused(Kind::Service, &one.metadata));
                    stacks.extend(model.map(|model| Stack {
                        model,
                        origins: BTreeMap::new(),
                        alb_arn: None,
                        facts,
                        is_whole: true,
                    }));
                }
                Claim::NotOurs(Some(problem)) | Claim::Undecidable(problem) => self.say([problem]),
                Claim::NotOurs(None) if spec.type_.as_deref() == Some("LoadBalancer") => {
                    let class = &settings.load_balancer_class;
                    let reason = match spec.load_balancer_class {
                        Some(other) => format!("its loadBalancerClass is {other}, not {class}"),
                        None => {
                            format!("it lacks loadBalancerClass: {class}, and no webhook is taken to add it")
                        }
                    };
                    self.skip(&key, &reason);
                }
                Claim::Ours | Claim::NotOurs(None) | Claim::Released => {}
            }
        }
        stacks
    }

    fn answer_until_built<T>(
        &mut self,
        hints: &NetworkHints,
        mut build: impl FnMut(&Snapshot, &Facts) -> Result<T, Needs>,
    ) -> (T, Facts) {
        let mut facts = Facts::new(self.cloud.vpc_id.clone().unwrap_or_else(|| self.placeholders.vpc_id()));
        loop {
            let needs = match build(&self.objects, &facts) {
                Ok(built) => return (built, facts),
                Err(needs) => needs,
            };
            for query in needs {
                let known = match &query {
                    Query::Secret(name) => self
                        .manifests
                        .secrets
                        .get(name)
                        .map(|secret| Answer::Secret(Some(Secret::clone(secret).into()))),
                    Query::ManagedCertificate(spec) => self.imported(spec),
                    _ => self.cloud.answer(&query, self.settings),
                };
                let answer = known.unwrap_or_else(|| self.placeholders.answer(&query, hints));
                facts.insert(query, answer);
            }
        }
    }

    /// What would become of a TLS Secret that is in the input.
    fn imported(&self, spec: &CertificateSpec) -> Option<Answer> {
        let CertificateSpec::Imported(name) = spec else { return None };
        let secret = Secret::clone(self.manifests.secrets.get(name)?).into();
        let status =
            match certificates::key_pair(name, Some(&secret), self.settings, albatross_aws::unix_time()) {
                Ok(pair) => CertificateStatus::future(spec, pair.leaf),
                Err(Fault { cause, fix }) => CertificateStatus {
                    serving: None,
                    trouble: Some(Trouble { kind: TroubleKind::Failed, cause, fix }),
                },
            };
        Some(Answer::ManagedCertificate(status.into()))
    }

    fn is_watched(&mut self, key: &Key, metadata: &ObjectMeta) -> bool {
        if metadata.deletion_timestamp.is_some() {
            self.skip(key, "it is being deleted");
        } else if self.settings.watch_namespace.as_ref().is_some_and(|watched| *watched != key.name.namespace)
        {
            self.skip(key, "it is outside --watch-namespace");
        } else {
            return true;
        }
        false
    }

    fn is_refused(&self, kind: Kind, metadata: &ObjectMeta) -> bool {
        self.manifests.refused.contains(&Key { kind, name: ObjectName::of(metadata) })
    }

    fn skip(&mut self, key: &Key, reason: &str) {
        let note = Diagnostic::new(Gravity::Note, format!("{key} is skipped: {reason}"));
        self.said.push(self.manifests.locate(note, key, &[]));
    }

    /// A problem of a Service or of class params is listed under each Ingress that it concerns.
    fn say(&mut self, problems: impl IntoIterator<Item = Problem>) {
        let problems: std::collections::BTreeSet<_> = problems.into_iter().collect();
        self.said.extend(problems.iter().map(|problem| diagnostic(self.manifests, problem)));
    }
}

fn as_new<'a>(members: &'a [(&Ingress, Membership)]) -> Vec<Member<'a>> {
    let member = |(ingress, membership): &'a (&Ingress, Membership)| Member {
        ingress,
        params: membership.params.as_deref(),
        last_good: None,
        may_be_live: false,
        held: None,
    };
    members.iter().map(member).collect()
}

/// A builder's problem, pointing at the text that causes it.
pub fn diagnostic(manifests: &Manifests, problem: &Problem) -> Diagnostic {
    let gravity = if problem.is_refusal() { Gravity::Refused } else { Gravity::Warning };
    let path = match &problem.field {
        Field::Annotation(key) => [Step::path("metadata.annotations"), vec![Step::Key(key.clone())]].concat(),
        Field::Path(path) => Step::path(path),
    };
    let message = format!("{}: {}: {}", problem.object, problem.field, problem.cause);
    let key = Key::of(&problem.object);
    manifests.locate(Diagnostic::new(gravity, message).fix(&problem.fix), &key, &path)
}
