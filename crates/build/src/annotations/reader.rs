//! Reads one object's annotations, and reports what is wrong with them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::table::stem;
use super::{Grammar, Key, Table};
use crate::{Fault, Field, ObjectKind, ObjectRef, Place, Report};

/// A value that does not parse is refused in the report and then reads as unset, so that the build
/// goes on to find the object's other problems.
pub struct Annotations<'a> {
    pub object: ObjectRef,
    pub report: &'a Report,
    all: &'a BTreeMap<String, String>,
    read: RefCell<BTreeSet<String>>,
}

impl<'a> Annotations<'a> {
    pub fn new(kind: ObjectKind, metadata: &'a ObjectMeta, report: &'a Report) -> Self {
        static NONE: BTreeMap<String, String> = BTreeMap::new();
        let all = metadata.annotations.as_ref().unwrap_or(&NONE);
        Self { object: ObjectRef::new(kind, metadata), report, all, read: RefCell::default() }
    }

    /// Whether the annotation is set. Asking does not count as reading it.
    pub fn has<G: Grammar>(&self, key: &Key<G>) -> bool {
        self.all.contains_key(key.as_str())
    }

    /// The text as written.
    pub fn text<G: Grammar>(&self, key: &Key<G>) -> Option<&'a str> {
        let (key, text) = self.all.get_key_value(key.as_str())?;
        self.read.borrow_mut().insert(key.clone());
        Some(text)
    }

    /// The value, if it is set and parses.
    pub fn get<G: Grammar>(&self, key: &Key<G>) -> Option<G::Value> {
        let mut doubts = Vec::new();
        let value = G::parse(self.text(key)?, &mut doubts);
        doubts.into_iter().for_each(|doubt| self.warn(key, doubt));
        self.take(key, value)
    }

    /// The value, else the table's default.
    pub fn or_default<G: Grammar>(&self, key: &Key<G>) -> Option<G::Value> {
        self.get(key).or_else(|| key.default_value())
    }

    /// What follows the stem in each key of a family that is set.
    pub fn suffixes<G: Grammar>(&self, family: &Key<G>) -> Vec<&'a str> {
        self.all.keys().filter_map(|key| key.strip_prefix(stem(family.as_str()))).collect()
    }

    pub fn place<G: Grammar>(&self, key: &Key<G>) -> Place {
        self.place_of(key.as_str())
    }

    pub(crate) fn place_of(&self, key: &str) -> Place {
        let field = Field::Annotation(key.to_owned());
        Place { object: self.object.clone(), field, value: self.all.get(key).cloned() }
    }

    pub fn refuse<G: Grammar>(&self, key: &Key<G>, fault: Fault) {
        self.report.refuse(self.place(key), fault);
    }

    pub fn warn<G: Grammar>(&self, key: &Key<G>, fault: Fault) {
        self.report.warn(self.place(key), fault);
    }

    /// The result of a step that this annotation answers for; see [`Report::take`].
    pub fn take<G: Grammar, T>(&self, key: &Key<G>, result: Result<T, impl Into<crate::Stop>>) -> Option<T> {
        self.report.take(result, || self.place(key))
    }

    /// Warns of an annotation that the build will not read, in place of any other word on it.
    pub fn dismiss(&self, key: &str, fault: Fault) {
        self.read.borrow_mut().insert(key.to_owned());
        self.report.warn(self.place_of(key), fault);
    }

    /// Warns of each key under the table's prefixes that the table lacks.
    pub fn warn_of_unknown(&self, table: &Table) {
        let is_owned = |key: &&String| table.owned_prefixes.iter().any(|prefix| key.starts_with(prefix));
        for key in self.all.keys().filter(is_owned).filter(|key| table.row(key).is_none()) {
            let fix = table
                .nearest(key)
                .map_or_else(|| "remove it".to_owned(), |key| format!("did you mean {key}?"));
            self.report
                .warn(self.place_of(key), Fault::new("there is no such annotation, so it is ignored", fix));
        }
    }

    /// Warns of each annotation that the build never read and whose row says when it is read. A build
    /// that was cut short read too little to tell, so this then says nothing.
    pub fn warn_of_unread(&self, table: &Table) {
        if !self.report.is_sound() {
            return;
        }
        for key in self.all.keys().filter(|key| !self.read.borrow().contains(key.as_str())) {
            if let Some(row) = table.row(key).filter(|row| !row.when.is_empty()) {
                let cause = format!("it has no effect: it is read only when {}", row.when.replace('`', ""));
                self.report.warn(self.place_of(key), Fault::new(cause, "arrange that, or remove it"));
            }
        }
    }
}
