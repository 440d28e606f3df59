//! What the inventory knows, and how far it trusts each part. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use albatross_model::observed::{LiveLoadBalancer, LiveTargetGroup, Read};
use albatross_model::{AlbChoice, Observed, StackId, Tags, TargetType};
use tokio::time::Instant;

use super::merge::{Resource, merge};
use super::unread::Unread;
use crate::wire::name_in_arn;

/// A write is remembered this much longer than it can lag, for reads that were slow to return.
const SLOW_READ: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct State {
    pub stacks: HashMap<StackId, Stack>,
    /// The ARNs in our VPC whose tags name no stack of this cluster.
    pub strangers: HashSet<Box<str>>,
    /// Listed in our VPC, with tags yet to be read.
    pub unread: Unread,
    /// When the last listing that succeeded began.
    pub listed_at: Option<Instant>,
    /// Every tag of the first listing has been read.
    pub is_complete: bool,
    /// Stacks that a listing or a late tag read has changed since they were observed.
    pub changed: BTreeSet<StackId>,
    /// What is being created now. Two creates of one name could both succeed, with one resource.
    pub creating: HashSet<Name>,
    /// The hash of each name that is known, and of some more. It spares most creates a search of the whole account.
    names: HashSet<u64>,
}

/// A resource whose owner only a further call tells.
pub(super) enum Listed {
    LoadBalancer(Box<LiveLoadBalancer>),
    TargetGroup(Box<LiveTargetGroup>),
}

impl Listed {
    pub fn arn(&self) -> &str {
        match self {
            Self::LoadBalancer(one) => &one.arn,
            Self::TargetGroup(one) => &one.arn,
        }
    }
}

/// A name that is unique in the account and region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Name {
    LoadBalancer(String),
    TargetGroup(String),
}

fn hash(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}

impl Name {
    fn text(&self) -> &str {
        let (Self::LoadBalancer(name) | Self::TargetGroup(name)) = self;
        name
    }

    pub fn is_in(&self, arn: &str) -> bool {
        let (kind, name) = match self {
            Self::LoadBalancer(name) => (":loadbalancer/", name),
            Self::TargetGroup(name) => (":targetgroup/", name),
        };
        name_in_arn(arn) == Some(name) && arn.contains(kind)
    }
}

#[derive(Default)]
pub(super) struct Stack {
    pub view: Observed,
    /// The load balancers whose listeners and rules are known.
    pub routed: HashSet<String>,
    /// The target groups that its bindings name, if the caller has said.
    pub hints: Option<Vec<String>>,
    pub was_observed: bool,
    /// The add-ons that have been read or set. Of a new load balancer the others are only assumed.
    pub watched: BTreeSet<Read>,
    pub doubt: Option<Doubt>,
    pub search: Search,
    pub writes: Writes,
}

/// How far the existing ALBs of a stack are known.
#[derive(Default)]
pub(super) struct Search {
    pub choice: Option<AlbChoice>,
    pub has_seen_all: bool,
    pub is_current: bool,
}

/// Why a stack must be read again.
pub(super) struct Doubt {
    /// Only a read that begins at or after this time settles it.
    pub until: Instant,
    /// What a create with no reply may have made.
    pub names: BTreeSet<Name>,
    pub details: BTreeSet<Read>,
}

#[derive(Default)]
pub(super) struct Writes {
    /// When each resource was last written, created and deleted ones included.
    written: HashMap<String, Instant>,
    created: HashMap<String, Instant>,
    pub in_flight: usize,
    /// When the view last changed, other than by a scan.
    touched_at: Option<Instant>,
}

impl Writes {
    pub fn note(&mut self, id: &str, is_new: bool) {
        let now = Instant::now();
        self.written.insert(id.to_owned(), now);
        if is_new {
            self.created.insert(id.to_owned(), now);
        }
    }

    pub fn touch(&mut self) {
        self.touched_at = Some(Instant::now());
    }

    /// Whether a read that began at `started` may have missed a write to this resource.
    pub fn hides(&self, id: &str, started: Instant, lag: Duration) -> bool {
        self.written.get(id).is_some_and(|at| started <= *at + lag)
    }

    /// Whether the view may be newer than a read that began at `started`.
    pub fn overtake(&self, started: Instant) -> bool {
        self.in_flight > 0 || self.touched_at.is_some_and(|at| at >= started)
    }

    pub fn created_at(&self, id: &str) -> Option<Instant> {
        self.created.get(id).copied()
    }

    pub fn last_created_at(&self) -> Option<Instant> {
        self.created.values().max().copied()
    }

    pub fn prune(&mut self, lag: Duration) {
        for times in [&mut self.written, &mut self.created] {
            times.retain(|_, at| at.elapsed() < lag + SLOW_READ);
        }
    }
}

impl Stack {
    /// Asks for the stack to be read again, by a read that begins at `until` or later.
    pub fn doubt(&mut self, until: Instant) -> &mut Doubt {
        let doubt = self.doubt.get_or_insert_with(|| Doubt {
            until,
            names: BTreeSet::new(),
            details: BTreeSet::new(),
        });
        doubt.until = doubt.until.max(until);
        doubt
    }

    /// The ARNs of its load balancers and target groups.
    pub fn arns(&self) -> impl Iterator<Item = &String> {
        let load_balancers = self.view.load_balancers.iter().map(|one| &one.arn);
        load_balancers.chain(self.view.target_groups.iter().map(|one| &one.arn))
    }

