//! The `albatross` binary: the controller, and the commands that operators run beside it.

mod daemon;
mod flags;
mod terminal;
mod unsupported;

use std::process::ExitCode;

use clap::Parser;

use crate::flags::Flags;

const BAD_USAGE: u8 = 2;

/// Turns Kubernetes Ingresses into AWS ALBs and Services into NLBs. With no command, runs the controller.
#[derive(Parser)]
#[command(name = "albatross", version, args_override_self = true)]
struct Cli {
    #[command(flatten)]
    flags: Flags,
}

fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    run(Cli::parse()).unwrap_or_else(|error| {
        terminal::diagnose(&format!("error: {}", terminal::printable(&error.to_string())));
        ExitCode::from(BAD_USAGE)
    })
}

fn run(Cli { flags }: Cli) -> anyhow::Result<ExitCode> {
    let settings = flags.settings()?;
    if let Some(word) = flags.stray.first().filter(|_| settings.cluster_name.is_empty()) {
        anyhow::bail!("there is no command {word:?}; see albatross --help");
    }
    daemon::check(&flags, &settings)?;
    Ok(daemon::run(&flags, settings))
}
