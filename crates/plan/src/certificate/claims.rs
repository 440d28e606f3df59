//! Which stacks need which certificates.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::{CertificateKey, CertificateSpec, LiveCertificate, StackId};

/// What one stack needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// Those to make, if they do not exist.
    pub wanted: BTreeMap<CertificateKey, CertificateSpec>,
    /// Those that some member names, even a refused one. They are kept and renewed.
    pub named: BTreeSet<CertificateKey>,
    /// The ARNs that its listeners have, or are about to get.
    pub attached: BTreeSet<String>,
    /// It lists all that the stack needs, so the stack's other issued certificates may go.
    pub is_complete: bool,
    /// What the stack is built from cannot be read. So it keeps what it named before, and does not count as heard.
    pub is_undecidable: bool,
}

impl Claim {
    /// That of a stack which needs none.
    pub fn nothing() -> Self {
        Self { is_complete: true, ..Self::default() }
    }

    fn keys(&self) -> impl Iterator<Item = &CertificateKey> {
        self.wanted.keys().chain(&self.named)
    }
}

/// What all stacks together need of one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub wanted: Option<CertificateSpec>,
    /// Some stack names the key, or has one of its certificates.
    pub is_claimed: bool,
    pub attached: BTreeSet<String>,
    /// No stack claims it, and none that might is yet to be heard.
    pub is_abandoned: bool,
}

#[derive(Debug, Default)]
pub struct Claims {
    by_stack: BTreeMap<StackId, Claim>,
    by_key: BTreeMap<CertificateKey, BTreeSet<StackId>>,
    by_arn: BTreeMap<String, BTreeSet<StackId>>,
    /// The stacks that have yet to make their first claim. Any of them may need any imported certificate. Unset
    /// until it is known which stacks there are.
    unheard: Option<BTreeSet<StackId>>,
    /// The stacks that have made a claim before then.
    heard_early: BTreeSet<StackId>,
}

impl Claims {
    /// Says which stacks there are. Only the first call counts.
    pub fn expect(&mut self, stacks: impl IntoIterator<Item = StackId>) {
        let heard = std::mem::take(&mut self.heard_early);
        let is_awaited = |stack: &StackId| stack.takes_managed_certificates() && !heard.contains(stack);
        self.unheard.get_or_insert_with(|| stacks.into_iter().filter(is_awaited).collect());
    }

    /// Stops waiting for the stacks that have made no claim.
    pub fn expect_no_more(&mut self) {
        (self.unheard, self.heard_early) = (Some(BTreeSet::new()), BTreeSet::new());
    }

    pub fn has_heard(&self, stack: &StackId) -> bool {
        self.unheard.as_ref().map_or(self.heard_early.contains(stack), |all| !all.contains(stack))
    }

    pub fn has_heard_all(&self) -> bool {
        self.unheard.as_ref().is_some_and(BTreeSet::is_empty)
    }

    pub fn of(&self, stack: &StackId) -> Option<&Claim> {
        self.by_stack.get(stack)
    }

    /// Replaces a stack's claim, and returns the one that it had.
    pub fn set(&mut self, stack: &StackId, mut claim: Option<Claim>) -> Option<Claim> {
        let old = self.by_stack.remove(stack);
        match (claim.as_mut().filter(|one| one.is_undecidable), &mut self.unheard) {
            (Some(claim), _) => claim.named.extend(old.iter().flat_map(Claim::keys).cloned()),
            (None, Some(unheard)) => _ = unheard.remove(stack),
            (None, None) => _ = self.heard_early.insert(stack.clone()),
        }
        if let Some(old) = &old {
            old.keys().for_each(|key| unlist(&mut self.by_key, key, stack));
            old.attached.iter().for_each(|arn| unlist(&mut self.by_arn, arn, stack));
        }
        if let Some(claim) = claim {
            claim.keys().for_each(|key| list(&mut self.by_key, key, stack));
            claim.attached.iter().for_each(|arn| list(&mut self.by_arn, arn, stack));
            self.by_stack.insert(stack.clone(), claim);
        }
        old
    }

    /// Adds a key to a stack's claim, ahead of the claim that its pass will make. Returns whether it is new there.
    pub fn name(&mut self, stack: &StackId, key: &CertificateKey) -> bool {
        list(&mut self.by_key, key, stack);
        self.by_stack.entry(stack.clone()).or_default().named.insert(key.clone())
    }

    /// Forgets the stacks that claim nothing, unless they have a certificate left to delete.
    pub fn prune(&mut self, has_certificates: impl Fn(&StackId) -> bool) {
        self.by_stack.retain(|stack, claim| *claim != Claim::nothing() || has_certificates(stack));
    }

    pub fn demand(&self, key: &CertificateKey, live: &[LiveCertificate]) -> Demand {
        let naming = self.by_key.get(key).into_iter().flatten();
        let wanted = naming.filter_map(|stack| self.by_stack.get(stack)?.wanted.get(key)).next().cloned();
        let arns = live.iter().map(|one| &one.arn);
        let attached: BTreeSet<_> = arns.filter(|arn| self.by_arn.contains_key(*arn)).cloned().collect();
        let is_claimed = self.by_key.contains_key(key) || !attached.is_empty();
        let are_all_heard = match key {
            CertificateKey::Imported(_) => self.has_heard_all(),
            CertificateKey::Issued(stack, _) => self.of(stack).is_some_and(|claim| claim.is_complete),
        };
        Demand { wanted, is_claimed, attached, is_abandoned: !is_claimed && are_all_heard }
    }
}

fn list<K: Ord + Clone>(index: &mut BTreeMap<K, BTreeSet<StackId>>, key: &K, stack: &StackId) {
    index.entry(key.clone()).or_default().insert(stack.clone());
}

fn unlist<K: Ord>(index: &mut BTreeMap<K, BTreeSet<StackId>>, key: &K, stack: &StackId) {
    if index.get_mut(key).is_some_and(|stacks| stacks.remove(stack) && stacks.is_empty()) {
        index.remove(key);
    }
}
