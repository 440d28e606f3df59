//! Guards against the wrong cluster: one that is not gone, or not the one whose resources these are.

use std::collections::BTreeSet;
use std::time::Duration;

use albatross_api::gateway::GatewayKind;
use albatross_aws::{Survey, Surveyed};
use albatross_controller::listing::{list, list_bindings, list_optional};
use albatross_model::{ObjectName, Settings, StackId};
use albatross_runtime::error_chain;
use albatross_translate::Listing;
use itertools::Itertools;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::ObjectMeta;
use kube::{Client, ResourceExt};

use super::select::{Item, State, resource_with};
use crate::deployment::flags_of;
use crate::flags::Flags;
use crate::terminal::{self, printable};

const PATIENCE: Duration = Duration::from_secs(10);
const NAMED_OWNERS: usize = 5;

/// Judged by another cluster's objects, every resource is an orphan.
pub async fn check_is_the_cluster(client: &Client, settings: &Settings, deletes: bool) -> anyhow::Result<()> {
    let deployments = list::<Deployment>(client, None).await?;
    let mut names = deployments
        .iter()
        .filter_map(flags_of)
        .filter_map(|flags| Some(flags?.settings().ok()?.cluster_name));
    if names.any(|name| name == settings.cluster_name) {
        return Ok(());
    }
    let warning = format!(
        "no controller in this cluster has --cluster-name={}, so it may be another one",
        settings.cluster_name
    );
    anyhow::ensure!(
        !deletes,
        "{warning}. Check --kubeconfig; if the cluster no longer exists, use --cluster-gone"
    );
    terminal::diagnose(&printable(&format!("warning: {warning}")));
    Ok(())
}

/// The cluster that the kubeconfig reaches, although it was said to be gone.
pub async fn answering(flags: &Flags) -> anyhow::Result<Option<Client>> {
    let unchecked = |why: &str| {
        terminal::diagnose(&printable(&format!("note: not checked for live owners: {why}")));
        Ok(None)
    };
    let client = match crate::connect::client(flags).await {
        Err(_) if flags.process.kubeconfig().is_none() && flags.process.context().is_none() => {
            return unchecked("no --kubeconfig was given");
        }
        client => client?,
    };
    match tokio::time::timeout(PATIENCE, client.apiserver_version()).await {
        // Even a refusal shows that there is a cluster.
        Ok(Ok(_) | Err(kube::Error::Api(_))) => Ok(Some(client)),
        Ok(Err(error)) => unchecked(&format!("the API server does not answer: {}", error_chain(&error))),
        Err(_) => unchecked("the API server does not answer"),
    }
}

pub async fn check_none_is_alive(
    client: &Client,
    settings: &Settings,
    survey: &Survey,
    items: &[Item],
) -> anyhow::Result<()> {
    let doomed = items.iter().filter(|item| item.state == State::Found);
    let doomed = doomed.filter_map(|item| resource_with(survey, &item.id)).collect_vec();
    let owners = live_owners(client, settings, &doomed).await.map_err(|error| {
        anyhow::anyhow!(
            "a cluster answers, but cannot be searched for live owners: {}. If it is not cluster {}, leave out --kubeconfig",
            error_chain(error.as_ref()),
            settings.cluster_name
        )
    })?;
    anyhow::ensure!(
        owners.is_empty(),
        "cluster {} is not gone: its load balancing is used by {}. Delete those first, or leave out --cluster-gone",
        settings.cluster_name,
        crate::terminal::some_of(&owners, NAMED_OWNERS)
    );
    Ok(())
}

/// A name alone proves nothing: the cluster that answers may be another, with objects of the same names.
async fn live_owners(
    client: &Client,
    settings: &Settings,
    doomed: &[&Surveyed],
) -> anyhow::Result<BTreeSet<String>> {
    let (ingresses, services, gateways, bindings) = tokio::try_join!(
        list::<Ingress>(client, None),
        list::<Service>(client, None),
        list_optional(client, GatewayKind::Gateway, None),
        list_bindings(client, None),
    )?;
    let stacks: BTreeSet<_> =
        doomed.iter().filter_map(|one| StackId::from_tags(&one.tags, &settings.cluster_name)).collect();
    let has_gateways = stacks.iter().any(|stack| matches!(stack, StackId::Gateway(..)));
    anyhow::ensure!(!has_gateways || gateways != Err(Listing::Forbidden), "you may not list its Gateways");
    let owns = |metadata: &ObjectMeta, hostnames: Vec<String>| {
        if hostnames.is_empty() {
            return StackId::held_by(metadata).any(|stack| stacks.contains(&stack));
        }
        hostnames.iter().any(|hostname| doomed.iter().any(|one| one.dns_name.eq_ignore_ascii_case(hostname)))
    };
    let mut owners = BTreeSet::new();
    for Ingress { metadata, status, .. } in ingresses {
        let addresses = status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        if owns(&metadata, addresses.into_iter().filter_map(|it| it.hostname).collect()) {
            owners.insert(format!("Ingress {}", ObjectName::of(&metadata)));
        }
    }
    for Service { metadata, status, .. } in services {
        let addresses = status.and_then(|status| status.load_balancer?.ingress).unwrap_or_default();
        if owns(&metadata, addresses.into_iter().filter_map(|it| it.hostname).collect()) {
            owners.insert(format!("Service {}", ObjectName::of(&metadata)));
        }
    }
    for gateway in gateways.unwrap_or_default() {
        let addresses = gateway.status["addresses"].as_array().into_iter().flatten();
        if owns(
            &gateway.metadata,
            addresses.filter_map(|it| it["value"].as_str()).map(str::to_owned).collect(),
        ) {
            owners.insert(format!("Gateway {}", ObjectName::of(&gateway.metadata)));
        }
    }
    for binding in bindings {
        if doomed
            .iter()
            .any(|one| one.id == binding.spec.target_group_arn || binding.spec.admits_group(&one.id))
        {
            owners.insert(format!(
                "TargetGroupBinding {}/{}",
                binding.namespace().unwrap_or_default(),
                binding.name_any()
            ));
        }
    }
    Ok(owners)
}
