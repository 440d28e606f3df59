//! A cache whose misses, from however many callers, share their calls.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Interfaces and their groups are changed by hand or not at all, and a miss is re-read at once.
const LIFETIME: Duration = Duration::from_secs(10 * 60);

pub(super) struct Lookup<K, V> {
    /// Each answer, with the time at which it was asked for.
    known: Mutex<BTreeMap<K, (Instant, V)>>,
    /// What the callers that wait for their turn need. Whoever has the turn fetches all of it.
    asked: Mutex<BTreeSet<K>>,
    turn: tokio::sync::Mutex<()>,
}

impl<K, V> Default for Lookup<K, V> {
    fn default() -> Self {
        Self { known: Mutex::default(), asked: Mutex::default(), turn: tokio::sync::Mutex::default() }
    }
}

impl<K: Ord + Clone, V: Clone + Default> Lookup<K, V> {
    /// A value for each key, no older than `since` if that is given. What `fetch` omits is the default.
    pub async fn get<E, F>(
        &self,
        keys: BTreeSet<K>,
        since: Option<Instant>,
        fetch: impl FnOnce(BTreeSet<K>) -> F,
    ) -> Result<BTreeMap<K, V>, E>
    where
        F: Future<Output = Result<BTreeMap<K, V>, E>>,
    {
        let mut found = BTreeMap::new();
        let missing = self.take_known(keys, since, &mut found);
        if missing.is_empty() {
            return Ok(found);
        }
        self.asked.lock().extend(missing.iter().cloned());
        let _turn = self.turn.lock().await;
        self.asked.lock().retain(|key| !missing.contains(key));
        let missing = self.take_known(missing, since, &mut found);
        if missing.is_empty() {
            return Ok(found);
        }

        let mut batch = std::mem::take(&mut *self.asked.lock());
        batch.extend(missing.iter().cloned());
        let started = Instant::now();
        let mut fetched = Box::pin(fetch(batch.clone())).await?;
        let mut known = self.known.lock();
        known.retain(|_, (at, _)| at.elapsed() < LIFETIME);
        for key in batch {
            let value = fetched.remove(&key).unwrap_or_default();
            if missing.contains(&key) {
                found.insert(key.clone(), value.clone());
            }
            known.insert(key, (started, value));
        }
        Ok(found)
    }

    /// Every answer that is held, however old.
    pub fn all(&self) -> BTreeMap<K, V> {
        self.known.lock().iter().map(|(key, (_, value))| (key.clone(), value.clone())).collect()
    }

    /// Moves the keys that have a good enough answer to `found`, and returns the rest.
    fn take_known(
        &self,
        mut keys: BTreeSet<K>,
        since: Option<Instant>,
        found: &mut BTreeMap<K, V>,
    ) -> BTreeSet<K> {
        let known = self.known.lock();
        let is_fresh = |at: Instant| at.elapsed() < LIFETIME && since.is_none_or(|since| at >= since);
        keys.retain(|key| {
            let answer = known.get(key).filter(|(at, _)| is_fresh(*at));
            found.extend(answer.map(|(_, value)| (key.clone(), value.clone())));
            answer.is_none()
        });
        keys
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn waiting_callers_share_one_call_and_later_ones_make_none() {
        let (lookup, calls) = (Lookup::<u32, u32>::default(), Mutex::new(Vec::new()));
        let get = |key, since| {
            lookup.get([key].into(), since, |batch| async {
                calls.lock().push(batch.len());
                tokio::task::yield_now().await;
                Ok::<_, ()>(batch.into_iter().map(|key| (key, key * 2)).collect())
            })
        };
        let answers = futures::future::try_join_all((0..10).map(|key| get(key, None))).await.unwrap();
        assert_eq!(answers[7], [(7, 14)].into());
        get(3, None).await.unwrap();
        assert_eq!(*calls.lock(), [1, 9]);

        get(3, Some(Instant::now())).await.unwrap();
        assert_eq!(*calls.lock(), [1, 9, 1]);
    }
}
