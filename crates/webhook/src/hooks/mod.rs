//! What each path decides.

mod accelerator;
mod binding;
mod class_params;
pub(crate) mod ingress;
mod pod;
mod service;

use std::sync::Arc;

use albatross_api::TargetGroupBinding;
use albatross_aws::Aws;
use albatross_model::Settings;
use albatross_runtime::{Store, blocking};
use albatross_translate::Objects;

pub use self::pod::agent::Configs as AgentConfigs;
use crate::review::{Admitted, Request, Verdict};

#[derive(Clone, Copy)]
pub enum Hook {
    MutatePod,
    MutateService,
    MutateBinding,
    ValidateBinding,
    ValidateClassParams,
    ValidateIngress,
    DrainPod,
    InjectServerId,
    InjectAgent,
    ValidateAccelerator,
}

pub const HOOKS: [(&str, Hook); 11] = [
    ("/mutate-v1-pod", Hook::MutatePod),
    ("/mutate-v1-service", Hook::MutateService),
    ("/mutate-elbv2-k8s-aws-v1beta1-targetgroupbinding", Hook::MutateBinding),
    ("/validate-elbv2-k8s-aws-v1beta1-targetgroupbinding", Hook::ValidateBinding),
    ("/validate-elbv2-k8s-aws-v1beta1-ingressclassparams", Hook::ValidateClassParams),
    ("/validate-networking-v1-ingress", Hook::ValidateIngress),
    ("/mutate-v1-pod-drain", Hook::DrainPod),
    ("/mutate-v1-pod-server-id", Hook::InjectServerId),
    ("/mutate-alb-target-control-namespace-v1-pod", Hook::InjectAgent),
    ("/mutate-alb-target-control-object-v1-pod", Hook::InjectAgent),
    ("/validate-aga-k8s-aws-v1beta1-globalaccelerator", Hook::ValidateAccelerator),
];

/// What the hooks look at. The stores must be synced.
pub struct Webhooks {
    pub settings: Arc<Settings>,
    pub objects: Arc<dyn Objects + Send + Sync>,
    pub bindings: Store<TargetGroupBinding>,
    pub aws: Aws,
    pub agent_configs: AgentConfigs,
    /// Who the API server takes this controller for, if known.
    pub own_user: Option<String>,
    /// Refuses an Ingress that could not be built, rather than warn.
    pub strict_ingresses: bool,
}

impl Webhooks {
    pub(crate) async fn review(&self, hook: Hook, request: &Request) -> Verdict {
        let (settings, objects) = (&*self.settings, &*self.objects);
        // Upstream's webhook configurations send us our own writes, which need no second look.
        if self.own_user.is_some() && request.user_info.username == self.own_user {
            return Ok(Admitted::default());
        }
        match hook {
            Hook::MutatePod => {
                pod::gates::mutate(request, settings, &self.bindings.list_in(&request.namespace), objects)
            }
            Hook::MutateService => Ok(service::mutate(request, settings)),
            Hook::MutateBinding => binding::mutate(request, &self.aws).await,
            Hook::ValidateBinding => binding::validate(request, &self.bindings, &self.aws).await,
            Hook::ValidateClassParams => class_params::validate(request),
            Hook::ValidateIngress => {
                blocking(|| ingress::validate(request, settings, objects, self.strict_ingresses))
            }
            Hook::DrainPod => {
                Ok(pod::drain::mutate(request, &self.bindings.list_in(&request.namespace), objects))
            }
            Hook::InjectServerId => Ok(pod::quic::mutate(request, &settings.quic_variable)),
            Hook::InjectAgent => pod::agent::mutate(request, settings, objects, &self.agent_configs).await,
            Hook::ValidateAccelerator => accelerator::validate(request, self.aws.region()),
        }
    }
}

#[cfg(test)]
mod fixtures {
    use serde_json::Value;

    use super::Request;

    pub fn create(object: Value) -> Request {
        update(Value::Null, object)
    }

    pub fn update(old_object: Value, object: Value) -> Request {
        Request { namespace: "shop".to_owned(), object, old_object, ..Request::default() }
    }
}
