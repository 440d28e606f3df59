//! Target groups and their health checks.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Attributes, IpFamily, LoadBalancerToken, Protocol, Tags, spelt_enum};

spelt_enum!(TargetType { Instance = "instance", Ip = "ip", Alb = "alb" });
spelt_enum!(ProtocolVersion { Http1 = "HTTP1", Http2 = "HTTP2", Grpc = "GRPC" });

impl From<albatross_api::TargetType> for TargetType {
    fn from(target_type: albatross_api::TargetType) -> Self {
        match target_type {
            albatross_api::TargetType::Instance => Self::Instance,
            albatross_api::TargetType::Ip => Self::Ip,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetGroup {
    pub name: String,
    pub target_type: TargetType,
    pub port: u16,
    pub protocol: Protocol,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol_version: Option<ProtocolVersion>,
    pub ip_address_type: IpFamily,
    #[serde(rename = "healthCheckConfig")]
    pub health_check: HealthCheck,
    #[serde(
        rename = "targetGroupAttributes",
        with = "crate::tags::pairs",
        default,
        skip_serializing_if = "Attributes::is_empty"
    )]
    pub attributes: Attributes,
    #[serde(default, skip_serializing_if = "Tags::is_empty")]
    pub tags: Tags,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_control_port: Option<u16>,
}

/// In a model, an unset field is left as AWS has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<HealthCheckPort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<Matcher>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_seconds: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_threshold_count: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unhealthy_threshold_count: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthCheckPort {
    /// The port on which each target is registered.
    #[serde(rename = "traffic-port")]
    Traffic,
    #[serde(untagged)]
    Number(u16),
}

impl fmt::Display for HealthCheckPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Traffic => f.write_str("traffic-port"),
            Self::Number(port) => port.fmt(f),
        }
    }
}

impl std::str::FromStr for HealthCheckPort {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "traffic-port" { Ok(Self::Traffic) } else { text.parse().map(Self::Number) }
    }
}

/// The answers that count as healthy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Matcher {
    HttpCode(String),
    GrpcCode(String),
}

/// The one target of an `alb` target group: how a frontend NLB reaches its ALB.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlbTarget {
    pub load_balancer: LoadBalancerToken,
    pub port: u16,
}
