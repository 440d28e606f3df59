//! Adds the target control agent, through which an ALB limits how many requests a Pod gets at once.

mod configs;
mod container;

use albatross_model::{Gate, Settings};
use albatross_translate::Objects;

pub use self::configs::Configs;
use super::{containers, namespace_label};
use crate::review::{Admitted, Refusal, Request, Verdict};

const POD_LABEL: &str = "elbv2.k8s.aws/alb-target-control-agent-inject";
const NAMESPACE_LABEL: &str = "elbv2.k8s.aws/alb-target-control-agent-injection";

pub async fn mutate(
    request: &Request,
    settings: &Settings,
    objects: &(dyn Objects + Send),
    configs: &Configs,
) -> Verdict {
    let without = |why: String| {
        Ok(Admitted {
            warnings: vec![format!("the Pod gets no target control agent: {why}")],
            ..Admitted::default()
        })
    };
    if !request.is_create() || containers(request).iter().any(|one| one["name"] == container::NAME) {
        return Ok(Admitted::default());
    }
    // With neither label, the API server has seen a namespace's before our watch has, since it called.
    match (
        request.object["metadata"]["labels"][POD_LABEL].as_str(),
        namespace_label(request, objects, NAMESPACE_LABEL).as_deref(),
    ) {
        (Some("false"), _) => return Ok(Admitted::default()),
        (_, Some("enabled") | None) => {}
        (None, Some("disabled")) => return Ok(Admitted::default()),
        (_, Some(other)) => {
            return without(format!(
                "its namespace has {NAMESPACE_LABEL}={other}; write enabled, or remove that label"
            ));
        }
    }
    if !settings.gates.is_on(Gate::ALBTargetControlAgent) {
        return without("the feature gate ALBTargetControlAgent is off".to_owned());
    }
    let found = configs.find(&request.namespace).await.map_err(|cause| {
        Refusal::new(
            "agent_config",
            format!("cannot read the ALBTargetControlConfig {}: {cause}", configs::NAME),
        )
    })?;
    match found {
        Some(spec) => container::add(request, spec).map_err(|fault| Refusal::new("invalid_agent", fault)),
        None => without(format!(
            "create the ALBTargetControlConfig {} in its namespace or in kube-system",
            configs::NAME
        )),
    }
}
