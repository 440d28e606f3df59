//! What is wrong with an object, and how builders collect it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::{self, Write};

use albatross_api::gateway::GatewayKind;
use albatross_model::facts::{Missing, Needs};
use albatross_model::{CertificateSpec, ObjectName, TroubleKind};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Nothing is built from this version of the object.
    Refusal,
    /// The object is built, but perhaps not as its author meant.
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
pub enum ObjectKind {
    Ingress,
    Service,
    IngressClass,
    IngressClassParams,
    GlobalAccelerator,
    #[serde(untagged)]
    #[strum(transparent)]
    Gateway(GatewayKind),
}

/// The object that holds the offending text. A cluster-scoped one has an empty namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectRef {
    pub kind: ObjectKind,
    #[serde(flatten)]
    pub name: ObjectName,
}

impl ObjectRef {
    pub fn new(kind: ObjectKind, metadata: &ObjectMeta) -> Self {
        Self { kind, name: ObjectName::of(metadata) }
    }

    /// A field of this object, such as `spec.rules[0].host`.
    pub fn at(&self, path: impl Into<String>) -> Place {
        Place { object: self.clone(), field: Field::Path(path.into()), value: None }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.namespace.as_str() {
            "" => write!(f, "{} {}", self.kind, self.name.name),
            _ => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Field {
    /// The whole key. The annotation may be absent, where setting it is the fix.
    Annotation(String),
    /// From the object's root, such as `spec.rules[0].http.paths[1].path`.
    Path(String),
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation(key) => write!(f, "annotation {key}"),
            Self::Path(path) => f.write_str(path),
        }
    }
}

/// Where a problem is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub object: ObjectRef,
    pub field: Field,
    pub value: Option<String>,
}

impl Place {
    /// One value can have many problems, and each of them holds a copy.
    const KEPT_BYTES: usize = 2048;

    /// As much of a value as a problem keeps.
    pub(crate) fn excerpt(value: &str) -> String {
        value[..value.floor_char_boundary(Self::KEPT_BYTES)].to_owned()
    }

    pub fn holding(self, value: impl ToString) -> Self {
        Self { value: Some(Self::excerpt(&value.to_string())), ..self }
    }

    pub fn refusal(self, fault: Fault) -> Problem {
        self.problem(Severity::Refusal, fault)
    }

    pub fn warning(self, fault: Fault) -> Problem {
        self.problem(Severity::Warning, fault)
    }

    pub fn problem(self, severity: Severity, Fault { cause, fix }: Fault) -> Problem {
        Problem {
            severity,
            object: self.object,
            field: self.field,
            value: self.value,
            cause,
            fix,
            certificate: None,
        }
    }
}

/// What is wrong and what to do about it, wherever it may be. Both are lower-case clauses with no full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub cause: String,
    pub fix: String,
}

impl Fault {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

/// It displays as one line, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub object: ObjectRef,
    pub field: Field,
    pub value: Option<String>,
    pub cause: String,
    pub fix: String,
    /// Set if it is about a managed certificate.
    #[serde(skip)]
    pub certificate: Option<Box<(CertificateSpec, TroubleKind)>>,
}

impl Problem {
    /// How much of a value is quoted, so that the cause and the fix fit in an event.
    const QUOTED_CHARS: usize = 80;
    pub(crate) const GETS_A_503: &str = ", so its requests get a 503";

    pub fn is_refusal(&self) -> bool {
        self.severity == Severity::Refusal
    }

    /// Whether it is about a backend that does not exist, whose requests the load balancer answers itself.
    pub fn is_missing_backend(&self) -> bool {
        self.cause.ends_with(Self::GETS_A_503)
    }

