//! Reads the cluster and AWS, and plans each stack.

use albatross_api::gateway::GatewayKind;
use albatross_controller::binding::Watches;
use albatross_controller::preview::Preview;
use albatross_controller::{PassError, listing, orphans};
use albatross_model::facts::Query;
use albatross_model::{Settings, StackId};
use albatross_translate::{Listing, Objects, Snapshot};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use super::report::{Report, StackReport, Step};
use super::scope::{Scope, Touched};
use super::{Args, accelerators, backends, certificates, overlay, placement, webhooks};
use crate::connect::Connection;
use crate::flags::Flags;
use crate::manifests::{Diagnostic, Gravity, Manifests};
use crate::{describe, probes};

const STACKS_AT_ONCE: usize = 16;

pub async fn run(
    args: &Args,
    flags: &Flags,
    settings: Settings,
    manifests: &Manifests,
    diagnostics: &mut Vec<Diagnostic>,
) -> anyhow::Result<Report> {
    let connection = Connection::read_only(flags, settings).await?;
    let Connection { client, settings, .. } = &connection;
    let mut before = listing::load(client, settings).await?;
    if before.listing(GatewayKind::Gateway) == Listing::Forbidden {
        let message = "the cluster's Gateways, if it has any, are not planned: you may not list them";
        diagnostics.push(Diagnostic::new(Gravity::Warning, message));
    }
    let mut objects = before.clone();
    diagnostics.extend(overlay::apply(manifests, &mut objects, settings));
    diagnostics.extend(webhooks::claim_services(client, manifests, (&before, &mut objects), settings).await?);
    diagnostics.extend(webhooks::admit_ingresses(manifests, (&before, &mut objects), settings));
    let pruned = args.pruning.apply(manifests, args.namespace.as_deref(), &mut objects)?;
    let (watches, preview) = (&Watches::start(client, settings), preview(&connection).await?);
    preview.place(&mut objects, Some(watches)).await?;
    match args.scope {
        Scope::Input => preview.place(&mut before, Some(watches)).await?,
        Scope::Cluster => diagnostics.extend(placement::hand_back_warnings(&objects)),
    }
    let touched =
        (args.scope == Scope::Input).then(|| Touched::new(manifests, &pruned, [&before, &objects], settings));
    let progress = ProgressBar::no_length();
    progress.set_style(ProgressStyle::with_template("planning {wide_bar} {pos}/{len} stacks")?);
    let narrowed = touched.as_ref().map(|touched| (touched, &before));
    let planner = Planner { connection: &connection, watches, objects: &objects, manifests, narrowed };
    let (report, hints) = planner.survey(&preview, &progress).await?;
    progress.finish_and_clear();
    diagnostics.extend(hints);
    let is_planned = |stack: &StackId| touched.as_ref().is_none_or(|touched| touched.stacks.contains(stack));
    let placement = placement::of(&objects, is_planned);
    Ok(Report { pruned: pruned.iter().map(ToString::to_string).collect(), placement, ..report })
}

/// Plans the cluster as it is, from new reads of AWS.
pub async fn of_cluster(connection: &Connection, watches: &Watches) -> anyhow::Result<Report> {
    let objects = &mut listing::load(&connection.client, &connection.settings).await?;
    anyhow::ensure!(
        objects.listing(GatewayKind::Gateway) != Listing::Forbidden,
        "Gateways may not be listed"
    );
    let preview = preview(connection).await?;
    // A stack waits only briefly for this list, which at a slow pace would cost it a warning.
    _ = preview.inventory().facts().answer(&Query::Certificates).await;
    preview.place(objects, Some(watches)).await?;
    let planner = Planner { connection, watches, objects, manifests: &Manifests::default(), narrowed: None };
    let (mut report, _) = planner.survey(&preview, &ProgressBar::hidden()).await?;
    if connection.settings.delete_orphans {
        report
            .stacks
            .extend(orphans::find(&connection.client, preview.inventory()).await?.iter().map(deletion));
    }
    Ok(report)
}

async fn preview(Connection { client, settings, aws }: &Connection) -> Result<Preview, PassError> {
    Preview::new(client.clone(), settings.clone(), aws.clone()).await
}

fn deletion(abandoned: &orphans::Abandoned) -> StackReport {
    let step =
        |one: &orphans::Orphan| Step::unowned("DeleteOrphan", format!("{} {}", one.kind, one.id), true);
    let mut report = StackReport::titled(&describe::stack(&abandoned.stack));
    report.changes = abandoned.orphans.iter().map(step).collect();
    report
}

struct Planner<'a> {
    connection: &'a Connection,
    watches: &'a Watches,
    objects: &'a Snapshot,
    manifests: &'a Manifests,
    /// With `--scope input`: what is touched, and the objects as they are now.
    narrowed: Option<(&'a Touched, &'a Snapshot)>,
}

impl Planner<'_> {
    /// Returns the plan, and the hints on the manifests.
    async fn survey(
        &self,
        preview: &Preview,
        progress: &ProgressBar,
    ) -> anyhow::Result<(Report, Vec<Diagnostic>)> {
        let Self { connection, watches, objects, narrowed, .. } = *self;
        let Connection { aws, settings, .. } = connection;
        // What every stack needs is read first, so that a failure there is reported once.
        preview.inventory().stacks().await?;

        let all = preview.stacks(objects);
        let stacks = narrowed.map_or_else(|| all.clone(), |(touched, _)| &all & &touched.stacks);
        let is_whole = stacks.len() == all.len();
        progress.set_length(stacks.len() as u64);
        let plan_stack = async |id: StackId| {
            let report =
                self.plan(preview, &id).await.unwrap_or_else(|error| StackReport::failed(&id, &error));
            progress.inc(1);
            (id, report)
        };
        let stacks: Vec<_> = stream::iter(stacks).map(plan_stack).buffered(STACKS_AT_ONCE).collect().await;
        let before = narrowed.map(|(_, before)| before);
        let backends = backends::report(connection, watches, objects, &stacks, before).await;
        let certificates = certificates::reports(preview.certificates()).await;
        let hints = stacks.iter().flat_map(|(_, report)| &report.hints);
        let hints = hints.unique_by(|hint| &hint.message).cloned().collect();

        // Only a plan of all stacks can tell that the shared group loses its last user.
        let backend_group = match settings.backend_security_group {
            None if is_whole => preview.inventory().facts().find_backend_security_group().await?,
            _ => None,
        };
        let accelerators = accelerators::reports(aws, objects, narrowed.map(|(touched, _)| touched)).await;
        let stacks = stacks.into_iter().map(|(_, report)| report).chain(accelerators).collect();
        Ok((Report::new(stacks, backends, certificates, backend_group.as_deref(), settings), hints))
    }

    async fn plan(&self, preview: &Preview, id: &StackId) -> Result<StackReport, PassError> {
        let objects = self.objects;
        let report_of = async |stack| {
            let (plan, observed) = preview.plan(&stack).await?;
            let hints = stack.model.iter().flat_map(|model| probes::hints(model, objects, self.manifests));
            let mut report = StackReport::new(id, &stack, plan, observed, &self.connection.settings);
            report.hints = hints.collect();
            Ok::<_, PassError>(report)
        };
        let mut report = report_of(preview.stack(objects, id).await?).await?;
        if !report.paused_by.is_empty() {
            report.queue(report_of(preview.resumed(objects, id).await?).await?);
        }
        if let Some((touched, before)) =
            self.narrowed.filter(|(touched, _)| touched.speaks_of_others(&report))
        {
            touched.drop_old_problems(&mut report, &preview.resumed(before, id).await?);
        }
        Ok(report)
    }
}
