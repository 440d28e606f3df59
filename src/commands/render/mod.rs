//! `albatross render`: manifests to models, with no cluster and no AWS.

mod cloud;
mod mermaid;
pub mod offline;
pub mod placeholders;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use albatross_model::Settings;

use crate::manifests::{self, Gravity, Problems};
use crate::terminal;

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    surroundings: offline::Surroundings,
    /// An outline, one JSON model a line, a flowchart, or the problems as JSON
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Exit 1 for this too, and not only for a refusal
    #[arg(long, value_enum, value_name = "WHAT")]
    fail_on: Option<FailOn>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum FailOn {
    Warning,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Text,
    Json,
    Mermaid,
    Problems,
}

pub fn run(args: &Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let offline::Built { stacks, accelerators, diagnostics, .. } =
        offline::build(&args.paths, &args.surroundings, settings);
    let gravest = manifests::gravest(&diagnostics);
    terminal::emit(&match args.output {
        Format::Problems => terminal::json_line(&Problems::of(&diagnostics))?,
        _ if gravest == Gravity::Unreadable => String::new(),
        Format::Text => {
            let of_accelerators = accelerators.iter().map(|(name, one)| text::accelerator(name, one));
            stacks.iter().map(text::outline).chain(of_accelerators).collect::<Vec<_>>().join("\n")
        }
        Format::Json => {
            let of_accelerators =
                accelerators.iter().map(|(name, one)| terminal::json_line(&one.to_json(name)));
            stacks
                .iter()
                .map(|stack| terminal::json_line(&stack.model))
                .chain(of_accelerators)
                .collect::<Result<_, _>>()?
        }
        Format::Mermaid => mermaid::flowchart(&stacks, &accelerators),
    })?;
    let code = manifests::report(&diagnostics);
    Ok(if gravest == Gravity::Warning && args.fail_on.is_some() { ExitCode::FAILURE } else { code })
}