    pub fn certificate_trouble(&self) -> Option<TroubleKind> {
        self.certificate.as_ref().map(|about| about.1)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.as_deref().map_or_else(String::new, |value| {
            let quoted: String = value.chars().take(Self::QUOTED_CHARS).collect();
            format!(" = '{quoted}{}'", if quoted.len() < value.len() { "..." } else { "" })
        });
        let line = format!("{}: {}{value}: {}; {}", self.object, self.field, self.cause, self.fix);
        line.chars().try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

/// Why a step that needs facts gave no result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Fault(Fault),
    Needs(Needs),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Missing> for Stop {
    fn from(missing: Missing) -> Self {
        match missing {
            Missing::Unanswered(query) => Self::Needs([query].into()),
            Missing::Refused(reason) => Self::Fault(Fault::new(
                format!("a look-up was refused: {reason}"),
                "give the controller that permission",
            )),
            Missing::Failed { cause, fix } => Self::Fault(Fault { cause, fix }),
        }
    }
}

/// Collects the problems and the open queries of one build, so that one pass finds them all.
#[derive(Debug, Default)]
pub struct Report {
    problems: RefCell<Vec<Problem>>,
    /// The positions in `problems` of those of each field and severity.
    by_field: RefCell<BTreeMap<(ObjectRef, Field, Severity), Vec<usize>>>,
    bytes: Cell<usize>,
    refused: Cell<bool>,
    needs: RefCell<Needs>,
}

impl Report {
    /// A list with a thousand bad items is no better explained by a thousand problems.
    const MAX_PER_FIELD: usize = 10;

    /// Notes a problem, once however often it is met.
    pub fn add(&self, problem: Problem) {
        self.refused.set(self.refused.get() || problem.is_refusal());
        let (mut problems, mut by_field) = (self.problems.borrow_mut(), self.by_field.borrow_mut());
        let same =
            by_field.entry((problem.object.clone(), problem.field.clone(), problem.severity)).or_default();
        if same.len() < Self::MAX_PER_FIELD && same.iter().all(|at| problems[*at] != problem) {
            same.push(problems.len());
            problems.push(problem);
        }
    }

    /// Keeps this version out of the model although nothing is wrong with it, because it waits for something.
    pub fn hold_back(&self) {
        self.refused.set(true);
    }

    /// Whether this field of an object is refused.
    pub fn refuses(&self, place: Place) -> bool {
        self.by_field.borrow().contains_key(&(place.object, place.field, Severity::Refusal))
    }

    /// Adds to the bytes that the build has read and made, by which a builder can bound its work.
    pub fn count_bytes(&self, bytes: usize) {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
    }

    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    pub fn refuse(&self, place: Place, fault: Fault) {
        self.add(place.refusal(fault));
    }

    pub fn warn(&self, place: Place, fault: Fault) {
        self.add(place.warning(fault));
    }

    /// The step's result. Without one, its fault becomes a refusal or its queries are noted.
    pub fn take<T>(&self, result: Result<T, impl Into<Stop>>, place: impl FnOnce() -> Place) -> Option<T> {
        match result.map_err(Into::into) {
            Ok(value) => return Some(value),
            Err(Stop::Fault(fault)) => self.refuse(place(), fault),
            Err(Stop::Needs(needs)) => self.needs.borrow_mut().extend(needs),
        }
        None
    }

    /// Whether nothing is refused or held back and no query is open, so far.
    pub fn is_sound(&self) -> bool {
        !self.refused.get() && self.needs.borrow().is_empty()
    }

    /// The problems found so far, whatever queries are open.
    pub fn into_problems(self) -> Vec<Problem> {
        self.problems.into_inner()
    }

    /// The problems in the order found, or the queries to answer before building again.
    pub fn finish(self) -> Result<Vec<Problem>, Needs> {
        let needs = self.needs.into_inner();
        if needs.is_empty() { Ok(self.problems.into_inner()) } else { Err(needs) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_problem_is_one_short_line_whatever_the_value_holds() {
        let object = ObjectRef { kind: ObjectKind::Ingress, name: ObjectName::new("shop", "web") };
        let place = object.at("spec.x").holding(format!("a\n\u{1b}{}", "é".repeat(500)));
        assert_eq!(
            place.refusal(Fault::new("too\nlong", "shorten it")).to_string(),
            format!(r"Ingress shop/web: spec.x = 'a\n\u{{1b}}{}...': too\nlong; shorten it", "é".repeat(77))
        );
    }
}
