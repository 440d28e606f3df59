//! `albatross gc`: lists what load balancing has left behind in AWS, and deletes it if asked to.

mod accelerators;
mod certificates;
mod delete;
mod owners;
mod report;
mod select;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use albatross_aws::{Aws, ErrorClass, Fence, Inventory, ManagedCertificates, Survey};
use albatross_controller::orphans;
use albatross_model::{DELETION_PROTECTION, Gate, ResourceKind, Settings};
use futures::future::try_join_all;

use self::select::{Item, State, Verdict};
use crate::connect::{aws_options, cluster_settings};
use crate::deployment::Choice;
use crate::flags::{BadFlag, Flags};
use crate::terminal::{self, Format};

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// The cluster no longer exists: find all that its load balancing left. Needs --aws-vpc-id
    #[arg(long)]
    cluster_gone: bool,
    /// Delete what is found. Without it nothing is changed
    #[arg(long)]
    delete: bool,
    /// How long to wait for AWS to release what a deleted load balancer used
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::flags::duration)]
    timeout: Duration,
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    deployment: Choice,
}

impl Args {
    /// Where to find the controller's flags, unless it has gone with its cluster.
    pub fn deployment(&self) -> Option<&Choice> {
        (!self.cluster_gone).then_some(&self.deployment)
    }
}

pub fn run(args: &Args, flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    let items = tokio::runtime::Runtime::new()?.block_on(collect(args, flags, settings))?;
    terminal::emit(&match args.output {
        Format::Json => terminal::json_line(&serde_json::json!({ "resources": items }))?,
        Format::Text => report::summary(&items),
    })?;
    let is_blocked = items.iter().any(|item| item.state == State::Blocked);
    Ok(if is_blocked { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn collect(args: &Args, flags: &Flags, mut settings: Settings) -> anyhow::Result<Vec<Item>> {
    // The flags that the controller ran with have gone with it.
    if args.cluster_gone {
        settings.import_tls_secrets = true;
        settings.gates.set(Gate::EnableCertificateManagement, true);
        settings.gates.set(Gate::GlobalAcceleratorController, true);
    }
    let settings = cluster_settings(settings)?;
    let client = match args.cluster_gone {
        true => None,
        false => Some(crate::connect::client(flags).await?),
    };
    if let Some(client) = &client {
        owners::check_is_the_cluster(client, &settings, args.delete).await?;
    }
    let options = aws_options(flags, client.as_ref(), &settings).await;
    // Instance metadata would name the VPC of whatever machine this is run on.
    if args.cluster_gone && options.vpc_id.is_none() {
        anyhow::bail!(BadFlag::new("aws-vpc-id", "it is required together with --cluster-gone"));
    }
    let fence = if args.delete { Fence::open() } else { Fence::read_only() };
    let aws = Aws::connect(options, settings, fence).await?;

    let progress = terminal::spinner(&format!("reading {}", aws.vpc_id()));
    let (survey, mut verdicts) = match &client {
        Some(client) => of_orphans(client, &aws).await?,
        None => of_gone_cluster(&aws).await?,
    };
    spare_protected(&aws, &survey, &mut verdicts).await?;
    let answering = if args.cluster_gone { owners::answering(flags).await? } else { client.clone() };
    let mut accelerators = accelerators::survey(&aws, answering.as_ref(), &mut verdicts).await?;
    let select = |verdicts| {
        select::items(&survey, verdicts, args.cluster_gone.then_some(&aws.settings().cluster_name))
    };
    drop(progress);
    if let Some(client) = answering.filter(|_| args.cluster_gone) {
        owners::check_none_is_alive(&client, aws.settings(), &survey, &select(verdicts.clone())).await?;
    }

    for (item, live) in accelerators.iter_mut().filter(|(item, _)| args.delete && item.state == State::Found)
    {
        accelerators::delete(&aws, (item, live), args.timeout, &mut verdicts).await;
    }
    let mut items: Vec<_> = accelerators.into_iter().map(|(item, _)| item).chain(select(verdicts)).collect();
    let width = report::width(&items);
    let show = |item: &Item| match args.output {
        Format::Text => terminal::emit(&report::line(item, width)),
        Format::Json => Ok(()),
    };
    items.iter().filter(|item| !args.delete || item.state != State::Found).try_for_each(show)?;
    if args.delete {
        delete::all(&aws, &survey, &mut items, args.timeout, show).await?;
    }
    Ok(items)
}

type Verdicts = BTreeMap<String, Verdict>;

async fn of_gone_cluster(aws: &Aws) -> anyhow::Result<(Survey, Verdicts)> {
    let mut survey = aws.survey(|_| true).await?;
    survey.resources.extend(aws.survey_rules_on_existing_albs().await?);
    let certificates = certificates::survey(&ManagedCertificates::new(aws.clone())).await?;
    survey.resources.extend(certificates.into_iter().map(|(_, one)| one));
    let cluster = &aws.settings().cluster_name;
    let judged = survey
        .resources
        .iter()
        .filter_map(|one| Some((one.id.clone(), select::left_by(cluster, &one.tags)?)));
    let verdicts = judged.collect();
    Ok((survey, verdicts))
}

async fn of_orphans(client: &kube::Client, aws: &Aws) -> anyhow::Result<(Survey, Verdicts)> {
    let inventory = Inventory::new(aws.clone());
    let certificates = match aws.settings().manages_certificates() {
        true => certificates::survey(inventory.certificates()).await?,
        false => Vec::new(),
    };
    let mut verdicts = certificates::unnamed(client, aws.settings(), &certificates).await?;
    for stack in orphans::find(client, &inventory).await? {
        verdicts.extend(stack.orphans.iter().map(|orphan| (orphan.id.clone(), Verdict::new(stack.why()))));
    }
    let mut survey = aws.survey(|arn| verdicts.contains_key(arn)).await?;
    survey.resources.extend(certificates.into_iter().map(|(_, one)| one));
    if verdicts.keys().any(|id| id.contains(":listener-rule/")) {
        survey.resources.extend(aws.survey_rules_on_existing_albs().await?);
    }
    for resource in &survey.resources {
        if let Some(verdict) = verdicts.get_mut(&resource.id) {
            verdict.spared = select::spared_by_tags(&aws.settings().cluster_name, &resource.tags);
        }
    }
    Ok((survey, verdicts))
}

async fn spare_protected(aws: &Aws, survey: &Survey, verdicts: &mut Verdicts) -> anyhow::Result<()> {
    let is_load_balancer =
        |id: &str| survey.resources.iter().any(|one| one.id == id && one.kind == ResourceKind::LoadBalancer);
    let doomed = verdicts.iter_mut().filter(|(id, verdict)| verdict.spared.is_none() && is_load_balancer(id));
    try_join_all(doomed.map(async |(arn, verdict)| {
        match aws.load_balancer_attributes(arn).await {
            Ok(attributes) if attributes.get(DELETION_PROTECTION).is_some_and(|value| value == "true") => {
                verdict.spared = Some("it has deletion protection".to_owned());
            }
            Err(error) if error.class != ErrorClass::NotFound => return Err(error),
            _ => {}
        }
        Ok(())
    }))
    .await?;
    Ok(())
}
