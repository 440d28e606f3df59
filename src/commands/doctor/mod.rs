//! `albatross doctor`: checks the cluster, the network and the permissions. It changes nothing.

mod account;
mod backends;
mod controllers;
mod crds;
mod gateways;
mod network;
mod quotas;
mod readiness;
mod report;
mod sharing;
mod webhooks;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::{Aws, CloudFacts};
use albatross_model::Settings;
use albatross_runtime::error_chain;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use kube::Client;

use self::report::{Check, Findings};
use crate::connect::{aws_options, cluster_settings};
use crate::deployment::Choice;
use crate::flags::Flags;
use crate::terminal::{self, Format};

const API_SERVER_PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    #[command(flatten)]
    pub deployment: Choice,
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

pub fn run(args: &Args, flags: &Flags, settings: Settings) -> anyhow::Result<ExitCode> {
    let settings = cluster_settings(settings)?;
    let progress = terminal::spinner("checking");
    let checks = tokio::runtime::Runtime::new()?.block_on(examine(flags, settings));
    drop(progress);
    terminal::emit(&match args.output {
        Format::Json => terminal::json_line(&serde_json::json!({ "checks": checks }))?,
        Format::Text => report::text(&checks),
    })?;
    Ok(if checks.iter().any(Check::has_findings) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Runs every check whose side, AWS or the cluster, can be reached.
async fn examine(flags: &Flags, settings: Arc<Settings>) -> Vec<Check> {
    let (cluster, client) = connect(flags).await;
    let options = aws_options(flags, client.as_ref(), &settings).await;
    let (account, aws) = account::connect(options, settings.clone()).await;
    let facts = aws.clone().map(CloudFacts::new);
    let (aws, client, settings) = (aws.as_ref(), client.as_ref(), &settings);

    let no_aws = "AWS cannot be reached";
    let no_cluster = "the cluster cannot be reached";
    let with_aws = aws.ok_or(no_aws);
    let with_cluster = client.ok_or(no_cluster);
    let with_both = with_aws.and_then(|aws: &Aws| Ok((aws, with_cluster?)));
    type Examination<'a> = Result<LocalBoxFuture<'a, anyhow::Result<Findings>>, &'static str>;
    let examinations: [(&str, Examination<'_>); 10] = [
        ("permissions", with_aws.map(|aws| account::permissions(aws).boxed_local())),
        (
            "subnets",
            facts.as_ref().ok_or(no_aws).map(|facts| network::subnets(facts, settings).boxed_local()),
        ),
        ("node security groups", with_both.map(|(aws, client)| network::nodes(aws, client).boxed_local())),
        ("quotas", with_aws.map(|aws| quotas::check(aws, client.is_some()).boxed_local())),
        ("sharing", with_both.map(|(aws, client)| sharing::check(aws, client, settings).boxed_local())),
        ("CRDs", with_cluster.map(|client| crds::check(client, settings).boxed_local())),
        ("webhooks", with_cluster.map(|client| webhooks::check(client).boxed_local())),
        ("controllers", with_cluster.map(|client| controllers::check(client, flags, settings).boxed_local())),
        ("readiness gates", with_cluster.map(|client| readiness::check(client, settings).boxed_local())),
        ("backends", with_cluster.map(|client| backends::check(client, settings).boxed_local())),
    ];
    let others = join_all(examinations.into_iter().map(async |(name, examination)| {
        let outcome = match examination {
            Ok(examination) => examination.await.map_err(|error| error_chain(error.as_ref())),
            Err(why) => Err(why.to_owned()),
        };
        Check::new(name, outcome)
    }));
    let first = [Check::new("AWS account", Ok(account)), Check::new("cluster", Ok(cluster))];
    first.into_iter().chain(others.await).collect()
}

async fn connect(flags: &Flags) -> (Findings, Option<Client>) {
    let reach = async {
        let client = crate::connect::client(flags).await?;
        let version = tokio::time::timeout(API_SERVER_PATIENCE, client.apiserver_version()).await??;
        anyhow::Ok((client, version))
    };
    let mut findings = Findings::default();
    match reach.await {
        Ok((client, version)) => {
            findings.note(format!("Kubernetes {}", version.git_version));
            (findings, Some(client))
        }
        Err(error) => {
            let problem = format!("the API server cannot be reached: {}", error_chain(error.as_ref()));
            findings.add(problem, "choose the cluster with --kubeconfig and --context");
            (findings, None)
        }
    }
}
