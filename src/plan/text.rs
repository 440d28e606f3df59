//! A plan for people.

use console::{StyledObject, style};

use super::fields::FieldChange;
use super::report::{Effect, Report, StackReport, Step};
use crate::terminal::printable;

/// A longer field name pushes its own value out, not the others'.
const WIDEST_FIELD: usize = 40;

pub fn outline(report: &Report) -> String {
    let mut lines = Vec::new();
    for stack in report.stacks.iter().filter(|stack| stack.has_outline()) {
        write_stack(&mut lines, stack);
        lines.push(String::new());
    }
    let lacking = report.unsupported.iter();
    lines.extend(
        lacking.map(|feature| format!("{} {}", style("Not supported:").red().bold(), printable(feature))),
    );
    lines.push(summary(report));
    lines.join("\n") + "\n"
}

fn write_stack(lines: &mut Vec<String>, stack: &StackReport) {
    lines.push(style(printable(&stack.stack)).bold().to_string());
    lines.extend(
        stack.holds.iter().map(|hold| format!("  {} {}", style("held:").red().bold(), printable(hold))),
    );
    lines.extend(
        stack.notices.iter().map(|notice| format!("  {} {}", style("note:").yellow(), printable(notice))),
    );
    for step in &stack.changes {
        lines.push(heading(step, &stack.stack));
        let widths = step.fields.iter().map(|change| change.field.chars().count());
        let width = widths.filter(|width| *width <= WIDEST_FIELD).max().unwrap_or_default();
        lines.extend(step.fields.iter().map(|change| field(change, width)));
    }
}

fn sign(effect: Effect) -> StyledObject<&'static str> {
    match effect {
        Effect::Create => style("+").green(),
        Effect::Change => style("~").yellow(),
        Effect::Delete => style("-").red(),
        Effect::Wait => style(".").dim(),
    }
}

fn heading(step: &Step, stack: &str) -> String {
    let mut line =
        format!("  {} {} {}", sign(step.effect), style(step.action).bold(), printable(&step.resource));
    // Outside a group, the stack's own name says whose it is.
    if matches!(step.ingresses.as_slice(), [only] if !stack.ends_with(only.as_str())) {
        line += &format!("  (Ingress {})", printable(&step.ingresses.join(", ")));
    }
    if step.destructive {
        line += &format!("  {}", style("[destructive]").red().bold());
    }
    line
}

fn field(change: &FieldChange, width: usize) -> String {
    let (effect, value) = match (&change.before, &change.after) {
        (Some(before), Some(after)) => (Effect::Change, format!("{before}  ->  {after}")),
        (Some(before), None) => (Effect::Delete, before.clone()),
        (None, after) => (Effect::Create, after.clone().unwrap_or_default()),
    };
    format!("      {} {:width$}  {}", sign(effect), printable(&change.field), printable(&value))
}

fn summary(report: &Report) -> String {
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let stacks = || report.stacks.iter();
    let writes = || stacks().flat_map(|stack| &stack.changes).filter(|step| step.effect != Effect::Wait);
    let refusals = stacks().flat_map(|stack| &stack.problems).filter(|problem| problem.is_refusal());
    let refused: std::collections::BTreeSet<_> = refusals.map(|problem| &problem.object).collect();
    let mut parts = vec![match writes().count() {
        0 => "No changes".to_owned(),
        count => counted(count, "change"),
    }];
    for (count, what) in [
        (writes().filter(|step| step.destructive).count(), "destructive"),
        (stacks().map(|stack| stack.holds.len()).sum(), "held"),
        (refused.len(), "refused"),
        (stacks().filter(|stack| stack.error.is_some()).count(), "not planned"),
    ] {
        parts.extend((count > 0).then(|| format!("{count} {what}")));
    }
    format!("{}; {} checked.", parts.join(", "), counted(report.stacks_checked, "stack"))
}
