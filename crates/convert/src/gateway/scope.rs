//! The requests that one match of a route takes.

use std::collections::BTreeMap;

use albatross_model::{Condition, Patterns};
use albatross_translate::Fault;
use albatross_translate::gateway::{covers, specificity};
use ipnet::IpNet;
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::path::{Path, wildcards_as_regex};
use super::{is_hostname, list};

/// An unset part takes any request.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Scope {
    pub host: Option<String>,
    pub path: Path,
    method: Option<String>,
    /// By name in lower case.
    headers: BTreeMap<String, HeaderValue>,
    query: BTreeMap<String, String>,
    pub sources: Option<Vec<IpNet>>,
}

#[derive(Clone, Debug, PartialEq)]
enum HeaderValue {
    Exact(String),
    Regex(String),
}

/// The requests that two scopes both take.
pub(super) enum Overlap {
    None,
    Known(Scope),
    /// There may be some, and no match can say which.
    Unknown,
}

impl Scope {
    pub const ANY: Self = Self {
        host: None,
        path: Path::ANY,
        method: None,
        headers: BTreeMap::new(),
        query: BTreeMap::new(),
        sources: None,
    };

    /// A condition has alternatives and a match has none, so a rule can need several matches.
    pub fn alternatives(conditions: &[Condition]) -> Result<Vec<Self>, Fault> {
        let mut all = vec![Self::ANY];
        for condition in conditions {
            let parts = Self::of_condition(condition)?;
            let both = iproduct!(&all, &parts).map(|(one, part)| match one.overlap(part) {
                Overlap::Known(both) => Ok(both),
                _ => Err(unmatchable("one header or query parameter twice")),
            });
            all = both.try_collect()?;
        }
        Ok(all)
    }

    fn of_condition(condition: &Condition) -> Result<Vec<Self>, Fault> {
        match condition {
            Condition::PathPattern { config } => {
                Ok(Path::alternatives(config).into_iter().map(|path| Self { path, ..Self::ANY }).collect())
            }
            Condition::HostHeader { config: Patterns { values, regex_values } } => {
                let is_plain =
                    |host: &String| is_hostname(&host.strip_prefix("*.").unwrap_or(host).to_lowercase());
                if !regex_values.is_empty() || !values.iter().all(is_plain) {
                    return Err(unmatchable("a host that is neither a DNS name nor *.DOMAIN"));
                }
                Ok(values.iter().map(|host| Self { host: Some(host.to_lowercase()), ..Self::ANY }).collect())
            }
            Condition::HttpRequestMethod { config } => {
                let of_method = |method: &String| match METHODS.contains(&method.as_str()) {
                    true => Ok(Self { method: Some(method.clone()), ..Self::ANY }),
                    false => Err(unmatchable(&format!("the method {method}"))),
                };
                config.values.iter().map(of_method).collect()
            }
            Condition::HttpHeader { config } if !is_token(&config.name) => {
                Err(unmatchable("a header of that name"))
            }
            Condition::HttpHeader { config } => {
                let of_value = |value: &String| match value.contains(['*', '?']) {
                    true => HeaderValue::Regex(wildcards_as_regex(value)),
                    false => HeaderValue::Exact(value.to_lowercase()),
                };
                let regexes = config.patterns.regex_values.iter().cloned().map(HeaderValue::Regex);
                let with =
                    |value| Self { headers: [(config.name.to_lowercase(), value)].into(), ..Self::ANY };
                Ok(config.patterns.values.iter().map(of_value).chain(regexes).map(with).collect())
            }
            Condition::QueryString { config } => {
                let is_literal = |text: &str| !text.is_empty() && !text.contains(['*', '?']);
                let scopes = config.values.iter().map(|pair| match &pair.key {
                    Some(key) if !key.is_empty() && !is_token(key) => {
                        Err(unmatchable("a query parameter of that name"))
                    }
                    Some(key) if is_literal(key) && is_literal(&pair.value) => Ok(Self {
                        query: [(key.to_lowercase(), pair.value.to_lowercase())].into(),
                        ..Self::ANY
                    }),
                    _ => Err(unmatchable("a query parameter by a wildcard, or without its key")),
                });
                scopes.collect()
            }
            Condition::SourceIp { config } => {
                let sources = config.values.iter().filter_map(|cidr| cidr.parse().ok()).collect();
                Ok(vec![Self { sources: Some(sources), ..Self::ANY }])
            }
            Condition::Unknown { kind } => Err(unmatchable(kind)),
        }
    }

