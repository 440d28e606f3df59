//! Playing a change through to its end without AWS.

use albatross_model::observed::{LiveTarget, Read, Shield, TargetState};
use albatross_model::{Model, Observed};

use crate::{Change, Op, Output, Outputs, Plan, Policy, Until, Wait, apply, plan};

/// Far more than the longest change needs: a load balancer full of rules, replaced one at a time.
const MOST_ROUNDS: usize = 2000;

/// Every change that the controller would make from here, in order, if each succeeds and each wait ends
/// well. What does not exist yet has a description in place of its ARN. While `reads` is not empty the
/// forecast stops short: satisfy them and ask again.
pub fn forecast(model: &Model, observed: &Observed, policy: &Policy) -> Plan {
    let mut rehearsal = Rehearsal::new(observed.clone(), policy.clone());
    let mut whole = Plan::default();
    for _ in 0..MOST_ROUNDS {
        let Plan { mut changes, reads, mut notices, holds, .. } =
            plan(model, &rehearsal.observed, &rehearsal.policy);
        changes.retain(|change| !matches!(&change.op, Op::Wait { wait } if rehearsal.policy.learnt.expired.contains(wait)));
        let is_last = changes.is_empty() && reads.is_empty();
        notices.retain(|notice| !whole.notices.contains(notice));
        whole.notices.extend(notices);
        whole.holds = holds;
        whole.reads = reads.into_iter().filter(|read| !rehearsal.assume(read)).collect();

        let (first, mut outputs) = (whole.changes.len(), Outputs::default());
        for change in changes {
            let op = rehearsal.perform(&change, &mut outputs);
            let after = change.after.iter().map(|index| first + index).collect();
            whole.changes.push(Change { op, after, ..change });
        }
        let waits = whole.changes.iter().skip(first).filter_map(|change| match &change.op {
            Op::Wait { wait } => Some(wait),
            _ => None,
        });
        waits.for_each(|wait| rehearsal.pass(wait));
        if is_last || !whole.reads.is_empty() {
            break;
        }
    }
    whole
}

/// The stack after each change of a forecast in turn.
pub fn replay(observed: Observed, changes: &[Change], policy: Policy) -> impl Iterator<Item = Observed> {
    let mut rehearsal = Rehearsal::new(observed, policy);
    changes.iter().map(move |change| {
        rehearsal.perform(change, &mut Outputs::default());
        rehearsal.observed.clone()
    })
}

/// A stack on which changes always succeed.
#[derive(Clone, Debug)]
pub(crate) struct Rehearsal {
    pub observed: Observed,
    pub policy: Policy,
    created: usize,
}

impl Rehearsal {
    const NEW: &str = "(new ";

    pub fn new(observed: Observed, policy: Policy) -> Self {
        Self { observed, policy, created: 0 }
    }

    /// Carries a change out, and returns its op resolved.
    pub fn perform(&mut self, change: &Change, outputs: &mut Outputs) -> Op {
        let op = change.op.resolve(outputs).unwrap_or_else(|_| change.op.clone());
        self.policy.learnt.has_written |= op.is_aws_write();
        self.created += usize::from(op.creates());
        let id = format!("{}{}, #{})", Self::NEW, change.resource, self.created);
        let output = Output { dns_name: id.clone(), id, provisioning: true };
        apply(&mut self.observed, &op, &output);
        outputs.record(change, &output);
        op
    }

    /// Lets what is waited for happen.
    pub fn pass(&mut self, wait: &Wait) {
        let Observed { load_balancers, target_groups, bindings, .. } = &mut self.observed;
        let name = wait.subject.trim_start_matches("target group ");
        let mut groups = target_groups.iter_mut().filter(|group| group.spec.name == name).peekable();
        match wait.until {
            // No time brings a Service that does not exist.
            Until::Registered if groups.peek().is_none() => {
                _ = self.policy.learnt.expired.insert(wait.clone())
            }
            Until::Registered | Until::Healthy => groups.for_each(|group| {
                group.targets = Some(vec![healthy_target()]);
                let bound = bindings.iter_mut().filter(|binding| binding.spec.target_group_arn == group.arn);
                bound.for_each(|binding| binding.ready = true);
            }),
            Until::Unused | Until::Drained => {
                self.policy.learnt.expired.insert(wait.clone());
            }
            Until::BindingReady => bindings.iter_mut().for_each(|binding| binding.ready = true),
            Until::EndpointMoved => self.policy.endpoints.clear(),
            Until::BindingGone => bindings.retain(|binding| !binding.deleting),
            Until::Provisioned => load_balancers.iter_mut().for_each(|live| live.provisioning = false),
        }
    }

    /// Answers the one read that a new resource needs, as AWS cannot. Says whether it did.
    fn assume(&mut self, read: &Read) -> bool {
        let Read::Shield(arn) = read else { return false };
        let new = crate::apply::load_balancer(&mut self.observed, arn).filter(|_| arn.starts_with(Self::NEW));
        new.map(|live| live.shield = Some(Shield::Unprotected)).is_some()
    }
}

pub(crate) fn healthy_target() -> LiveTarget {
    let state = Some(TargetState::Healthy);
    LiveTarget { id: String::new(), port: 0, quic_server_id: None, state, reason: None, description: None }
}
