//! A plan in the making.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_model::observed::Read;
use albatross_model::{Gate, Model, Observed, ResourceKey, ResourceKind, Tags, TargetGroupToken, Token};

use crate::op::Filler;
use crate::{Change, Hold, HoldReason, Notice, Op, Outputs, Plan, Policy, Until, Wait};

pub struct Draft<'a> {
    pub model: &'a Model,
    pub observed: &'a Observed,
    pub policy: &'a Policy,
    pub plan: Plan,
    /// The live resources that stand for the model's.
    known: Outputs,
    creators: BTreeMap<ResourceKey, usize>,
    /// The ARNs of the target groups that a live action names, at any weight.
    attached: BTreeSet<&'a str>,
    /// The change that a target group needs before its first request; unset while a read is missing.
    pub preparing: BTreeMap<TargetGroupToken, Option<usize>>,
    /// By target group, the health checks that move to a port which its binding must open first.
    pub moving_checks: BTreeMap<String, Op>,
    /// The changes that new routes wait for; unset while one of them cannot be planned.
    pub restrictions: Option<Vec<usize>>,
    pub liftings: Vec<Lifting>,
    /// The resources whose tags are compared once all else is planned.
    pub tagged: Vec<Tagged<'a>>,
}

/// A change that lets more clients in.
pub struct Lifting {
    pub resource: ResourceKey,
    pub op: Op,
    pub after: Vec<usize>,
    /// The part of it that lets nobody in, and that the routes may need.
    pub meanwhile: Option<Op>,
}

/// A live resource whose tags are to be compared with the model's.
pub struct Tagged<'a> {
    pub resource: ResourceKey,
    pub id: &'a str,
    pub live: Option<&'a Tags>,
    pub own: &'a Tags,
}

impl Tagged<'_> {
    pub fn is_routing(&self) -> bool {
        is_routing(self.resource.kind)
    }
}

pub fn is_routing(kind: ResourceKind) -> bool {
    matches!(kind, ResourceKind::Listener | ResourceKind::Rule)
}

impl<'a> Draft<'a> {
    pub fn new(model: &'a Model, observed: &'a Observed, policy: &'a Policy) -> Self {
        // These count as pending until they are found as wanted: their changes may lie behind a wait.
        let listeners = model.listeners.keys().map(|id| ResourceKey::new(ResourceKind::Listener, id));
        let rules = model.rules.keys().map(|id| ResourceKey::new(ResourceKind::Rule, id));
        Self {
            model,
            observed,
            policy,
            plan: Plan { pending: listeners.chain(rules).collect(), ..Plan::default() },
            known: Outputs::default(),
            creators: BTreeMap::new(),
            attached: observed.attached_groups(),
            preparing: BTreeMap::new(),
            moving_checks: BTreeMap::new(),
            restrictions: Some(Vec::new()),
            liftings: Vec::new(),
            tagged: Vec::new(),
        }
    }

    /// Adds a change, which also waits for those that create what it refers to, and returns its index.
    pub fn push(&mut self, resource: &ResourceKey, mut op: Op, after: &[usize]) -> usize {
        let index = self.plan.changes.len();
        let missing = op.fill(&self.known);
        let creators = missing.iter().filter_map(|resource| self.creators.get(resource));
        let after = BTreeSet::from_iter(after.iter().chain(creators).copied()).into_iter().collect();
        if op.creates() {
            self.creators.insert(resource.clone(), index);
        }
        let destructive = op.is_destructive();
        self.plan.changes.push(Change {
            resource: resource.clone(),
            op,
            after,
            destructive,
            stages: Vec::new(),
        });
        index
    }

    /// Counts what the changes so far build or alter as pending.
    pub fn note_pending(&mut self) {
        let building =
            self.plan.changes.iter().filter(|change| !change.destructive && change.stages.is_empty());
        self.plan.pending.extend(building.map(|change| change.resource.clone()));
    }

    /// Lets a live resource stand for one of the model's.
    pub fn adopt(&mut self, resource: &ResourceKey, id: &str) {
        self.known.insert(resource.clone(), id);
    }

    pub fn id_of(&self, kind: ResourceKind, resource_id: &str) -> Option<&str> {
        self.known.get(&ResourceKey::new(kind, resource_id)).map(String::as_str)
    }

