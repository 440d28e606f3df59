//! A plan for people.

use console::{StyledObject, style};
use itertools::Itertools;

use super::fields::FieldChange;
use super::report::{Effect, Report, StackReport, Step};
use crate::terminal::{printable, some_of};

/// A longer field name pushes its own value out, not the others'.
const WIDEST_FIELD: usize = 40;
/// How many Ingresses a line of the placement names.
const NAMED: usize = 5;

pub fn outline(report: &Report) -> String {
    let mut lines = Vec::new();
    for stack in report.stacks.iter().filter(|stack| stack.has_outline()) {
        write_stack(&mut lines, stack);
        lines.push(String::new());
    }
    lines.extend(
        report.pruned.iter().map(|object| format!("{} {}", style("Pruned:").red().bold(), printable(object))),
    );
    for alb in &report.placement {
        let mut line = format!("{} serves {} of the group's Ingresses", alb.stack, alb.ingresses.len());
        for (what, names) in
            [("new", &alb.new), ("moving here", &alb.moving)].into_iter().filter(|(_, all)| !all.is_empty())
        {
            line += &format!("; {what}: {}", some_of(names, NAMED));
        }
        lines.push(format!("{} {}", style("Placement:").bold(), printable(&line)));
    }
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
    lines.extend(stack.frozen.iter().map(|object| {
        let outcome = "keeps what is live, and no edit of it is applied until it is corrected";
        format!("  {} {} {outcome}", style("refused:").red().bold(), printable(object))
    }));
    if !stack.queued.is_empty() {
        let owners = printable(&stack.paused_by.join(", "));
        let label = style("queued:").red().bold();
        lines.push(format!("  {label} these changes wait until albatross/paused is removed from {owners}"));
    }
    for step in stack.steps() {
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
    // The stack's heading already names an Ingress outside a group, or a Gateway.
    if let Ok(only) = step.owners.iter().filter(|owner| *owner != stack).exactly_one() {
        line += &format!("  ({})", printable(only));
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
    let is_write = |step: &&Step| step.effect != Effect::Wait;
    let writes = stacks().flat_map(|stack| &stack.changes).filter(is_write).count();
    let queued = stacks().flat_map(|stack| &stack.queued).filter(is_write).count();
    let refusals = stacks().flat_map(|stack| &stack.problems).filter(|problem| problem.is_refusal());
    let refused: std::collections::BTreeSet<_> = refusals.map(|problem| &problem.object).collect();
    let mut parts = vec![match writes {
        0 if queued == 0 => "No changes".to_owned(),
        count => counted(count, "change"),
    }];
    for (count, what) in [
        (queued, "queued by a pause"),
        (
            stacks().flat_map(StackReport::steps).filter(is_write).filter(|step| step.destructive).count(),
            "destructive",
        ),
        (stacks().map(|stack| stack.holds.len()).sum(), "held"),
        (refused.len(), "refused"),
        (stacks().filter(|stack| stack.error.is_some()).count(), "not planned"),
    ] {
        parts.extend((count > 0).then(|| format!("{count} {what}")));
    }
    format!("{}; {} checked.", parts.join(", "), counted(report.stacks_checked, "stack"))
}
