//! Claims new Services of type `LoadBalancer`, before the cloud provider's own controller can.

use albatross_model::Settings;
use serde_json::Value;

use crate::review::{Admitted, Request};

const CLASS: &str = "loadBalancerClass";

pub fn mutate(request: &Request, settings: &Settings) -> Admitted {
    let (spec, mut admitted) = (&request.object["spec"], Admitted::default());
    let class = match request.is_create() {
        true => Value::from(settings.load_balancer_class.as_str()),
        // The class cannot change, so an update that lacks it would be refused.
        false => request.old_object["spec"][CLASS].clone(),
    };
    let is_watched = settings.watch_namespace.as_ref().is_none_or(|watched| *watched == request.namespace);
    if is_watched && spec["type"] == "LoadBalancer" && spec[CLASS].is_null() && !class.is_null() {
        admitted.set(CLASS, class);
    }
    admitted
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::hooks::fixtures::{create, update};

    #[test]
    fn only_a_new_classless_load_balancer_is_claimed_and_a_dropped_class_comes_back() {
        let plain = json!({"spec": {"type": "LoadBalancer", "fieldOfTheFuture": 1}});
        let other = json!({"spec": {"type": "LoadBalancer", "loadBalancerClass": "other"}});
        let patch = |request| mutate(&request, &Settings::default()).patch;
        let sets = |class| [json!({"op": "add", "path": "/spec/loadBalancerClass", "value": class})];
        assert_eq!(patch(create(plain.clone())), sets("service.k8s.aws/nlb"));
        assert_eq!(patch(update(other.clone(), plain.clone())), sets("other"));
        for untouched in
            [create(other), create(json!({"spec": {"type": "ClusterIP"}})), update(plain.clone(), plain)]
        {
            assert!(patch(untouched).is_empty());
        }
    }

    #[test]
    fn a_service_that_we_would_never_see_is_not_claimed() {
        let settings = Settings { watch_namespace: Some("elsewhere".to_owned()), ..Settings::default() };
        assert!(mutate(&create(json!({"spec": {"type": "LoadBalancer"}})), &settings).patch.is_empty());
    }
}