    /// The tags of one of its load balancers, target groups or security groups.
    pub fn tags_of(&self, id: &str) -> Option<&Tags> {
        let load_balancers = self.view.load_balancers.iter().map(|one| (&one.arn, &one.tags));
        let target_groups = self.view.target_groups.iter().map(|one| (&one.arn, &one.tags));
        let security_groups = self.view.security_groups.iter().map(|one| (&one.id, &one.tags));
        let mut all = load_balancers.chain(target_groups).chain(security_groups);
        all.find(|(known, _)| *known == id).map(|(_, tags)| tags)
    }

    /// Whether forgetting it loses nothing.
    pub fn is_idle(&self) -> bool {
        self.view.is_empty()
            && self.doubt.is_none()
            && self.search.choice.is_none()
            && self.writes.in_flight == 0
            && self.writes.written.is_empty()
    }

    /// Pods come and go without this inventory hearing of it. Only an ALB target is its own doing.
    pub fn forget_pod_targets(&mut self) {
        let groups = self.view.target_groups.iter_mut();
        groups
            .filter(|group| group.spec.target_type != TargetType::Alb)
            .for_each(|group| group.targets = None);
    }

    /// Stores the tags of load balancers and target groups, and says whether any differed.
    pub fn set_tags(&mut self, read: &HashMap<String, Tags>, started: Instant, lag: Duration) -> bool {
        let load_balancers = self.view.load_balancers.iter_mut().map(|one| (&one.arn, &mut one.tags));
        let target_groups = self.view.target_groups.iter_mut().map(|one| (&one.arn, &mut one.tags));
        let mut differs = false;
        for (arn, tags) in load_balancers.chain(target_groups) {
            if let Some(new) =
                read.get(arn).filter(|new| *new != tags && !self.writes.hides(arn, started, lag))
            {
                tags.clone_from(new);
                differs = true;
            }
        }
        differs
    }

    /// Lets go of what is no longer tagged as this stack's.
    pub fn disown(&mut self, id: &StackId, cluster: &str) {
        let is_ours = |tags: &Tags| StackId::from_tags(tags, cluster).as_ref() == Some(id);
        self.view.security_groups.retain(|one| is_ours(&one.tags));
        self.view.target_groups.retain(|one| is_ours(&one.tags));
        self.view.load_balancers.retain(|one| is_ours(&one.tags));
        self.routed.retain(|arn| self.view.load_balancers.iter().any(|one| one.arn == *arn));
    }
}

impl State {
    pub fn stack(&mut self, id: &StackId) -> &mut Stack {
        self.stacks.entry(id.clone()).or_default()
    }

    fn arns(&self) -> impl Iterator<Item = &str> {
        let others = self.strangers.iter().map(|arn| &**arn).chain(self.unread.arns());
        others.chain(self.stacks.values().flat_map(Stack::arns).map(String::as_str))
    }

    /// Whether anything in the VPC is known by a name that is about to be created, in any stack or in none.
    pub fn is_taken(&mut self, name: &Name) -> bool {
        !self.names.insert(hash(name.text())) && self.arns().any(|arn| name.is_in(arn))
    }

    /// Call it after a listing. Between listings, a name becomes known only by a create or by [`Self::file`].
    pub fn index_names(&mut self) {
        let doubted = self.stacks.values().flat_map(|stack| &stack.doubt).flat_map(|doubt| &doubt.names);
        let coming = self.creating.iter().chain(doubted).map(Name::text);
        self.names = self.arns().filter_map(name_in_arn).chain(coming).map(hash).collect();
    }

    /// Puts a resource where its tags say. Returns its stack if it is new there.
    pub fn file(
        &mut self,
        resource: Listed,
        tags: Tags,
        cluster: &str,
        read_at: Instant,
        lag: Duration,
    ) -> Option<StackId> {
        let arn = resource.arn().to_owned();
        self.unread.remove(&arn);
        self.names.extend(name_in_arn(&arn).map(hash));
        let Some(id) = StackId::from_tags(&tags, cluster) else {
            // The tags of a new resource can lag, so one that could be ours is asked again.
            let could_be_ours = matches!(resource, Listed::LoadBalancer(_)) || arn.contains("/k8s-");
            if !tags.is_empty() || !could_be_ours {
                self.strangers.insert(arn.into());
            }
            return None;
        };
        self.strangers.remove(arn.as_str());
        let stack = self.stack(&id);
        if stack.writes.hides(&arn, read_at, lag) || stack.arns().any(|known| *known == arn) {
            return None;
        }
        match resource {
            Listed::LoadBalancer(one) => {
                insert(&mut stack.view.load_balancers, LiveLoadBalancer { tags, ..*one })
            }
            Listed::TargetGroup(one) => {
                insert(&mut stack.view.target_groups, LiveTargetGroup { tags, ..*one })
            }
        }
        Some(id)
    }
}

/// Keeps a view's order the same whichever reply came first.
fn insert<T: Resource>(known: &mut Vec<T>, new: T) {
    known.push(new);
    known.sort_by(|a, b| a.id().cmp(b.id()));
}

/// Merges a listing's part for one stack. A page boundary can hide a resource, so one that is missing
/// is not dropped. Returns whether anything differed, and whether anything was missing.
pub(super) fn merge_listed<T: Resource>(
    known: &mut Vec<T>,
    listed: Vec<T>,
    is_hidden: &dyn Fn(&str) -> bool,
) -> (bool, bool) {
    let is_listed = |id: &str| listed.iter().any(|one| one.id() == id);
    let unlisted: HashSet<_> =
        known.iter().map(T::id).filter(|id| !is_listed(id)).map(str::to_owned).collect();
    let differs = merge(known, listed, &|id| is_hidden(id) || unlisted.contains(id));
    (differs, unlisted.iter().any(|id| !is_hidden(id)))
}
