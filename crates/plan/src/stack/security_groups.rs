//! The stack's own security groups.

use std::collections::BTreeSet;

use albatross_model::observed::LiveSecurityGroup;
use albatross_model::{Permission, ResourceKey, ResourceKind, SecurityGroup, Token};

use super::draft::{Draft, stands_for};
use super::tags;
use crate::Op;
use crate::apply::as_stored;

#[derive(Default)]
pub struct Groups<'a> {
    /// The changes that add inbound rules.
    pub opened: Vec<usize>,
    kept: Vec<(ResourceKey, &'a SecurityGroup, &'a LiveSecurityGroup)>,
}

/// Creates the groups and adds their missing rules.
pub fn provide<'a>(draft: &mut Draft<'a>) -> Groups<'a> {
    let mut groups = Groups::default();
    for (id, wanted) in &draft.model.security_groups {
        let key = ResourceKey::new(ResourceKind::SecurityGroup, id);
        let live = (draft.observed.security_groups.iter())
            .filter(|live| stands_for(draft.model, (&live.tags, &live.name), (id, &wanted.name)))
            .max_by_key(|live| is_in_use(draft, &live.id));
        let mut missing = permissions(wanted);
        let mut after = Vec::new();
        if let Some(live) = live {
            draft.adopt(&key, &live.id);
            tags::track(draft, &key, &live.id, Some(&live.tags), &wanted.tags);
            let surplus = surplus(wanted, live);
            missing
                .retain(|permission| !live.ingress.iter().any(|has| identity(has) == identity(permission)));
            if draft.policy.learnt.security_group_full && !missing.is_empty() && !surplus.is_empty() {
                let message = format!(
                    "security group {} is at its quota of inbound rules, so the old rules are revoked before the \
                     new ones are added, and clients that both allow are cut off for a moment; raise the quota \
                     to avoid this",
                    live.id
                );
                draft.announce(&key, message);
                after.push(draft.push(
                    &key,
                    Op::RevokeIngress { id: live.id.clone(), permissions: surplus },
                    &[],
                ));
            } else {
                groups.kept.push((key.clone(), wanted, live));
            }
        } else {
            let tags = draft.tags(&key, &wanted.tags);
            let spec = SecurityGroup { tags, ingress: BTreeSet::new(), ..wanted.clone() };
            draft.push(&key, Op::CreateSecurityGroup { spec }, &[]);
        }
        if !missing.is_empty() {
            let op = Op::AuthorizeIngress { group: Token::to(id), permissions: missing };
            groups.opened.push(draft.push(&key, op, &after));
        }
    }
    groups
}

/// Revokes the old rules, and deletes the groups that nothing uses.
pub fn retire(draft: &mut Draft, groups: &Groups, listeners_built: &[usize]) {
    for (key, wanted, live) in &groups.kept {
        let permissions = surplus(wanted, live);
        if permissions.is_empty() {
            continue;
        }
        // A port closes only once the listeners that take its place work. Narrowing the sources of a port
        // that stays must not depend on them.
        let same_port =
            |a: &Permission, b: &Permission| (&a.protocol, a.from_port) == (&b.protocol, b.from_port);
        let (narrowing, closing): (BTreeSet<_>, _) =
            permissions.into_iter().partition(|old| wanted.ingress.iter().any(|new| same_port(old, new)));
        let after_listeners = [&groups.opened, listeners_built].concat();
        for (permissions, after) in [(narrowing, &groups.opened), (closing, &after_listeners)] {
            if !permissions.is_empty() {
                draft.push(key, Op::RevokeIngress { id: live.id.clone(), permissions }, after);
            }
        }
    }
    for live in &draft.observed.security_groups {
        let key = draft.key_of_old(ResourceKind::SecurityGroup, &live.tags, &live.name);
        let mut wanted = draft.model.security_groups.keys();
        let is_wanted = wanted.any(|id| draft.id_of(ResourceKind::SecurityGroup, id) == Some(&live.id));
        if !is_wanted && !is_in_use(draft, &live.id) {
            draft.push(&key, Op::DeleteSecurityGroup { id: live.id.clone() }, &[]);
        }
    }
}

/// Whether a load balancer has the group, or a binding has backend rules that name it.
fn is_in_use(draft: &Draft, id: &str) -> bool {
    let mut attached = draft.observed.load_balancers.iter().flat_map(|live| &live.spec.security_groups);
    let mut named = (draft.observed.bindings.iter())
        .flat_map(|live| &live.spec.networking)
        .flat_map(|networking| &networking.ingress)
        .flat_map(|rule| &rule.from)
        .flat_map(|peer| &peer.security_group);
    attached.any(|group| group.as_literal() == Some(id)) || named.any(|group| group.group_id == id)
}

fn permissions(group: &SecurityGroup) -> BTreeSet<Permission> {
    group.ingress.iter().map(as_stored).collect()
}

fn surplus(wanted: &SecurityGroup, live: &LiveSecurityGroup) -> BTreeSet<Permission> {
    let wanted: BTreeSet<_> = wanted.ingress.iter().map(identity).collect();
    live.ingress.iter().filter(|has| !wanted.contains(&identity(has))).cloned().collect()
}

fn identity(permission: &Permission) -> Permission {
    Permission {
        from_port: permission.from_port.or(Some(0)),
        to_port: permission.to_port.or(Some(0)),
        ..as_stored(permission)
    }
}
