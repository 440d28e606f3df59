//! The hosts that rules take, and a search for those that may have a request in common.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use albatross_model::{Condition, Patterns};

use super::matching::{self, Pattern};

/// Starts a regular expression. No host has this character.
const REGEX: char = '~';
const ANY: &str = "*";

/// One alternative of a rule's host condition: a name, a wildcard or a regular expression.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Host(String);

impl Host {
    /// That of a rule with no host condition, and of a default backend.
    pub fn any() -> Self {
        Self(ANY.to_owned())
    }

    pub fn named(name: &str) -> Self {
        Self(name.to_lowercase())
    }

    pub fn of(conditions: &[Condition]) -> Vec<Self> {
        let all: Vec<_> = matching::hosts(conditions).into_iter().flat_map(Self::listed).collect();
        if all.is_empty() { vec![Self::any()] } else { all }
    }

    pub fn listed(patterns: &Patterns) -> impl Iterator<Item = Self> {
        let regexes = patterns.regex_values.iter().map(|regex| Self(format!("{REGEX}{regex}")));
        patterns.values.iter().map(|name| Self::named(name)).chain(regexes)
    }

    /// Its form in a record.
    pub fn key(&self) -> &str {
        &self.0
    }

    pub fn is_regex(&self) -> bool {
        self.0.starts_with(REGEX)
    }

    pub fn is_exact(&self) -> bool {
        !self.0.contains([REGEX, '*', '?'])
    }

    /// Whether it takes all the hosts that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || !self.is_exact() && self.pattern().covers(&other.pattern())
    }

    fn pattern(&self) -> Pattern {
        self.0
            .strip_prefix(REGEX)
            .map_or_else(|| Pattern::host(&self.0, false), |regex| Pattern::host(regex, true))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.strip_prefix(REGEX) {
            Some(regex) => write!(f, "the hosts that match {regex}"),
            None if self.0 == ANY => f.write_str("every host"),
            None => f.write_str(&self.0),
        }
    }
}

/// Values that are filed by host.
pub(super) struct HostIndex<T> {
    values: BTreeMap<Host, BTreeSet<T>>,
    /// The hosts that are not exact, by the end that all of their matches have.
    wide: BTreeMap<String, Vec<(Host, Pattern)>>,
}

impl<T> Default for HostIndex<T> {
    fn default() -> Self {
        Self { values: BTreeMap::new(), wide: BTreeMap::new() }
    }
}

impl<T: Ord> HostIndex<T> {
    pub fn insert(&mut self, host: &Host, value: T) {
        if !host.is_exact() && !self.values.contains_key(host) {
            let pattern = host.pattern();
            self.wide.entry(pattern.fixed().to_owned()).or_default().push((host.clone(), pattern));
        }
        self.values.entry(host.clone()).or_default().insert(value);
    }

    pub fn has(&self, host: &Host, value: &T) -> bool {
        self.values.get(host).is_some_and(|all| all.contains(value))
    }

    /// The values of each host that may have a request in common with this one.
    pub fn overlapping(&self, host: &Host) -> Vec<(&Host, &T)> {
        let mut found: Vec<&Host> = Vec::new();
        if host.is_exact() {
            found.extend(self.values.get_key_value(host).map(|(same, _)| same));
        }
        if !self.wide.is_empty() || !host.is_exact() {
            let pattern = host.pattern();
            let wide: Vec<_> = match pattern.is_literal() {
                true => {
                    (0..=host.0.len()).filter_map(|at| self.wide.get(host.0.get(at..)?)).flatten().collect()
                }
                false => self.wide.values().flatten().collect(),
            };
            found.extend(
                wide.into_iter().filter(|(_, its)| !its.excludes_host(&pattern)).map(|(other, _)| other),
            );
            if !host.is_exact() {
                let exact = self.values.keys().filter(|it| it.0.ends_with(pattern.fixed()) && it.is_exact());
                found.extend(exact.filter(|it| !pattern.excludes_host(&it.pattern())));
            }
        }
        found
            .into_iter()
            .flat_map(|other| self.values[other].iter().map(move |value| (other, value)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_hosts_overlap_unless_no_request_can_have_both() {
        let too_large = format!("~^{}$", "(a|b|c){200}".repeat(9));
        for (one, other, overlap) in [
            ("a.example.com", "a.example.com", true),
            ("a.example.com", "b.example.com", false),
            ("a.example.com", "*", true),
            ("a.b.example.com", "*.example.com", true),
            ("example.com", "*.example.com", false),
            ("a-dev.example.com", "*-dev.example.com", true),
            ("ab.example.com", "?.example.com", false),
            ("*.a.example.com", "*.example.com", true),
            ("*.a.example.com", "*.b.example.com", false),
            ("a*.example.com", "b*.example.com", false),
            ("pay.*", "*.com", true),
            ("pay.example.com", r"~^PAY\.", true),
            ("blog.example.com", r"~^pay\.", false),
            ("*.example.com", r"~^pay\.", true),
            ("blog.example.com", "~(?=pay)", true),
            ("blog.example.com", &too_large, true),
        ] {
            for (filed, sought) in [(one, other), (other, one)] {
                let mut index = HostIndex::default();
                index.insert(&Host(filed.to_owned()), ());
                let found = index.overlapping(&Host(sought.to_owned())).len();
                assert_eq!(found, usize::from(overlap), "{sought} among {filed}");
            }
        }
    }
}
