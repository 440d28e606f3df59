//! Which requests a rule's conditions take, compared with another's.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use albatross_model::{Condition, Patterns};
use ipnet::Ipv4Net;
use itertools::{Itertools, iproduct};
use regex::{Regex, RegexBuilder};
use wildmatch::WildMatch;

/// Bounds the time and the memory that one regular expression takes. A larger one is not understood.
const MAX_REGEX_BYTES: usize = 1 << 15;
/// Twice the rules that an ALB has by default. Further regular expressions are not understood.
const MAX_REGEXES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Host,
    Path,
}

/// One alternative for the host or the path.
#[derive(Clone)]
pub(super) struct Pattern {
    part: Part,
    text: String,
    is_regex: bool,
    /// The rule has no condition on this part.
    is_implied: bool,
    /// What all that it matches has in common: the start of a path, or the end of a host.
    fixed: String,
    /// Whatever matches both of these is taken to match all that the pattern does.
    samples: [String; 2],
    regex: OnceCell<Option<Regex>>,
}

impl Pattern {
    fn new(part: Part, text: &str, is_regex: bool) -> Self {
        let text = if part == Part::Host && !is_regex { text.to_lowercase() } else { text.to_owned() };
        let wildcard = match (is_regex, part) {
            (false, Part::Path) if text == "*" => "/*".to_owned(),
            (false, _) => text.clone(),
            (true, Part::Host) => "*".to_owned(),
            (true, Part::Path) => format!("{}*", literal_start(&text).unwrap_or("/")),
        };
        let fixed = match part {
            Part::Host => wildcard.rsplit(['*', '?']).next(),
            Part::Path if is_regex => literal_start(&text),
            Part::Path => text.split(['*', '?']).next(),
        };
        let fillers = match part {
            Part::Host => [("q", "q"), ("z9.q-7x", "7")],
            Part::Path => [("", "q"), ("~Z9/;q.7x", "7")],
        };
        Self {
            part,
            is_regex,
            is_implied: false,
            fixed: fixed.unwrap_or_default().to_owned(),
            samples: fillers.map(|(many, one)| wildcard.replace('*', many).replace('?', one)),
            regex: OnceCell::new(),
            text,
        }
    }

    pub fn host(text: &str, is_regex: bool) -> Self {
        Self::new(Part::Host, text, is_regex)
    }

    pub fn fixed(&self) -> &str {
        &self.fixed
    }

    fn all(part: Part, patterns: Option<&Patterns>) -> Vec<Self> {
        let plain =
            patterns.iter().flat_map(|all| &all.values).sorted().map(|text| Self::new(part, text, false));
        let regexes = patterns.iter().flat_map(|all| &all.regex_values).sorted();
        let all: Vec<_> = plain.chain(regexes.map(|text| Self::new(part, text, true))).collect();
        if all.is_empty() { vec![Self { is_implied: true, ..Self::new(part, "*", false) }] } else { all }
    }

    fn has_fixed_part(&self, text: &str) -> bool {
        if self.part == Part::Host { text.ends_with(&self.fixed) } else { text.starts_with(&self.fixed) }
    }

    pub fn is_literal(&self) -> bool {
        !self.is_regex && self.fixed == self.text
    }

    /// Whether it matches all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        if (self.is_regex, &self.text) == (other.is_regex, &other.text)
            || (!self.is_regex && matches!(&*self.text, "*" | "/*"))
        {
            return true;
        }
        if self.is_literal() || !other.samples.iter().all(|sample| self.has_fixed_part(sample)) {
            return false;
        }
        if !self.is_regex {
            let compiled = WildMatch::new(&self.text);
            return other.samples.iter().all(|sample| compiled.matches(sample));
        }
        self.regex().is_some_and(|regex| other.samples.iter().all(|sample| regex.is_match(sample)))
    }

    fn regex(&self) -> Option<&Regex> {
        let compile = || {
            let mut builder = RegexBuilder::new(&self.text);
            builder.case_insensitive(self.part == Part::Host).size_limit(MAX_REGEX_BYTES).build().ok()
        };
        self.regex.get_or_init(compile).as_ref()
    }

    /// Whether no host can match both. That is never so for a regular expression which is not understood.
    pub fn excludes_host(&self, other: &Self) -> bool {
        fn start(one: &Pattern) -> &str {
            one.text.split(['*', '?']).next().filter(|_| !one.is_regex).unwrap_or_default()
        }
        let is_understood = |one: &Self| !one.is_regex || one.regex().is_some();
        let starts_differ = !start(self).starts_with(start(other)) && !start(other).starts_with(start(self));
        starts_differ || !self.overlaps(other) && is_understood(self) && is_understood(other)
    }

    /// Whether some text may match both.
    fn overlaps(&self, other: &Self) -> bool {
        match (self.is_literal(), other.is_literal()) {
            (true, _) => other.covers(self),
            (_, true) => self.covers(other),
            _ => self.has_fixed_part(&other.fixed) || other.has_fixed_part(&self.fixed),
        }
    }
}

