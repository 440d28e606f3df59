//! `albatross render`: manifests to models, with no cluster and no AWS.

mod cloud;
pub mod describe;
mod mermaid;
pub mod offline;
pub mod placeholders;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use albatross_model::Settings;

use crate::manifests::{self, Gravity};
use crate::terminal;

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Manifests: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    surroundings: offline::Surroundings,
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    /// An outline, for people
    Text,
    /// One model a line, in upstream's form
    Json,
    /// A flowchart
    Mermaid,
}

pub fn run(args: &Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let (stacks, diagnostics) = offline::build(&args.paths, &args.surroundings, settings);
    if manifests::gravest(&diagnostics) < Gravity::Unreadable {
        terminal::emit(&match args.output {
            Format::Text => stacks.iter().map(text::outline).collect::<Vec<_>>().join("\n"),
            Format::Json => {
                stacks.iter().map(|stack| terminal::json_line(&stack.model)).collect::<Result<_, _>>()?
            }
            Format::Mermaid => mermaid::flowchart(&stacks),
        })?;
    }
    Ok(manifests::report(&diagnostics))
}
