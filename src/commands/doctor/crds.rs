//! The CRDs are there, and have every field that this version knows.

use std::collections::BTreeSet;

use albatross_api::gateway::CONFIGURATION_GROUP;
use albatross_model::{Gate, Settings};
use itertools::Itertools;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::{Api, Client, ResourceExt};

use super::gateways;
use super::report::Findings;

const FIX: &str = "kubectl apply -k config/crd; helm upgrade does not update CRDs";

pub async fn check(client: &Client, settings: &Settings) -> anyhow::Result<Findings> {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    let mut findings = Findings::default();
    let serves_gateways = gateways::check(client, settings, &mut findings).await?;
    let is_needed = |crd: &CustomResourceDefinition| match crd.spec.names.kind.as_str() {
        "GlobalAccelerator" => settings.serves_accelerators(),
        "ALBTargetControlConfig" => settings.gates.is_on(Gate::ALBTargetControlAgent),
        _ => serves_gateways || crd.spec.group != CONFIGURATION_GROUP,
    };
    for wanted in albatross_api::crds().into_iter().filter(is_needed) {
        let name = wanted.name_any();
        let Some(live) = api.get_opt(&name).await? else {
            findings.add(format!("CRD {name} is missing"), FIX);
            continue;
        };
        for version in wanted.spec.versions.iter().filter(|version| version.storage) {
            let Some(served) = live.spec.versions.iter().find(|it| it.name == version.name && it.served)
            else {
                findings.add(format!("CRD {name} does not serve {}", version.name), FIX);
                continue;
            };
            let missing = spec_fields(version).difference(&spec_fields(served)).join(", ");
            if !missing.is_empty() {
                findings.add(
                    format!("CRD {name} is out of date, so the API server drops these fields: {missing}"),
                    FIX,
                );
            }
        }
    }
    Ok(findings)
}

fn spec_fields(version: &CustomResourceDefinitionVersion) -> BTreeSet<&String> {
    let root = version.schema.as_ref().and_then(|schema| schema.open_api_v3_schema.as_ref());
    let fields = root.and_then(|root| root.properties.as_ref()?.get("spec")?.properties.as_ref());
    fields.into_iter().flatten().map(|(name, _)| name).collect()
}