/// The text that a regular expression demands at the start of a path, if it plainly demands one.
fn literal_start(regex: &str) -> Option<&str> {
    let rest = regex.strip_prefix('^').filter(|rest| rest.starts_with('/') && !rest.contains('|'))?;
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"/-_".contains(c)).unwrap_or(rest.len());
    let is_last_optional = rest[end..].starts_with(['*', '?', '{']);
    Some(&rest[..end - usize::from(is_last_optional)]).filter(|start| !start.is_empty())
}

/// The requests that one rule takes.
#[derive(Clone)]
pub(super) struct Matcher {
    hosts: Vec<Pattern>,
    paths: Vec<Pattern>,
    /// The conditions on anything else, sorted.
    others: Vec<Condition>,
}

/// The requests for one of a rule's hosts and one of its paths.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    host: &'a Pattern,
    path: &'a Pattern,
    others: &'a [Condition],
}

impl Matcher {
    pub fn of(conditions: &[Condition]) -> Self {
        let others = other_conditions(conditions).filter(|one| !takes_every_source(one)).cloned().map(sorted);
        Self {
            hosts: Pattern::all(Part::Host, hosts(conditions)),
            paths: Pattern::all(Part::Path, paths(conditions)),
            others: others.sorted().collect(),
        }
    }

    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        iproduct!(&self.hosts, &self.paths).map(|(host, path)| Case { host, path, others: &self.others })
    }

    pub fn takes(&self, case: Case) -> bool {
        self.others.iter().all(|condition| case.others.contains(condition))
            && self.hosts.iter().any(|host| host.covers(case.host))
            && self.paths.iter().any(|path| path.covers(case.path))
    }

    /// Whether it takes every request that `other` would.
    pub fn covers(&self, other: &Self) -> bool {
        other.cases().all(|case| self.takes(case))
    }

    /// Whether some request may meet both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let any = |own: &[Pattern], others: &[Pattern]| iproduct!(own, others).any(|(a, b)| a.overlaps(b));
        any(&self.hosts, &other.hosts) && any(&self.paths, &other.paths)
    }

    /// The conditions for those of its own paths that `wider` takes, on the hosts that both have.
    pub fn part_taken_by(&self, wider: &Self) -> Option<Vec<Condition>> {
        let paths = self.paths.iter().filter(|path| wider.paths.iter().any(|theirs| theirs.covers(path)));
        let paths = patterns(paths)?;
        let hosts = iproduct!(&self.hosts, &wider.hosts).filter_map(|(own, theirs)| {
            if theirs.covers(own) { Some(own) } else { own.covers(theirs).then_some(theirs) }
        });
        let hosts = patterns(hosts)?;
        let mut all: Vec<_> = self.others.iter().chain(&wider.others).cloned().sorted().dedup().collect();
        all.extend((hosts != Patterns::default()).then_some(Condition::HostHeader { config: hosts }));
        let paths = if paths == Patterns::default() { Patterns::wildcards(["/*"]) } else { paths };
        all.push(Condition::PathPattern { config: paths });
        Some(all)
    }
}

/// Unset if there is no pattern, and empty if one of them stands for no condition.
fn patterns<'a>(all: impl Iterator<Item = &'a Pattern>) -> Option<Patterns> {
    let all: Vec<_> = all.unique_by(|one| (one.is_regex, &one.text)).collect();
    let texts = |is_regex: bool| {
        all.iter()
            .filter(|one| one.is_regex == is_regex && !one.is_implied)
            .map(|one| one.text.clone())
            .collect()
    };
    (!all.is_empty()).then(|| Patterns { regex_values: texts(true), values: texts(false) })
}

