//! `albatross plan`: what the controller would change, worked out by its own code. Nothing is written.

mod accelerators;
mod backends;
mod certificates;
pub mod fields;
mod gate;
mod overlay;
mod placement;
mod prune;
pub mod report;
mod scope;
pub mod survey;
mod text;
mod webhooks;

use std::path::PathBuf;
use std::process::ExitCode;

use albatross_model::Settings;
use serde::Serialize;

use self::gate::FailOn;
use self::report::Report;
use self::scope::Scope;
use crate::commands::render::offline;
use crate::flags::Flags;
use crate::manifests::{self, Diagnostic, Gravity, Manifests, Problems};
use crate::{deployment, terminal};

const ERROR: u8 = 2;

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Plan as if these manifests were applied: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, requires = "paths")]
    namespace: Option<String>,
    #[command(flatten)]
    pruning: prune::Choice,
    /// Plan every stack, or only those that the manifests touch
    #[arg(long, value_enum, default_value_t = Scope::Cluster, requires_if("input", "paths"))]
    scope: Scope,
    /// What exits 1; separate several with commas
    #[arg(long, value_enum, value_name = "WHAT", value_delimiter = ',', default_value = "change")]
    fail_on: Vec<FailOn>,
    #[command(flatten)]
    pub deployment: deployment::Choice,
    /// An outline, the whole plan as JSON, or only its problems as JSON
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Text,
    Json,
    Problems,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    problems: Problems<'a>,
}

pub fn run(args: &Args, flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    let (manifests, mut diagnostics) =
        Manifests::load(&args.paths, args.namespace.as_deref().unwrap_or("default"));
    if manifests::gravest(&diagnostics) == Gravity::Unreadable {
        if args.output == Format::Problems {
            terminal::emit(&terminal::json_line(&Problems::of(&diagnostics))?)?;
        }
        return Ok(manifests::report(&diagnostics));
    }
    let survey = survey::run(args, flags, settings, &manifests, &mut diagnostics);
    let report = tokio::runtime::Runtime::new()?.block_on(survey)?;
    for stack in &report.stacks {
        diagnostics.extend(stack.problems.iter().map(|problem| offline::diagnostic(&manifests, problem)));
        diagnostics.extend(
            stack.error.iter().map(|error| Diagnostic::unreadable(format!("{}: {error}", stack.stack))),
        );
    }
    let problems = Problems::of(&diagnostics);
    terminal::emit(&match args.output {
        Format::Text => text::outline(&report),
        Format::Json => terminal::json_line(&Json { report: &report, problems })?,
        Format::Problems => terminal::json_line(&problems)?,
    })?;
    manifests::report(&diagnostics);

    // A manifest that would be refused is an error. An object that is in the cluster already is not.
    let is_error = |one: &Diagnostic| {
        one.gravity == Gravity::Unreadable || one.gravity == Gravity::Refused && one.place.is_some()
    };
    Ok(ExitCode::from(match diagnostics.iter().any(is_error) {
        true => ERROR,
        false => gate::fails(&args.fail_on, &report, &diagnostics).into(),
    }))
}
