//! Target groups and their targets.

use albatross_model::observed::{LiveTarget, LiveTargetGroup};
use albatross_model::{Attributes, HealthCheck, IpFamily, Matcher, Tags, TargetGroup, TargetType};
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::{name_in_arn, parsed, port};

/// A target group, without its tags. Nothing for one that no ALB or NLB of ours could use, such as a
/// Lambda's or a Gateway Load Balancer's.
pub(crate) fn read_target_group(read: sdk::TargetGroup) -> Option<LiveTargetGroup> {
    let arn = read.target_group_arn?;
    let health_check = HealthCheck {
        port: parsed(read.health_check_port),
        protocol: parsed(read.health_check_protocol),
        path: read.health_check_path,
        matcher: read
            .matcher
            .and_then(|it| it.grpc_code.map(Matcher::GrpcCode).or(it.http_code.map(Matcher::HttpCode))),
        interval_seconds: read.health_check_interval_seconds,
        timeout_seconds: read.health_check_timeout_seconds,
        healthy_threshold_count: read.healthy_threshold_count,
        unhealthy_threshold_count: read.unhealthy_threshold_count,
    };
    let is_ipv6 = read.ip_address_type == Some(sdk::TargetGroupIpAddressTypeEnum::Ipv6);
    let spec = TargetGroup {
        name: name_in_arn(&arn)?.to_owned(),
        target_type: if read.target_type.is_some() {
            parsed(read.target_type)?
        } else {
            TargetType::Instance
        },
        port: port(read.port)?,
        protocol: parsed(read.protocol)?,
        protocol_version: parsed(read.protocol_version),
        ip_address_type: if is_ipv6 { IpFamily::Ipv6 } else { IpFamily::Ipv4 },
        health_check,
        attributes: Attributes::new(),
        tags: Tags::new(),
        target_control_port: port(read.target_control_port),
    };
    Some(LiveTargetGroup { arn, spec, tags: Tags::new(), attributes: None, targets: None })
}

pub(crate) fn write_matcher(matcher: &Matcher) -> sdk::Matcher {
    match matcher {
        Matcher::HttpCode(codes) => sdk::Matcher::builder().http_code(codes).build(),
        Matcher::GrpcCode(codes) => sdk::Matcher::builder().grpc_code(codes).build(),
    }
}

/// A target with no port, as a Lambda has, gets port 0.
pub(crate) fn read_target(read: sdk::TargetHealthDescription) -> Option<LiveTarget> {
    let target = read.target?;
    let health = read.target_health.unwrap_or_else(|| sdk::TargetHealth::builder().build());
    Some(LiveTarget {
        id: target.id?,
        port: port(target.port).unwrap_or(0),
        quic_server_id: target.quic_server_id,
        state: parsed(health.state),
        reason: health.reason.map(|reason| reason.to_string()),
        description: health.description,
    })
}