/// The conditions in one form, however their lists are ordered.
pub(crate) fn canonical(conditions: &[Condition]) -> Vec<Condition> {
    conditions.iter().cloned().map(sorted).sorted().collect()
}

fn sorted(mut condition: Condition) -> Condition {
    let sort = |patterns: &mut Patterns| {
        patterns.values.sort();
        patterns.regex_values.sort();
    };
    match &mut condition {
        Condition::HostHeader { config } | Condition::PathPattern { config } => sort(config),
        Condition::HttpHeader { config } => sort(&mut config.patterns),
        Condition::HttpRequestMethod { config } | Condition::SourceIp { config } => config.values.sort(),
        Condition::QueryString { config } => config.values.sort(),
        Condition::Unknown { .. } => {}
    }
    condition
}

fn takes_every_source(condition: &Condition) -> bool {
    let Condition::SourceIp { config } = condition else { return false };
    let ranges = config.values.iter().filter_map(|cidr| cidr.parse::<Ipv4Net>().ok()).collect();
    Ipv4Net::aggregate(&ranges).iter().any(|range| range.prefix_len() == 0)
}

pub(super) fn hosts(conditions: &[Condition]) -> Option<&Patterns> {
    conditions
        .iter()
        .find_map(|one| if let Condition::HostHeader { config } = one { Some(config) } else { None })
}

pub(super) fn paths(conditions: &[Condition]) -> Option<&Patterns> {
    conditions
        .iter()
        .find_map(|one| if let Condition::PathPattern { config } = one { Some(config) } else { None })
}

/// The conditions on anything but the host and the path.
pub(super) fn other_conditions(conditions: &[Condition]) -> impl Iterator<Item = &Condition> {
    conditions
        .iter()
        .filter(|one| !matches!(one, Condition::HostHeader { .. } | Condition::PathPattern { .. }))
}

type ByPath<'a> = BTreeMap<&'a str, Vec<usize>>;

/// Finds the rules that may take a case without comparing it with every rule.
#[derive(Default)]
pub(super) struct Index<'a> {
    /// By the first other condition, the host's fixed end and the path's fixed start.
    rules: BTreeMap<(Option<&'a Condition>, &'a str), ByPath<'a>>,
    regexes: usize,
}

impl<'a> Index<'a> {
    /// Knows each rule by its position.
    pub fn of(matchers: impl IntoIterator<Item = &'a Matcher>) -> Self {
        let mut index = Self::default();
        matchers.into_iter().enumerate().for_each(|(at, matcher)| index.insert(at, matcher));
        index
    }

    pub fn insert(&mut self, at: usize, matcher: &'a Matcher) {
        let regexes = matcher.hosts.iter().chain(&matcher.paths).filter(|one| one.is_regex).count();
        self.regexes += regexes;
        if regexes > 0 && self.regexes > MAX_REGEXES {
            return;
        }
        for Case { host, path, others } in matcher.cases() {
            let domain = match host.is_literal() {
                true => &host.fixed,
                false => host.fixed.find('.').map_or("", |dot| &host.fixed[dot..]),
            };
            self.rules.entry((others.first(), domain)).or_default().entry(&path.fixed).or_default().push(at);
        }
    }

    /// Every rule that takes the case, and maybe some more, in no order and with repeats.
    pub fn candidates(&self, case: Case<'a>) -> impl Iterator<Item = usize> {
        let (host, path) = (case.host.samples[0].as_str(), case.path.samples[0].as_str());
        let domains = host.match_indices('.').map(|(dot, _)| &host[dot..]).chain([host, ""]);
        let conditions = case.others.iter().map(Some).chain([None]);
        let by_path = iproduct!(conditions, domains.collect_vec()).filter_map(|key| self.rules.get(&key));
        let starts = move || (0..=path.len()).filter_map(move |end| path.get(..end));
        by_path.flat_map(move |by_path| starts().filter_map(|start| by_path.get(start))).flatten().copied()
    }

    /// Every rule that covers `matcher`, and maybe some more.
    pub fn candidates_for(&self, matcher: &'a Matcher) -> impl Iterator<Item = usize> {
        matcher.cases().take(1).flat_map(|case| self.candidates(case))
    }
}
