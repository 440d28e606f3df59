//! What a store holds, and who hears of changes to it. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::Key;

type Observer<T> = Box<dyn Fn(&Key, Option<&Arc<T>>, Option<&Arc<T>>) + Send>;

pub(super) struct Contents<T> {
    objects: RwLock<BTreeMap<Key, Arc<T>>>,
    unreadable: RwLock<BTreeMap<Key, String>>,
    /// Indexes first, then subscribers. Held for a whole change, so that a new observer misses none.
    observers: Mutex<Vec<Observer<T>>>,
}

impl<T> Default for Contents<T> {
    fn default() -> Self {
        Self { objects: RwLock::default(), unreadable: RwLock::default(), observers: Mutex::default() }
    }
}

impl<T: PartialEq + Send + Sync + 'static> Contents<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.read().get(key).cloned()
    }

    pub fn list(&self) -> Vec<Arc<T>> {
        self.objects.read().values().cloned().collect()
    }

    pub fn list_in(&self, namespace: &str) -> Vec<Arc<T>> {
        let objects = self.objects.read();
        let from_first = objects.range(Key::new(namespace, "")..);
        from_first.take_while(|(key, _)| key.namespace == namespace).map(|(_, value)| value.clone()).collect()
    }

    pub fn len(&self) -> usize {
        self.objects.read().len()
    }

    pub fn unreadable(&self, key: &Key) -> Option<String> {
        self.unreadable.read().get(key).cloned()
    }

    pub fn unreadable_keys(&self) -> Vec<Key> {
        self.unreadable.read().keys().cloned().collect()
    }

    pub fn put(&self, key: &Key, value: T) {
        let observers = self.observers.lock();
        let old = self.get(key);
        if old.as_deref() == Some(&value) {
            self.unreadable.write().remove(key);
            return;
        }
        let new = Arc::new(value);
        self.objects.write().insert(key.clone(), new.clone());
        self.unreadable.write().remove(key);
        tell(&observers, key, old.as_ref(), Some(&new));
    }

    /// Returns whether this is news.
    pub fn mark_unreadable(&self, key: &Key, reason: &str) -> bool {
        self.unreadable.write().insert(key.clone(), reason.to_owned()).is_none()
    }

    pub fn remove(&self, key: &Key) {
        let observers = self.observers.lock();
        self.unreadable.write().remove(key);
        let old = self.objects.write().remove(key);
        if old.is_some() {
            tell(&observers, key, old.as_ref(), None);
        }
    }

    /// Removes whatever a complete list did not hold.
    pub fn keep_only(&self, listed: &HashSet<Key>) {
        self.unreadable.write().retain(|key, _| listed.contains(key));
        let vanished: Vec<Key> =
            self.objects.read().keys().filter(|key| !listed.contains(key)).cloned().collect();
        vanished.iter().for_each(|key| self.remove(key));
    }

    pub fn subscribe(&self, subscriber: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) {
        let observer = Self::observer(subscriber);
        let mut observers = self.observers.lock();
        self.replay(&observer);
        observers.push(observer);
    }

    pub fn on_change(&self, subscriber: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) {
        self.observers.lock().push(Self::observer(subscriber));
    }

    fn observer(subscriber: impl Fn(&Key, Option<&T>, Option<&T>) + Send + 'static) -> Observer<T> {
        Box::new(move |key, old, new| subscriber(key, old.map(Arc::as_ref), new.map(Arc::as_ref)))
    }

    pub fn index<I>(&self, terms: impl Fn(&T) -> Vec<I> + Send + 'static) -> Index<I, T>
    where
        I: Eq + Hash + Send + Sync + 'static,
    {
        let index = Index(Arc::default());
        let filed = index.0.clone();
        let observer: Observer<T> = Box::new(move |key, old, new| {
            let mut filed = filed.write();
            for term in old.map(|old| terms(old)).unwrap_or_default() {
                let Some(objects) = filed.get_mut(&term) else { continue };
                if let Ok(at) = objects.binary_search_by(|(its, _)| its.cmp(key)) {
                    objects.remove(at);
                }
                if objects.is_empty() {
                    filed.remove(&term);
                }
            }
            let Some(new) = new else { return };
            for term in terms(new) {
                let objects = filed.entry(term).or_insert_with(|| Vec::with_capacity(1));
                if let Err(at) = objects.binary_search_by(|(its, _)| its.cmp(key)) {
                    objects.insert(at, (key.clone(), new.clone()));
                }
            }
        });
        let mut observers = self.observers.lock();
        self.replay(&observer);
        observers.insert(0, observer);
        index
    }

    fn replay(&self, observer: &Observer<T>) {
        // A copy, so that the observer may read the store.
        let objects = self.objects.read().clone();
        objects.iter().for_each(|(key, value)| tell(std::slice::from_ref(observer), key, None, Some(value)));
    }
}

