//! How to reach AWS.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use albatross_model::{Hidden, Tags};
use regex::Regex;

/// An AWS service that albatross calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Service {
    Elb,
    Ec2,
    Acm,
    Route53,
    Wafv2,
    WafRegional,
    Shield,
    GlobalAccelerator,
    Sts,
    InstanceMetadata,
}

impl Service {
    pub const ALL: [Self; 10] = [
        Self::Elb,
        Self::Ec2,
        Self::Acm,
        Self::Route53,
        Self::Wafv2,
        Self::WafRegional,
        Self::Shield,
        Self::GlobalAccelerator,
        Self::Sts,
        Self::InstanceMetadata,
    ];

    /// Its name in flags and metrics.
    pub fn id(self) -> &'static str {
        match self {
            Self::Elb => "Elastic Load Balancing v2",
            Self::Ec2 => "EC2",
            Self::Acm => "ACM",
            Self::Route53 => "Route 53",
            Self::Wafv2 => "WAFV2",
            Self::WafRegional => "WAF Regional",
            Self::Shield => "Shield",
            Self::GlobalAccelerator => "Global Accelerator",
            Self::Sts => "STS",
            Self::InstanceMetadata => "ec2imds",
        }
    }

    pub fn from_id(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|service| service.id() == id)
    }

    /// What its actions start with in an IAM policy.
    pub fn iam_prefix(self) -> &'static str {
        match self {
            Self::Elb => "elasticloadbalancing",
            Self::Ec2 => "ec2",
            Self::Acm => "acm",
            Self::Route53 => "route53",
            Self::Wafv2 => "wafv2",
            Self::WafRegional => "waf-regional",
            Self::Shield => "shield",
            Self::GlobalAccelerator => "globalaccelerator",
            Self::Sts => "sts",
            Self::InstanceMetadata => "imds",
        }
    }
}

/// The `--aws-*` flags, and what else decides how AWS is reached.
#[derive(Clone, Debug)]
pub struct Options {
    pub region: Option<String>,
    pub vpc_id: Option<String>,
    pub vpc_tags: Tags,
    /// Attempts at one call, the first included.
    pub max_attempts: u32,
    pub endpoints: BTreeMap<Service, String>,
    /// Naming a service replaces all of its built-in limits.
    pub throttles: Vec<Throttle>,
    /// Keeps all calls together to the drift scan's pace.
    pub keeps_scan_budget: bool,
    /// How long one attempt may take.
    pub timeout: Duration,
    /// How long after a write AWS's reads may still not show it.
    pub read_lag: Duration,
    /// Unset uses the SDK's default chain.
    pub keys: Option<KeySource>,
    pub environment: Environment,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            region: None,
            vpc_id: None,
            vpc_tags: Tags::new(),
            max_attempts: 10,
            endpoints: BTreeMap::new(),
            throttles: Vec::new(),
            keeps_scan_budget: false,
            timeout: Duration::from_secs(30),
            read_lag: Duration::from_secs(10),
            keys: None,
            environment: Environment::of_process(),
        }
    }
}

/// The drift scan's budget: two AWS calls a second, on average.
pub const SCAN_TIME_PER_CALL: Duration = Duration::from_millis(500);

/// One entry of `--aws-api-throttle`.
#[derive(Clone, Debug)]
pub struct Throttle {
    pub service: Service,
    /// Matched, unanchored, against the operation's name.
    pub operations: Regex,
    pub per_second: f64,
    pub burst: u32,
}

/// The environment variables that the SDK does not read for us.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    /// `AWS_DEFAULT_REGION`, else `AWS_REGION`.
    pub region: Option<String>,
    /// `NODENAME`.
    pub node_name: Option<String>,
    /// `AWS_EC2_METADATA_DISABLED`.
    pub metadata_disabled: bool,
    /// `AWS_CA_BUNDLE`.
    pub ca_bundle: Option<PathBuf>,
}

impl Environment {
    pub fn of_process() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            region: variable("AWS_DEFAULT_REGION").or_else(|| variable("AWS_REGION")),
            node_name: variable("NODENAME"),
            metadata_disabled: variable("AWS_EC2_METADATA_DISABLED")
                .is_some_and(|value| value.eq_ignore_ascii_case("true")),
            ca_bundle: variable("AWS_CA_BUNDLE").map(PathBuf::from),
        }
    }
}

/// Gives an access key ID and its secret. It is asked again when AWS finds them expired.
#[derive(Clone)]
pub struct KeySource(pub Arc<dyn Fn() -> (String, Hidden) + Send + Sync>);

impl fmt::Debug for KeySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeySource")
    }
}

/// Says whether this process may write to AWS. It is asked before each attempt goes on the wire.
#[derive(Clone)]
pub struct Fence(Arc<dyn Fn() -> bool + Send + Sync>);

impl Fence {
    pub fn new(may_write: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(may_write))
    }

    pub fn open() -> Self {
        Self::new(|| true)
    }

    pub fn read_only() -> Self {
        Self::new(|| false)
    }

    pub(crate) fn may_write(&self) -> bool {
        (self.0)()
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fence")
    }
}
