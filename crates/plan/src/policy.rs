//! What the planner may do, and what the deployer has learnt while doing it.

use std::collections::BTreeSet;
use std::sync::Arc;

use albatross_model::Settings;

use crate::Wait;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub settings: Arc<Settings>,
    /// The owner agrees to a load balancer being replaced, or deleted while the stack has another.
    pub consent: bool,
    /// Remove no tag: the model may lack some that a broken member had set.
    pub keep_unknown_tags: bool,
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