fn tell<T>(observers: &[Observer<T>], key: &Key, old: Option<&Arc<T>>, new: Option<&Arc<T>>) {
    for observer in observers {
        // The panic hook logs it. A bug that one object sets off must not end the watch for all.
        let _ = catch_unwind(AssertUnwindSafe(|| observer(key, old, new)));
    }
}

/// Each list is in key order. Most have one object, for which a map would take ten times the memory.
type Filed<I, T> = HashMap<I, Vec<(Key, Arc<T>)>>;

/// A store's objects by something other than their key.
pub struct Index<I, T>(Arc<RwLock<Filed<I, T>>>);

impl<I, T> Clone for Index<I, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I: Eq + Hash, T> Index<I, T> {
    /// The objects filed under `term`, in key order.
    pub fn get(&self, term: &I) -> Vec<Arc<T>> {
        self.get_all(&[term])
    }

    /// The objects filed under each of `terms`, as they were at one moment.
    pub fn get_all(&self, terms: &[&I]) -> Vec<Arc<T>> {
        let filed = self.0.read();
        terms.iter().filter_map(|term| filed.get(term)).flatten().map(|(_, object)| object.clone()).collect()
    }

    pub fn keys(&self, term: &I) -> Vec<Key> {
        self.0.read().get(term).into_iter().flatten().map(|(key, _)| key.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Heard = Arc<Mutex<Vec<(Option<u32>, Option<u32>)>>>;

    fn listen(contents: &Contents<u32>) -> Heard {
        let heard = Heard::default();
        let log = heard.clone();
        contents.subscribe(move |_, old, new| log.lock().push((old.copied(), new.copied())));
        heard
    }

    #[test]
    fn a_subscriber_hears_what_was_there_and_then_only_real_changes() {
        let (contents, key) = (Contents::default(), Key::new("a", "x"));
        contents.put(&key, 1);
        let heard = listen(&contents);
        contents.put(&key, 1);
        contents.put(&key, 2);
        contents.keep_only(&HashSet::new());
        assert_eq!(*heard.lock(), [(None, Some(1)), (Some(1), Some(2)), (Some(2), None)]);
    }

    #[test]
    fn a_subscriber_that_panics_costs_the_others_nothing() {
        let contents = Contents::default();
        contents.subscribe(|_, _, _| panic!("a bug"));
        let heard = listen(&contents);
        contents.put(&Key::new("a", "x"), 1);
        assert_eq!(*heard.lock(), [(None, Some(1))]);
    }

    #[test]
    fn an_unreadable_object_does_not_look_deleted() {
        let (contents, key) = (Contents::default(), Key::new("a", "x"));
        contents.put(&key, 1);
        contents.mark_unreadable(&key, "bad port");
        contents.keep_only(&HashSet::from([key.clone()]));
        assert_eq!(contents.get(&key).as_deref(), Some(&1));
        assert_eq!(contents.unreadable(&key).as_deref(), Some("bad port"));
        contents.put(&key, 1);
        assert_eq!(contents.unreadable(&key), None);
    }

    #[test]
    fn an_object_that_moves_between_two_terms_is_found_once_under_both_together() {
        let (contents, key) = (Contents::<u32>::default(), Key::new("a", "x"));
        contents.put(&key, 0);
        let index = contents.index(|value| vec![value % 2]);
        std::thread::scope(|scope| {
            let mover = scope.spawn(|| (1..100_000).for_each(|value| contents.put(&key, value)));
            while !mover.is_finished() {
                assert_eq!(index.get_all(&[&0, &1]).len(), 1);
            }
        });
    }

    #[test]
    fn an_index_is_current_when_earlier_subscribers_run() {
        let contents = Contents::<u32>::default();
        let slot: Arc<Mutex<Option<Index<u32, u32>>>> = Arc::default();
        let (seen, index) = (Arc::new(Mutex::new(Vec::new())), slot.clone());
        let log = seen.clone();
        contents.subscribe(move |_, _, _| log.lock().push(index.lock().as_ref().unwrap().get(&1).len()));
        *slot.lock() = Some(contents.index(|value| vec![value % 2]));
        contents.put(&Key::new("a", "x"), 3);
        contents.put(&Key::new("a", "x"), 4);
        assert_eq!(*seen.lock(), [1, 0]);
    }

    #[test]
    fn a_namespace_does_not_include_those_that_it_prefixes() {
        let contents = Contents::default();
        for (namespace, value) in [("a", 1), ("ab", 2), ("", 3)] {
            contents.put(&Key::new(namespace, "x"), value);
        }
        assert_eq!(contents.list_in("a"), [Arc::new(1)]);
    }
}
