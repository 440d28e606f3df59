//! `albatross plan`: what the controller would change, worked out by its own code. Nothing is written.

mod backends;
mod fields;
mod overlay;
mod report;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use albatross_controller::Trouble;
use albatross_controller::listing::Listing;
use albatross_controller::preview::Preview;
use albatross_model::{Settings, StackId};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};

use self::report::{Report, StackReport};
use crate::connect::Connection;
use crate::flags::Flags;
use crate::manifests::{self, Diagnostic, Gravity, Manifests};
use crate::render::offline;
use crate::{deployment, terminal, unsupported};

const STACKS_AT_ONCE: usize = 16;
const ERROR: u8 = 2;

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Plan as if these manifests were applied: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default", requires = "paths")]
    namespace: String,
    #[command(flatten)]
    pub deployment: deployment::Choice,
    #[arg(short, long, value_enum, default_value_t = terminal::Format::Text)]
    output: terminal::Format,
}

pub fn run(args: &Args, flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    let (manifests, mut diagnostics) = Manifests::load(&args.paths, &args.namespace);
    if manifests::gravest(&diagnostics) == Gravity::Unreadable {
        return Ok(manifests::report(&diagnostics));
    }
    let survey = survey(flags, settings, &manifests, &mut diagnostics);
    let report = tokio::runtime::Runtime::new()?.block_on(survey)?;
    terminal::emit(&match args.output {
        terminal::Format::Text => text::outline(&report),
        terminal::Format::Json => terminal::json_line(&report)?,
    })?;

    // A manifest that would be refused is an error. An object that is refused already is only reported.
    let mut has_failed = manifests::gravest(&diagnostics) == Gravity::Refused;
    for stack in &report.stacks {
        for diagnostic in stack.problems.iter().map(|problem| offline::diagnostic(&manifests, problem)) {
            has_failed |= diagnostic.gravity == Gravity::Refused && diagnostic.place.is_some();
            diagnostics.push(diagnostic);
        }
        has_failed |= stack.error.is_some();
        diagnostics.extend(
            stack.error.iter().map(|error| Diagnostic::unreadable(format!("{}: {error}", stack.stack))),
        );
    }
    manifests::report(&diagnostics);
    Ok(ExitCode::from(if has_failed { ERROR } else { report.differs().into() }))
}

async fn survey(
    flags: &Flags,
    settings: Settings,
    manifests: &Manifests,
    diagnostics: &mut Vec<Diagnostic>,
) -> anyhow::Result<Report> {
    let connection = Connection::read_only(flags, settings).await?;
    let Connection { client, settings, aws } = &connection;
    let mut listing = Listing::load(client, settings).await?;
    diagnostics.extend(overlay::apply(manifests, &mut listing));
    let unsupported = unsupported::find(client, settings).await?;
    let preview = Preview::new(client.clone(), settings.clone(), aws.clone()).await?;
    // What every stack needs is read first, so that a failure there is reported once.
    preview.inventory().stacks().await?;

    let stacks = preview.stacks(&listing);
    let style = ProgressStyle::with_template("planning {wide_bar} {pos}/{len} stacks")?;
    let progress = ProgressBar::new(stacks.len() as u64).with_style(style);
    let plan_stack = async |id: StackId| {
        let planned = async {
            let stack = preview.stack(&listing, &id).await?;
            let (plan, observed) = preview.plan(&stack).await?;
            Ok::<_, Trouble>(StackReport::new(&id, &stack, plan, observed, settings))
        };
        let report = planned.await.unwrap_or_else(|trouble| StackReport::failed(&id, &trouble));
        progress.inc(1);
        (id, report)
    };
    let stacks: Vec<_> = stream::iter(stacks).map(plan_stack).buffered(STACKS_AT_ONCE).collect().await;
    let backends = backends::report(&connection, &listing, &stacks).await;
    progress.finish_and_clear();

    let backend_group = match settings.backend_security_group {
        Some(_) => None,
        None => preview.inventory().facts().find_backend_security_group().await?,
    };
    let stacks = stacks.into_iter().map(|(_, report)| report).collect();
    Ok(Report::new(stacks, backends, backend_group.as_deref(), &unsupported, settings))
}