    pub fn creator(&self, kind: ResourceKind, resource_id: &str) -> Option<usize> {
        self.creators.get(&ResourceKey::new(kind, resource_id)).copied()
    }

    /// Resolves references to the resources adopted so far.
    pub fn filler(&self) -> Filler<'_> {
        Filler::new(&self.known)
    }

    pub fn resolved<K: Clone>(&self, kind: ResourceKind, token: &Token<K>) -> Token<K> {
        let mut token = token.clone();
        self.filler().token(kind, &mut token);
        token
    }

    pub fn is_attached(&self, target_group_arn: &str) -> bool {
        self.attached.contains(target_group_arn)
    }

    /// The answer if it is known. If not, asks for it.
    pub fn need<T>(&mut self, answer: &'a Option<T>, read: fn(String) -> Read, arn: &str) -> Option<&'a T> {
        if answer.is_none() {
            self.plan.reads.insert(read(arn.to_owned()));
        }
        answer.as_ref()
    }

    /// Waits, and says so, unless this wait has already reached its limit.
    pub fn wait(
        &mut self,
        resource: &ResourceKey,
        until: Until,
        subject: &str,
        limit: Option<Duration>,
    ) -> bool {
        let wait = Wait { until, subject: subject.to_owned(), limit };
        if self.policy.learnt.expired.contains(&wait) {
            return false;
        }
        self.keep_waiting(resource, until, subject, limit);
        true
    }

    /// Waits, also past the limit.
    pub fn keep_waiting(
        &mut self,
        resource: &ResourceKey,
        until: Until,
        subject: &str,
        limit: Option<Duration>,
    ) {
        let op = Op::Wait { wait: Wait { until, subject: subject.to_owned(), limit } };
        if !self.plan.changes.iter().any(|change| change.op == op) {
            self.push(resource, op, &[]);
        }
    }

    pub fn notice(&mut self, resource: &ResourceKey, message: String) {
        self.add_notice(Notice { resource: resource.clone(), message, disruptive: false });
    }

    /// Says that this plan will disturb requests.
    pub fn announce(&mut self, resource: &ResourceKey, message: String) {
        self.add_notice(Notice { resource: resource.clone(), message, disruptive: true });
    }

    fn add_notice(&mut self, notice: Notice) {
        if !self.plan.notices.contains(&notice) {
            self.plan.notices.push(notice);
        }
    }

    pub fn hold(&mut self, resource: &ResourceKey, reason: HoldReason, message: String) {
        let hold = Hold { resource: resource.clone(), reason, message };
        if !self.plan.holds.contains(&hold) {
            self.plan.holds.push(hold);
        }
    }

    pub fn gate(&self, gate: Gate) -> bool {
        self.policy.settings.gates.is_on(gate)
    }

    /// All the tags that a resource should have.
    pub fn tags(&self, resource: &ResourceKey, own: &Tags) -> Tags {
        if is_routing(resource.kind) && !self.gate(Gate::ListenerRulesTagging) {
            return Tags::new();
        }
        let tracking = self.model.id.tracking_tags(&self.policy.settings.cluster_name, &resource.id);
        own.clone().into_iter().chain(tracking).collect()
    }

    /// The key under which a live resource that the model does not want is reported.
    pub fn key_of_old(&self, kind: ResourceKind, tags: &Tags, name: &str) -> ResourceKey {
        ResourceKey::new(kind, tags.get(&self.model.id.resource_tag_key()).map_or(name, String::as_str))
    }
}

/// Whether a live resource of the stack stands for the model's. The resource tag decides; only if someone
/// has removed it does the name.
pub fn stands_for(model: &Model, (tags, name): (&Tags, &str), (id, wanted_name): (&str, &str)) -> bool {
    tags.get(&model.id.resource_tag_key()).map_or(name == wanted_name, |tagged| tagged == id)
}

/// `name`, or if that is taken a name of the same length that is not.
pub fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let stem: String = name.chars().take(name.chars().count().saturating_sub(10)).collect();
    let others =
        (1u32..).map(|attempt| format!("{stem}{}", albatross_model::names::hash(&[&name, &attempt])));
    std::iter::once(name.to_owned()).chain(others).find(|name| !is_taken(name)).unwrap_or_default()
}
