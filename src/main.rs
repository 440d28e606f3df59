//! The `albatross` binary: the controller, and the commands that operators run beside it.

mod admission;
mod commands;
mod connect;
mod daemon;
mod deployment;
mod describe;
mod flags;
mod help;
mod manifests;
mod named;
mod origins;
mod probes;
mod terminal;

use std::process::ExitCode;

use albatross_model::Settings;
use albatross_runtime::error_chain;
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::{completion, convert, doctor, explain, gc, plan, render, status};
use crate::flags::Flags;

const BAD_USAGE: u8 = 2;
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (commit ", env!("BUILT_FROM_COMMIT"), ")");

/// Turns Kubernetes Ingresses, Services and Gateways into AWS ALBs and NLBs. With no command, runs the controller.
#[derive(Parser)]
#[command(name = "albatross", version = VERSION, args_override_self = true, subcommand_precedence_over_arg = true)]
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
    /// Show what the controller would change in AWS now, or with some manifests applied
    Plan(plan::Args),
    /// Show which listener, rule, Ingress or route, and targets get a request, or what one object serves
    Explain(Box<explain::Args>),
    /// Show whether each Ingress and Service is applied, and why not
    Status(status::Args),
    /// Check the cluster, the network and the permissions
    Doctor(doctor::Args),
    /// List what load balancing has left behind in AWS, and delete it with --delete
    Gc(gc::Args),
    /// Rewrite the Ingresses of ingress-nginx as ours, or ours as Gateways, with no cluster and no AWS
    Convert(convert::Args),
    /// Print a script that makes a shell complete commands and flags
    Completion(completion::Args),
}

fn main() -> ExitCode {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let matches = help::as_asked(Cli::command()).get_matches();
    run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())).unwrap_or_else(|error| {
        terminal::diagnose(&format!("error: {}", terminal::printable(&error_chain(error.as_ref()))));
        let is_forbidden = |cause: &(dyn std::error::Error + 'static)| {
            matches!(cause.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
        };
        if error.chain().any(is_forbidden) {
            terminal::diagnose("help: ask for the roles in config/read-only/rbac.yaml, which have the rights that commands need");
        }
        ExitCode::from(BAD_USAGE)
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let Cli { flags, command } = with_deployment_flags(cli)?;
    let settings = flags.settings()?;
    match command {
        None => control(&flags, settings),
        Some(Command::Render(args)) => render::run(&args, &settings),
        Some(Command::Plan(args)) => plan::run(&args, &flags, settings),
        Some(Command::Explain(args)) => explain::run(&args, &flags, settings),
        Some(Command::Status(args)) => status::run(&args, &flags, &settings),
        Some(Command::Doctor(args)) => doctor::run(&args, &flags, settings),
        Some(Command::Gc(args)) => gc::run(&args, &flags, settings),
        Some(Command::Convert(args)) => convert::run(&args, &settings),
        Some(Command::Completion(args)) => completion::run(&args, help::whole(Cli::command())),
    }
}

/// Reads the command line again after the running controller's flags, for the commands that want those.
fn with_deployment_flags(cli: Cli) -> anyhow::Result<Cli> {
    let choice = match &cli.command {
        Some(Command::Plan(args)) => Some(&args.deployment),
        Some(Command::Explain(args)) => args.deployment(),
        Some(Command::Doctor(args)) => Some(&args.deployment),
        Some(Command::Gc(args)) => args.deployment(),
        _ => None,
    };
    let Some(choice) = choice else { return Ok(cli) };
    let inherited = tokio::runtime::Runtime::new()?.block_on(choice.arguments(&cli.flags))?;
    let mut typed = std::env::args_os();
    let arguments = typed.next().into_iter().chain(inherited.into_iter().map(Into::into)).chain(typed);
    Cli::try_parse_from(arguments).map_err(|error| {
        let cause = error.to_string().lines().next().unwrap_or_default().replace("error: ", "");
        anyhow::anyhow!("the Deployment's flags cannot be used: {cause}")
    })
}

fn control(flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    // Upstream ignores stray words, but a mistyped command must not start a controller that writes.
    let cli = Cli::command();
    let is_like_a_command = |word: &str| {
        cli.get_subcommands().any(|known| strsim::jaro(known.get_name(), &word.to_lowercase()) > 0.7)
    };
    let is_first =
        |word: &str| std::env::args_os().nth(1).is_some_and(|first| first == word) && !word.contains('/');
    if let Some(word) = flags.stray.iter().find(|word| is_like_a_command(word) || is_first(word)) {
        anyhow::bail!("there is no command {word:?}; see albatross --help");
    }
    daemon::check(flags, &settings)?;
    Ok(daemon::run(flags, settings))
}
