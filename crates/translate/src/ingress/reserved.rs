//! What an Ingress may not set where its group's settings are reserved for the class.

use albatross_api::{IngressClassParamsSpec, KeyValue};
use itertools::Itertools;
use kube::ResourceExt;

use super::member::listed_ports;
use super::policy::class_prefix_lists;
use super::sharing::{RESERVE_GROUP_SETTINGS, Sharing};
use super::{Member, class, keys};
use crate::annotations::{Annotations, Key, Map};
use crate::{Fault, ObjectKind, Objects, Problem, Report};
use albatross_model::{Settings, StackId};

/// The refusal of a member that sets something for all. Its own class may reserve that even before it governs the group.
pub(super) fn check(
    settings: &Settings,
    stack: &StackId,
    objects: &dyn Objects,
    sharing: &Sharing,
    member: &Member,
) -> Option<Problem> {
    let class = class::class_of(member.ingress, objects).filter(|_| stack.group().is_some());
    let reserving = class.filter(|one| !Sharing::read(one, &Report::default()).reserved_by.is_empty());
    let report = Report::default();
    let own = Annotations::new(ObjectKind::Ingress, &member.ingress.metadata, &report);
    let Some(class) = reserving else {
        let classes =
            (!sharing.reserved_by.is_empty() && stack.group().is_some()).then_some(&sharing.reserved_by)?;
        let fault = Fault::new(
            format!("its group's settings are reserved for IngressClass {}", classes.iter().join(", ")),
            "name that class here and in no annotation, or use another group",
        );
        return Some(own.object.at("spec.ingressClassName").refusal(fault));
    };
    let no_params = IngressClassParamsSpec::default();
    let params = member.params.map_or(&no_params, |params| &params.spec);
    let refusal = |what: &str, fix: &str| {
        let cause = format!(
            "{what} every member of the group, and IngressClass {} has {}",
            class.name_any(),
            RESERVE_GROUP_SETTINGS.as_str()
        );
        Fault::new(cause, fix)
    };

    let mut shared = member.ingress.annotations().keys().filter(|key| keys::is_shared(key));
    if let Some(key) = shared.find(|key| !is_replaced(&own, key, params)) {
        let fix = "remove it; an administrator can set most such things in the IngressClassParams";
        return Some(own.place_of(key).refusal(refusal("it affects", fix)));
    }
    if member.ingress.spec.as_ref().is_some_and(|spec| spec.default_backend.is_some()) {
        let fault = refusal("it takes the unmatched requests of", "use a path / under each of your hosts");
        return Some(own.object.at("spec.defaultBackend").refusal(fault));
    }
    let is_provided = |number: u16, protocol: &str| {
        [(80, "HTTP"), (443, "HTTPS")].contains(&(number, protocol))
            || params.listeners.iter().any(|one| one.port == Some(number.into()) && one.protocol == protocol)
            || protocol == "HTTPS" && params.ssl_redirect_port == number.to_string()
    };
    let ports = listed_ports(&own, member, objects, settings);
    let (number, _) =
        ports.iter().find(|(number, port)| !is_provided(**number, &port.protocol().to_string()))?;
    let fix = "use HTTP 80, HTTPS 443, or a port in the listeners of the IngressClassParams";
    Some(own.place(&keys::LISTEN_PORTS).refusal(refusal(&format!("port {number} would open for"), fix)))
}

/// Whether the params set all that the annotation does, so that it has no effect.
fn is_replaced(own: &Annotations, key: &str, params: &IngressClassParamsSpec) -> bool {
    let covers = |class: &[KeyValue], key: &Key<Map>| {
        own.get(key).is_some_and(|map| map.keys().all(|name| class.iter().any(|pair| pair.key == *name)))
    };
    let has_pool = params.ipam_configuration.as_ref().and_then(|it| it.ipv4_ipam_pool_id.as_ref());
    let mut of_listeners = params.listeners.iter().filter_map(|one| {
        Some((keys::LISTENER_ATTRIBUTES.with(format_args!("{}-{}", one.protocol, one.port?)), one))
    });
    of_listeners.any(|(its, one)| its.as_str() == key && covers(&one.listener_attributes, &its))
        || [
            (keys::LOAD_BALANCER_NAME.literal(), !params.load_balancer_name.is_empty()),
            (keys::SCHEME.literal(), params.scheme.is_some()),
            (keys::IP_ADDRESS_TYPE.literal(), params.ip_address_type.is_some()),
            (keys::SUBNETS.literal(), params.subnets.is_some()),
            (keys::IPAM_POOL.literal(), has_pool.is_some_and(|pool| !pool.is_empty())),
            (keys::MINIMUM_CAPACITY.literal(), params.minimum_load_balancer_capacity.is_some()),
            (keys::INBOUND_CIDRS.literal(), !params.inbound_cidrs.is_empty()),
            (keys::PREFIX_LISTS.literal(), !class_prefix_lists(params).is_empty()),
            (keys::SSL_POLICY.literal(), !params.ssl_policy.is_empty()),
            (keys::SSL_REDIRECT.literal(), !params.ssl_redirect_port.is_empty()),
            (keys::WAFV2_ARN.literal(), !params.wafv2_acl_arn.is_empty()),
            (keys::WAFV2_NAME.literal(), !params.wafv2_acl_name.is_empty()),
            (keys::TAGS.literal(), covers(&params.tags, &keys::TAGS)),
            (
                keys::LOAD_BALANCER_ATTRIBUTES.literal(),
                covers(&params.load_balancer_attributes, &keys::LOAD_BALANCER_ATTRIBUTES),
            ),
        ]
        .contains(&(key, true))
}
