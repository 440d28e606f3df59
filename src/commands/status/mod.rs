//! `albatross status`: the state that each Ingress and Service shows. It reads the cluster alone.

mod rows;
mod usage;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use albatross_api::IngressClassParams;
use albatross_api::status::State;
use albatross_controller::listing::{keyed, list};
use albatross_model::{ObjectName, Settings};
use albatross_translate::{ObjectKind, ObjectRef, Snapshot};
use anyhow::{Context, anyhow};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Namespace, Service};
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use self::rows::{Claim, Row};
use self::usage::Share;
use crate::flags::{Flags, syntax};
use crate::named::Named;
use crate::terminal::{self, Format};

const POLL: Duration = Duration::from_secs(1);
/// For one reading of all objects.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args, Clone, Debug)]
pub struct Args {
    /// Such as ingress/shop or service/db. Without any, all that are albatross's
    #[arg(value_name = "KIND/NAME", value_parser = with_a_state)]
    objects: Vec<Named>,
    /// The default is that of the kubeconfig's context
    #[arg(short, long)]
    namespace: Option<String>,
    #[arg(short = 'A', long, conflicts_with_all = ["namespace", "objects"])]
    all_namespaces: bool,
    /// Wait until nothing is pending, and exit 1 unless all is applied
    #[arg(long)]
    wait: bool,
    /// How long --wait waits
    #[arg(long, default_value = "10m", value_parser = syntax::duration, requires = "wait")]
    timeout: Duration,
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

fn with_a_state(text: &str) -> Result<Named, &'static str> {
    let named = Named::parse(text).transpose()?;
    let named = named.filter(|named| matches!(named.kind, ObjectKind::Ingress | ObjectKind::Service));
    named.ok_or("write ingress/NAME or service/NAME")
}

pub fn run(args: &Args, flags: &Flags, settings: &Settings) -> anyhow::Result<ExitCode> {
    let (rows, usage) = tokio::runtime::Runtime::new()?.block_on(follow(args, flags, settings))?;
    match args.output {
        Format::Json => {
            terminal::emit(&terminal::json_line(&serde_json::json!({ "objects": rows, "usage": usage }))?)?
        }
        Format::Text if rows.is_empty() => {
            terminal::diagnose("note: no Ingress or Service here is albatross's")
        }
        Format::Text if usage.is_empty() => terminal::emit(&rows::table(&rows))?,
        Format::Text => terminal::emit(&format!("{}\n{}", rows::table(&rows), usage::table(&usage)))?,
    }
    let worst = if args.wait { State::Applied } else { State::Pending };
    Ok(if rows.iter().all(|row| row.status.state <= worst) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn follow(args: &Args, flags: &Flags, settings: &Settings) -> anyhow::Result<(Vec<Row>, Vec<Share>)> {
    let client = crate::connect::client(flags).await?;
    let (started, _progress) = (Instant::now(), args.wait.then(|| terminal::spinner("waiting")));
    loop {
        let read = tokio::time::timeout(PATIENCE, read(args, &client, settings)).await;
        let (rows, usage) = read.context("the API server does not answer")??;
        if !args.wait || rows.iter().all(|row| row.status.state != State::Pending) {
            return Ok((rows, usage));
        }
        if started.elapsed() >= args.timeout {
            terminal::diagnose(&format!("note: still pending after {} s", args.timeout.as_secs()));
            return Ok((rows, usage));
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn read(args: &Args, client: &Client, settings: &Settings) -> anyhow::Result<(Vec<Row>, Vec<Share>)> {
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    // A tenant may not read them.
    let classes = list::<IngressClass>(client, None).await.ok();
    let of_ingress = |ingress: &Ingress| Row::of_ingress(ingress, classes.as_deref(), settings);
    let (mut rows, mut objects) = (Vec::new(), Snapshot::default());
    for object in &args.objects {
        let ObjectRef { kind, name } = object.within(namespace);
        rows.push(match kind {
            ObjectKind::Ingress => get(client, &name, of_ingress).await?,
            _ => get(client, &name, |it| Row::of_service(it, settings)).await?,
        });
    }
    if args.objects.is_empty() {
        let scope = Some(namespace).filter(|_| !args.all_namespaces);
        let listed = tokio::try_join!(list::<Ingress>(client, scope), list::<Service>(client, scope));
        let (ingresses, services) = listed.map_err(said)?;
        rows.extend(ingresses.iter().map(of_ingress).filter(|row| row.claim == Claim::Ours));
        rows.extend(
            services.iter().map(|it| Row::of_service(it, settings)).filter(|row| row.claim == Claim::Ours),
        );
        objects.ingresses = keyed(ingresses, |one| ObjectName::of(&one.metadata));
        objects.ingress_classes = keyed(classes.unwrap_or_default(), ResourceExt::name_any);
        let params = list::<IngressClassParams>(client, None).await;
        objects.class_params = keyed(params.unwrap_or_default(), ResourceExt::name_any);
        let namespaces = list::<Namespace>(client, None).await.unwrap_or_default();
        objects.namespace_labels =
            namespaces.iter().map(|one| (one.name_any(), one.labels().clone())).collect();
    }
    Ok((rows, usage::shares(&objects, settings)))
}

async fn get<K>(
    client: &Client,
    ObjectName { namespace, name }: &ObjectName,
    row: impl Fn(&K) -> Row,
) -> anyhow::Result<Row>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + DeserializeOwned
        + std::fmt::Debug,
{
    let (kind, found) = (K::kind(&()), Api::<K>::namespaced(client.clone(), namespace).get_opt(name).await);
    let row = row(&found.map_err(said)?.with_context(|| format!("there is no {kind} {namespace}/{name}"))?);
    anyhow::ensure!(row.claim != Claim::Others, "{kind} {namespace}/{name} does not ask for albatross");
    Ok(row)
}

/// The API server's own words, which name the right that is missing.
fn said(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("the API server cannot be reached: {}", albatross_runtime::error_chain(&other)),
    }
}
