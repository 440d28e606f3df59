//! What the planner may do, and what the deployer has learnt while doing it.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_model::{ResourceKey, Settings};

use crate::{AppliedAttributes, Wait};

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub settings: Arc<Settings>,
    /// The owner agrees to a load balancer being replaced, or deleted while the stack has another.
    pub consent: bool,
    /// The target groups and routes whose own Ingress agrees to their taking over without targets.
    pub consenting: BTreeSet<ResourceKey>,
    /// The namespaces whose consent is lacking, where several share the stack.
    pub unconsenting: Vec<String>,
    /// The stack's last owner has turned deletion protection off, so that is done in AWS before the deletion.
    pub lifts_protection: bool,
    /// What is reset if the model no longer has it.
    pub applied: AppliedAttributes,
    /// The model's web ACLs have been seen attached, so routes need not wait for WAF to confirm it.
    pub trusts_web_acls: bool,
    /// Remove no tag: the model may lack some that a broken member had set.
    pub keep_unknown_tags: bool,
    /// An earlier process may have rewritten a rule for another member, and died before it changed the rule's tags.
    pub doubts_rule_tags: bool,
    /// By ARN, the load balancers that are an accelerator's endpoint, each with that accelerator's object.
    pub endpoints: std::collections::BTreeMap<String, String>,
    pub learnt: Learnt,
}

/// What no read can tell. Forgetting it costs a refused call or a longer wait, and nothing else.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Learnt {
    /// The waits that have reached their limit.
    pub expired: BTreeSet<Wait>,
    /// The IDs of the target groups that AWS refused to attach ahead of their traffic.
    pub unstageable: BTreeSet<String>,
    /// How many rules the load balancer had when AWS refused another.
    pub rule_quota: Option<usize>,
    /// AWS refused another listener.
    pub listeners_full: bool,
    /// The IAM policy lacks SetRulePriorities.
    pub cannot_reorder: bool,
    /// AWS refused another certificate.
    pub certificates_full: bool,
    /// AWS refused another inbound rule.
    pub security_group_full: bool,
    /// The stack has just had a real change, so tags that could wait for one are mended now.
    pub has_written: bool,
}

impl Policy {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { consent: settings.allow_replacement, settings, ..Self::default() }
    }
}