    pub fn takes_host(&self, host: Option<&str>) -> bool {
        covers(self.host.as_deref(), host)
    }

    /// Whether it is known to take all that `other` takes.
    pub fn covers(&self, other: &Self) -> bool {
        let has_sources = |own: &Vec<IpNet>| {
            let is_within = |range: &IpNet| own.iter().any(|wide| wide.contains(range));
            other.sources.as_ref().is_some_and(|ranges| ranges.iter().all(is_within))
        };
        self.takes_host(other.host.as_deref())
            && (self.method.is_none() || self.method == other.method)
            && self.headers.iter().all(|(name, value)| other.headers.get(name) == Some(value))
            && self.query.iter().all(|(key, value)| other.query.get(key) == Some(value))
            && self.sources.as_ref().is_none_or(has_sources)
            && self.path.covers(&other.path)
    }

    pub fn overlap(&self, other: &Self) -> Overlap {
        let host = match (self.takes_host(other.host.as_deref()), other.takes_host(self.host.as_deref())) {
            (true, _) => other.host.clone(),
            (_, true) => self.host.clone(),
            _ => return Overlap::None,
        };
        let sources = match (&self.sources, &other.sources) {
            (Some(own), Some(others)) => {
                let narrower =
                    |(a, b): (&IpNet, &IpNet)| a.contains(b).then_some(*b).or(b.contains(a).then_some(*a));
                Some(iproduct!(own, others).filter_map(narrower).unique().collect_vec())
            }
            (own, others) => own.clone().or(others.clone()),
        };
        if sources.as_ref().is_some_and(Vec::is_empty)
            || self.method.iter().zip(&other.method).any(|(own, others)| own != others)
        {
            return Overlap::None;
        }
        let path = match () {
            () if self.path.covers(&other.path) => other.path.clone(),
            () if other.path.covers(&self.path) => self.path.clone(),
            () if self.path.may_cross(&other.path) => return Overlap::Unknown,
            () => return Overlap::None,
        };
        // A request can repeat a name with another value, and a match cannot.
        if clash(&self.headers, &other.headers) || clash(&self.query, &other.query) {
            return Overlap::Unknown;
        }
        Overlap::Known(Self {
            host,
            path,
            method: self.method.clone().or(other.method.clone()),
            headers: self.headers.clone().into_iter().chain(other.headers.clone()).collect(),
            query: self.query.clone().into_iter().chain(other.query.clone()).collect(),
            sources,
        })
    }

    /// Gateway API's precedence. A higher one is tried first, and sources do not count.
    pub fn rank(&self) -> impl Ord + use<> {
        let host = std::cmp::Reverse(specificity(self.host.as_deref()));
        (host, self.path.rank(), self.method.is_some(), self.headers.len(), self.query.len())
    }

    /// The match, which has neither the host nor the sources.
    pub fn to_json(&self) -> Value {
        let header = |(name, value): (&String, &HeaderValue)| match value {
            HeaderValue::Exact(value) => json!({"name": name, "value": value}),
            HeaderValue::Regex(value) => json!({"name": name, "type": "RegularExpression", "value": value}),
        };
        json!({
            "path": self.path.to_json(),
            "method": self.method,
            "headers": list(self.headers.iter().map(header)),
            "queryParams": list(self.query.iter().map(|(name, value)| json!({"name": name, "value": value}))),
        })
    }
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} on {}", self.path.text(), self.host.as_deref().unwrap_or("any host"))
    }
}

const METHODS: [&str; 9] = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];

fn clash<T: PartialEq>(own: &BTreeMap<String, T>, others: &BTreeMap<String, T>) -> bool {
    own.iter().any(|(name, value)| others.get(name).is_some_and(|other| value != other))
}

fn is_token(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

fn unmatchable(what: &str) -> Fault {
    Fault::new(format!("a route cannot match {what}"), "change that condition, or keep the Ingress")
}
