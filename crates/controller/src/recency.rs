//! Orders stacks and bindings for their first pass after a start. Recently changed ones go first, since the previous
//! leader may not have finished them.

use std::cmp::Reverse;
use std::hash::Hash;

use albatross_api::status::{HasStatus, State};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::Resource;
use kube::core::ObjectMeta;

/// An edit this recent may not have been applied yet. Replacing a leader takes less time than this.
const RECENT: SignedDuration = SignedDuration::from_mins(2);
/// The most keys that count as urgent. Without a limit, a bulk edit just before the start would delay the
/// edits that come after it.
const MOST_URGENT: usize = 16;

/// Shrinks `managedFields` to the time of the last write by a manager of the spec or of annotations.
pub(crate) fn keep_edit_time(meta: &mut ObjectMeta) {
    let steers = |FieldsV1(fields): &FieldsV1| {
        fields.get("f:spec").or(fields.pointer("/f:metadata/f:annotations")).is_some()
    };
    let edits = meta.managed_fields.take().into_iter().flatten();
    let edits =
        edits.filter(|entry| entry.subresource.is_none() && entry.fields_v1.as_ref().is_some_and(steers));
    let time = edits.filter_map(|entry| entry.time).max();
    meta.managed_fields =
        time.map(|time| vec![ManagedFieldsEntry { time: Some(time), ..Default::default() }]);
}

/// When an object that went through [`keep_edit_time`] was last edited or deleted.
pub(crate) fn edited_at(meta: &ObjectMeta) -> Option<Timestamp> {
    let edits = meta.managed_fields.iter().flatten().flat_map(|entry| &entry.time);
    edits.chain(&meta.deletion_timestamp).map(|time| time.0).max()
}

/// As [`edited_at`], but nothing if the object shows that its edit was applied.
pub(crate) fn unapplied_since<K: Resource + HasStatus>(object: &K) -> Option<Timestamp> {
    let is_applied = || object.current_status().is_some_and(|status| status.state == State::Applied);
    edited_at(object.meta()).filter(|_| object.meta().deletion_timestamp.is_some() || !is_applied())
}

/// Returns each key once, the most recently edited first. The flag is true if it is urgent.
pub(crate) fn order<K: Clone + Eq + Hash>(
    edits: impl Iterator<Item = (K, Option<Timestamp>)>,
    now: Timestamp,
) -> impl Iterator<Item = (K, bool)> {
    let newest_first = edits.sorted_by_key(|(_, at)| Reverse(*at)).unique_by(|(key, _)| key.clone());
    newest_first.enumerate().map(move |(rank, (key, at))| {
        (key, rank < MOST_URGENT && at.is_some_and(|at| now.duration_since(at) < RECENT))
    })
}

#[cfg(test)]
mod tests {
    use albatross_model::{ObjectName, StackId};
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_of_status_and_finalizers_are_not_edits() {
        let entry =
            |hour: u8, fields| json!({"time": format!("2026-01-01T0{hour}:00:00Z"), "fieldsV1": fields});
        let entries = [
            entry(1, json!({"f:spec": {}})),
            entry(2, json!({"f:metadata": {"f:annotations": {}}})),
            entry(3, json!({"f:metadata": {"f:finalizers": {}}})),
            entry(4, json!({"f:status": {}})),
        ];
        let mut meta = serde_json::from_value(json!({"managedFields": entries})).unwrap();
        keep_edit_time(&mut meta);
        assert_eq!(edited_at(&meta), "2026-01-01T02:00:00Z".parse().ok());
    }

    #[test]
    fn only_a_few_recent_edits_are_urgent_and_no_stack_is_left_out() {
        let now = Timestamp::now();
        let stack = |index: i64| StackId::Ingress(ObjectName::new("shop", index.to_string()));
        let ago = |seconds| Some(now - SignedDuration::from_secs(seconds));
        let edits = [(0, None), (1, ago(3600)), (2, ago(7200)), (2, ago(5))].map(|(it, at)| (stack(it), at));
        let expected = [(stack(2), true), (stack(1), false), (stack(0), false)];
        assert_eq!(order(edits.into_iter(), now).collect_vec(), expected);

        let urgent = order((0..100).map(|index| (stack(index), ago(index))), now).map(|(_, it)| it);
        assert_eq!(
            urgent.dedup_with_count().collect_vec(),
            [(MOST_URGENT, true), (100 - MOST_URGENT, false)]
        );
    }
}
