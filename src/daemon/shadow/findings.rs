//! Tells what lasts from what the leading controller is about to mend.
//!
//! A finding lasts once two plans in a row have it, with the same values.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::commands::plan::fields::FieldChange;
use crate::commands::plan::report::{Effect, Report, StackReport};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A write, or one that would be held.
    Change,
    Refusal,
    Unchecked,
    Notice,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub kind: Kind,
    pub stack: String,
    /// The action and its resource, the object, or the message.
    pub subject: String,
    pub field: Option<FieldChange>,
}

#[derive(Debug, PartialEq)]
pub enum News {
    /// With words that may differ from plan to plan, as an error's do.
    Lasts(Finding, String),
    Ended {
        stack: String,
        subject: String,
    },
}

#[derive(Default)]
pub struct Findings {
    /// Those of the last plan, each with whether it lasts.
    seen: BTreeMap<Finding, bool>,
    plans: usize,
}

impl Findings {
    /// Takes in a new plan, and returns what has not been said yet.
    pub fn update(&mut self, report: &Report) -> Vec<News> {
        let (mut earlier, mut news) = (std::mem::take(&mut self.seen), Vec::new());
        for (finding, detail) in of_report(report) {
            let did_last = earlier.remove(&finding);
            news.extend((did_last == Some(false)).then(|| News::Lasts(finding.clone(), detail)));
            self.seen.insert(finding, did_last.is_some());
        }
        // What could not be planned has not been mended.
        let failed = report.stacks.iter().filter(|stack| stack.error.is_some());
        let failed: BTreeSet<_> = failed.map(|stack| &stack.stack).collect();
        let left_out: BTreeSet<_> =
            report.stacks.iter().flat_map(|stack| stack.left_out.keys()).map(ToString::to_string).collect();
        let is_of_left_out = |one: &Finding| {
            let binding = one.subject.split_once(" of TargetGroupBinding ").map(|(_, name)| name);
            one.kind == Kind::Change && binding.is_some_and(|name| left_out.contains(name))
        };
        self.seen.extend(earlier.extract_if(.., |one, _| failed.contains(&one.stack) || is_of_left_out(one)));

        let staying: BTreeSet<_> = self.lasting().map(|one| (&one.stack, &one.subject)).collect();
        let ended =
            earlier.iter().filter(|(_, did_last)| **did_last).map(|(one, _)| (&one.stack, &one.subject));
        let ended = ended.filter(|one| !staying.contains(one)).dedup();
        news.extend(
            ended.map(|(stack, subject)| News::Ended { stack: stack.clone(), subject: subject.clone() }),
        );
        self.plans += 1;
        news
    }

    /// How many subjects of this kind have a finding that lasts. Unset until two plans could be compared.
    pub fn count(&self, kind: Kind) -> Option<usize> {
        let of_kind = self.lasting().filter(|one| one.kind == kind);
        // An object can be refused by two stacks.
        let subjects = of_kind.map(|one| ((kind != Kind::Refusal).then_some(&one.stack), &one.subject));
        (self.plans > 1).then(|| subjects.unique().count())
    }

    fn lasting(&self) -> impl Iterator<Item = &Finding> {
        self.seen.iter().filter(|(_, lasts)| **lasts).map(|(finding, _)| finding)
    }
}

fn of_report(report: &Report) -> BTreeMap<Finding, String> {
    report.stacks.iter().flat_map(of_stack).collect()
}

fn of_stack(stack: &StackReport) -> Vec<(Finding, String)> {
    let mut found = Vec::new();
    let mut add = |kind, subject: String, field: Option<&FieldChange>, detail: String| {
        found.push((Finding { kind, stack: stack.stack.clone(), subject, field: field.cloned() }, detail));
    };
    for step in stack.changes.iter().filter(|step| step.effect != Effect::Wait) {
        let fields = step.fields.iter().map(Some).chain(step.fields.is_empty().then_some(None));
        for field in fields {
            add(Kind::Change, format!("{} {}", step.action, step.resource), field, step.owners.join(", "));
        }
    }
    stack.holds.iter().for_each(|hold| add(Kind::Change, format!("held: {hold}"), None, String::new()));
    let refusals = stack.problems.iter().filter(|problem| problem.is_refusal());
    for (object, problems) in refusals.into_group_map_by(|problem| &problem.object) {
        add(Kind::Refusal, object.to_string(), None, problems.iter().join(" | "));
    }
    stack.error.iter().for_each(|error| add(Kind::Unchecked, stack.stack.clone(), None, error.clone()));
    for (binding, why) in &stack.left_out {
        add(Kind::Unchecked, format!("TargetGroupBinding {binding}"), None, why.clone());
    }
    let warnings = stack.problems.iter().filter(|problem| !problem.is_refusal()).map(ToString::to_string);
    warnings.chain(stack.notices.clone()).for_each(|notice| add(Kind::Notice, notice, None, String::new()));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::plan::report::Step;

    fn report(stack: StackReport) -> Report {
        Report {
            stacks_checked: 1,
            stacks: vec![stack],
            unsupported: [],
            placement: Vec::new(),
            pruned: Vec::new(),
        }
    }

    /// A plan that registers these targets.
    fn registering(targets: &[&str]) -> Report {
        let field = |target: &&str| FieldChange {
            field: "target".into(),
            before: None,
            after: Some(target.to_string()),
        };
        let step = Step::unowned("RegisterTargets", "of web".into(), false);
        let mut stack = StackReport::titled("shop");
        stack.changes.extend(
            (!targets.is_empty()).then(|| Step { fields: targets.iter().map(field).collect(), ..step }),
        );
        report(stack)
    }

    fn failing(error: &str) -> Report {
        let mut stack = StackReport::titled("shop");
        stack.error = Some(error.to_owned());
        report(stack)
    }

    /// What each plan leads to: the news in short, then the counts of changes and of what is unchecked.
    fn outcomes(plans: &[Report]) -> Vec<String> {
        let mut findings = Findings::default();
        let brief = |news: &News| match news {
            News::Lasts(Finding { field: Some(field), .. }, _) => field.after.clone().unwrap(),
            News::Lasts(_, detail) => detail.clone(),
            News::Ended { .. } => "ended".to_owned(),
        };
        let outcome = |plan| {
            let news = findings.update(plan).iter().map(brief).join(" ");
            let counts = [Kind::Change, Kind::Unchecked].map(|kind| findings.count(kind));
            format!("{news}:{}", counts.iter().flatten().join(","))
        };
        plans.iter().map(outcome).collect()
    }

    #[test]
    fn what_the_next_plan_no_longer_has_is_never_reported() {
        let plans = [&["a"][..], &["b"], &[], &["b"]].map(registering);
        assert_eq!(outcomes(&plans), [":", ":0,0", ":0,0", ":0,0"]);
    }

    #[test]
    fn a_field_that_lasts_is_said_once_although_others_come_and_go_beside_it() {
        let plans = [&["a", "x"][..], &["a", "y"], &["a", "b"], &["a", "b"], &["b"], &[]].map(registering);
        assert_eq!(outcomes(&plans), [":", "a:1,0", ":1,0", "b:1,0", ":1,0", "ended:0,0"]);
    }

    #[test]
    fn a_stack_that_cannot_be_planned_keeps_its_findings_and_is_counted_whatever_the_errors_words() {
        let plans =
            [registering(&["a"]), registering(&["a"]), failing("one"), failing("two"), registering(&["a"])];
        assert_eq!(outcomes(&plans), [":", "a:1,0", ":1,0", "two:1,1", "ended:1,0"]);
    }
}
