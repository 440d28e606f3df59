//! Decides whether a plan fails a check.

use super::report::Report;
use crate::manifests::{self, Diagnostic, Gravity};

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
pub enum FailOn {
    Warning,
    Destructive,
    Change,
}

/// What would not be served at all fails whatever is asked for.
pub fn fails(asked: &[FailOn], report: &Report, diagnostics: &[Diagnostic]) -> bool {
    let is_met = |condition: &FailOn| {
        let mut stacks = report.stacks.iter();
        match condition {
            FailOn::Warning => {
                manifests::gravest(diagnostics) >= Gravity::Warning || stacks.any(|stack| stack.has_warnings)
            }
            // A change is held because it may cut traffic.
            FailOn::Destructive => {
                stacks.any(|stack| !stack.holds.is_empty() || stack.steps().any(|step| step.destructive))
            }
            FailOn::Change => stacks.any(|stack| !stack.holds.is_empty() || stack.steps().next().is_some()),
        }
    };
    report.stacks.iter().any(|stack| !stack.frozen.is_empty()) || asked.iter().any(is_met)
}
