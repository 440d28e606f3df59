//! The `albatross` binary: the controller, and the commands that operators run beside it.

mod connect;
mod daemon;
mod explain;
mod flags;
mod manifests;
mod render;
mod terminal;
mod unsupported;

use std::process::ExitCode;

use albatross_model::Settings;
use clap::Parser;

use crate::flags::Flags;

const BAD_USAGE: u8 = 2;

/// Turns Kubernetes Ingresses into AWS ALBs and Services into NLBs. With no command, runs the controller.
#[derive(Parser)]
#[command(name = "albatross", version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the AWS resources that manifests stand for, with no cluster and no AWS
    Render(render::Args),
    /// Show which listener, rule, Ingress and targets get a request
    Explain(explain::Args),
}

fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    run(Cli::parse()).unwrap_or_else(|error| {
        terminal::diagnose(&format!("error: {}", terminal::printable(&error.to_string())));
        ExitCode::from(BAD_USAGE)
    })
}

fn run(Cli { flags, command }: Cli) -> anyhow::Result<ExitCode> {
    let settings = flags.settings()?;
    match command {
        None => control(&flags, settings),
        Some(Command::Render(args)) => render::run(&args, &settings),
        Some(Command::Explain(args)) => explain::run(&args, &flags, settings),
    }
}

fn control(flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    if let Some(word) = flags.stray.first().filter(|_| settings.cluster_name.is_empty()) {
        anyhow::bail!("there is no command {word:?}; see albatross --help");
    }
    daemon::check(flags, &settings)?;
    Ok(daemon::run(flags, settings))
}
