//! Tags, which come after everything that carries traffic.
//!
//! The tags of listeners and rules take calls to read, and older controllers left them stale. So they are
//! read only along with a change to their owner or to the tags of a resource above them, or if a crash may have
//! interrupted such a change.

use albatross_model::observed::Read;
use albatross_model::tags::{LEGACY_CLUSTER, kubernetes_cluster_key};
use albatross_model::{FRONTEND_NLB_ID, Gate, ResourceKey, ResourceKind, Tags};

use super::draft::{Draft, Tagged, is_routing};
use crate::Op;

/// Keys of the ALB Ingress Controller, upstream's predecessor.
const LEGACY_KEYS: [&str; 6] = [
    LEGACY_CLUSTER,
    "kubernetes.io/cluster-name",
    "kubernetes.io/namespace",
    "kubernetes.io/ingress-name",
    "kubernetes.io/service-name",
    "kubernetes.io/service-port",
];

/// Has the tags of a live resource compared with the model's, if they are known or there is reason to ask.
pub fn track<'a>(
    draft: &mut Draft<'a>,
    resource: &ResourceKey,
    id: &'a str,
    live: Option<&'a Tags>,
    own: &'a Tags,
) {
    let tagged = Tagged { resource: resource.clone(), id, live, own };
    if !tagged.is_routing() || draft.gate(Gate::ListenerRulesTagging) {
        draft.tagged.push(tagged);
    }
}

/// Asks for the tags of a listener or rule that is being changed. Says whether they are still unknown.
pub fn ask<'a>(draft: &mut Draft<'a>, arn: &str, live: &'a Option<Tags>) -> bool {
    draft.gate(Gate::ListenerRulesTagging) && draft.need(live, Read::Tags, arn).is_none()
}

pub fn mend(draft: &mut Draft) {
    let (routing, others): (Vec<_>, Vec<_>) =
        std::mem::take(&mut draft.tagged).into_iter().partition(Tagged::is_routing);
    let is_retagging = others.iter().any(|tagged| !difference(draft, tagged).can_wait(draft, tagged));
    let is_changing = is_retagging || draft.policy.learnt.has_written;

    let mut retagged = Vec::new();
    let mut all_known = true;
    for tagged in &routing {
        let is_bare_frontend =
            is_frontend(tagged) && others.iter().any(|other| difference(draft, other).exists());
        let is_doubted = draft.policy.doubts_rule_tags && tagged.resource.kind == ResourceKind::Rule;
        if tagged.live.is_none() && (is_retagging || is_doubted || (is_changing && is_bare_frontend)) {
            draft.plan.reads.insert(Read::Tags(tagged.id.to_owned()));
            all_known = false;
        }
        retagged.extend(write(draft, tagged, &[]));
    }
    // These are what tells a restarted process that tags below them may be stale, so they go last.
    if is_changing && all_known && !draft.plan.pending.iter().any(|resource| is_routing(resource.kind)) {
        for tagged in &others {
            write(draft, tagged, &retagged);
        }
    }
}

fn write(draft: &mut Draft, tagged: &Tagged, after: &[usize]) -> Vec<usize> {
    let Difference { set, remove } = difference(draft, tagged);
    let (kind, id) = (tagged.resource.kind, tagged.id.to_owned());
    let add = (!set.is_empty()).then(|| Op::AddTags { kind, id: id.clone(), tags: set });
    let remove = (!remove.is_empty()).then_some(Op::RemoveTags { kind, id, keys: remove });
    // Removing first leaves room under the limit on tags.
    let mut after = after.to_vec();
    let first = after.len();
    for op in [remove, add].into_iter().flatten() {
        after.push(draft.push(&tagged.resource, op, &after));
    }
    after.split_off(first)
}

#[derive(Default)]
struct Difference {
    set: Tags,
    remove: Vec<String>,
}

impl Difference {
    fn exists(&self) -> bool {
        !self.set.is_empty() || !self.remove.is_empty()
    }

    /// Upstream may leave the default tags off a frontend NLB, and taking over must not write.
    fn can_wait(&self, draft: &Draft, tagged: &Tagged) -> bool {
        let is_missing_default = |(key, value): (&String, &String)| {
            draft.policy.settings.default_tags.get(key) == Some(value)
                && tagged.live.is_some_and(|live| !live.contains_key(key))
        };
        !self.exists()
            || (is_frontend(tagged) && self.remove.is_empty() && self.set.iter().all(is_missing_default))
    }
}

fn is_frontend(tagged: &Tagged) -> bool {
    tagged.resource.id.starts_with(FRONTEND_NLB_ID)
}

fn difference(draft: &Draft, tagged: &Tagged) -> Difference {
    let Some(live) = tagged.live else { return Difference::default() };
    let settings = &draft.policy.settings;
    let is_legacy =
        |key: &str| LEGACY_KEYS.contains(&key) || key == kubernetes_cluster_key(&settings.cluster_name);
    let is_ours = |key: &String| !(settings.is_foreign_tag(key) || (!tagged.is_routing() && is_legacy(key)));
    let mut set = draft.tags(&tagged.resource, tagged.own);
    let unwanted = live.keys().filter(|key| !draft.policy.keep_unknown_tags && !set.contains_key(*key));
    let remove = unwanted.filter(|key| is_ours(key)).cloned().collect();
    let number_key = draft.model.id.resource_tag_key();
    // A rule's ID holds its place in the model. Following that would cost a call for each rule behind a new one.
    let keeps_number = tagged.resource.kind == ResourceKind::Rule && live.contains_key(&number_key);
    set.retain(|key, value| {
        live.get(key) != Some(value) && is_ours(key) && !(keeps_number && *key == number_key)
    });
    Difference { set, remove }
}
