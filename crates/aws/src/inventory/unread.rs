//! The resources of a listing whose tags are yet to be read, and which to ask for next. No I/O.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use itertools::Itertools;
use tokio::time::Instant;

use super::state::Listed;

/// No claim goes through the whole account, since each stack makes several after a start.
#[derive(Default)]
pub(super) struct Unread {
    by_arn: HashMap<Arc<str>, Entry>,
    load_balancers: Vec<Arc<str>>,
    /// The target groups that each load balancer uses.
    by_user: HashMap<String, Vec<Arc<str>>>,
    /// Load balancers first, then target groups in use, then the rest.
    spare: VecDeque<Arc<str>>,
}

pub(super) struct Entry {
    pub resource: Listed,
    pub listed_at: Instant,
    /// Some call has asked for its tags, so others fill their batches with different ones.
    is_asked: bool,
}

impl Unread {
    /// Each target group comes with the load balancers that use it.
    pub fn new(mut listed: Vec<(Listed, Vec<String>)>, listed_at: Instant) -> Self {
        listed
            .sort_by_key(|(resource, users)| (matches!(resource, Listed::TargetGroup(_)), users.is_empty()));
        let mut unread = Self::default();
        for (resource, users) in listed {
            // Pages shift when something is created during a listing, so one resource can come twice.
            if unread.by_arn.contains_key(resource.arn()) {
                continue;
            }
            let arn = Arc::<str>::from(resource.arn());
            unread.load_balancers.extend(matches!(resource, Listed::LoadBalancer(_)).then(|| arn.clone()));
            users.into_iter().for_each(|user| unread.by_user.entry(user).or_default().push(arn.clone()));
            unread.spare.push_back(arn.clone());
            unread.by_arn.insert(arn, Entry { resource, listed_at, is_asked: false });
        }
        unread
    }

    pub fn arns(&self) -> impl Iterator<Item = &str> {
        self.by_arn.keys().map(|arn| &**arn)
    }

    pub fn remove(&mut self, arn: &str) -> Option<Entry> {
        let entry = self.by_arn.remove(arn);
        if self.by_arn.is_empty() {
            *self = Self::default();
        }
        entry
    }

    pub fn claim_load_balancers(&mut self) -> Vec<String> {
        self.load_balancers.retain(|arn| self.by_arn.contains_key(arn));
        self.load_balancers.iter().filter_map(|arn| ask(&mut self.by_arn, arn)).collect()
    }

    /// Those of `wanted` and of the target groups that they use, even if another call has asked for them.
    pub fn claim(&mut self, wanted: &[String]) -> Vec<String> {
        let used = wanted.iter().filter_map(|arn| self.by_user.get(arn)).flatten().map(|arn| &**arn);
        let all = wanted.iter().map(String::as_str).chain(used).unique();
        all.filter_map(|arn| ask(&mut self.by_arn, arn)).collect()
    }

    /// Up to `limit` that nobody has asked for.
    pub fn claim_spare(&mut self, limit: usize) -> Vec<String> {
        let claim = |arn: Arc<str>| {
            self.by_arn.get(&arn).filter(|entry| !entry.is_asked)?;
            ask(&mut self.by_arn, &arn)
        };
        std::iter::from_fn(|| self.spare.pop_front()).filter_map(claim).take(limit).collect()
    }
}

fn ask(entries: &mut HashMap<Arc<str>, Entry>, arn: &str) -> Option<String> {
    entries.get_mut(arn)?.is_asked = true;
    Some(arn.to_owned())
}

#[cfg(test)]
mod tests {
    use albatross_model::observed::LiveLoadBalancer;
    use albatross_model::{LoadBalancer, LoadBalancerType, Scheme, Tags};

    use super::*;

    #[test]
    fn a_load_balancer_that_is_on_two_pages_is_asked_for_once() {
        let listed = |arn: &str| {
            let spec = LoadBalancer::new(arn.into(), LoadBalancerType::Application, Scheme::Internal);
            let live = LiveLoadBalancer::new(arn.into(), String::new(), spec, Tags::new());
            (Listed::LoadBalancer(Box::new(live)), Vec::new())
        };
        let mut unread = Unread::new(["a", "b", "b", "c"].map(listed).into(), Instant::now());
        assert_eq!(unread.claim_load_balancers(), ["a", "b", "c"]);
    }
}
