//! Attributes of load balancers, listeners and target groups.

use albatross_model::observed::Read;
use albatross_model::{Attributes, DELETION_PROTECTION, ResourceKey};

use super::draft::Draft;

/// AWS's defaults, where one key has the same for every kind of load balancer or target group.
const DEFAULTS: [(&str, &str); 17] = [
    (DELETION_PROTECTION, "false"),
    ("access_logs.s3.enabled", "false"),
    ("connection_logs.s3.enabled", "false"),
    ("zonal_shift.config.enabled", "false"),
    ("idle_timeout.timeout_seconds", "60"),
    ("client_keep_alive.seconds", "3600"),
    ("routing.http2.enabled", "true"),
    ("routing.http.desync_mitigation_mode", "defensive"),
    ("routing.http.drop_invalid_header_fields.enabled", "false"),
    ("routing.http.preserve_host_header.enabled", "false"),
    ("routing.http.xff_header_processing.mode", "append"),
    ("tcp.idle_timeout.seconds", "350"),
    (DEREGISTRATION_DELAY, "300"),
    (STICKINESS, "false"),
    ("load_balancing.algorithm.type", "round_robin"),
    ("slow_start.duration_seconds", "0"),
    ("proxy_protocol_v2.enabled", "false"),
];

pub const DEREGISTRATION_DELAY: &str = "deregistration_delay.timeout_seconds";
pub const STICKINESS: &str = "stickiness.enabled";

/// The attributes to write to a live resource, or nothing while they are unread. They are read only if
/// some are wanted.
pub fn to_write<'a>(
    draft: &mut Draft<'a>,
    key: &ResourceKey,
    wanted: &Attributes,
    live: &'a Option<Attributes>,
    (read, arn): (fn(String) -> Read, &str),
) -> Option<Attributes> {
    for (name, default) in DEFAULTS.into_iter().filter(|(name, _)| !wanted.contains_key(*name)) {
        if let Some(value) = live.as_ref().and_then(|live| live.get(name)).filter(|value| *value != default) {
            let message = format!(
                "attribute {name} is not set here, so it stays {value:?} in AWS; set {name}={default} to \
                 restore the default"
            );
            draft.notice(key, message);
        }
    }
    if wanted.is_empty() {
        return Some(Attributes::new());
    }
    let live = draft.need(live, read, arn)?;
    Some(wanted.clone().into_iter().filter(|(name, value)| live.get(name) != Some(value)).collect())
}

pub fn is_true(attributes: &Attributes, name: &str) -> bool {
    attributes.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
