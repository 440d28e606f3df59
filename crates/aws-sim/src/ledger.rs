//! The record of API calls.

use std::fmt;
use std::time::Instant;

use serde_json::Value;

/// An AWS API.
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
}

impl Service {
    /// The prefix of the service's actions in IAM.
    pub fn name(self) -> &'static str {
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
        }
    }
}

/// One call that arrived over HTTP. Each retry is a call.
#[derive(Clone, Debug)]
pub struct Call {
    /// When it took effect or was refused.
    pub at: Instant,
    pub service: Service,
    pub action: String,
    /// Whether the action changes the account when it succeeds.
    pub write: bool,
    /// Under their wire names. Lists are arrays; the values of form-encoded calls are all strings.
    /// So are those of Route 53. An imported `PrivateKey` is replaced by `<redacted>`.
    pub params: Value,
    /// The error code, if it was refused. A call whose reply was lost has none.
    pub error: Option<String>,
    /// What came with the code, which may stand for several causes.
    pub error_message: Option<String>,
    pub access_key: String,
    /// The ARN of the role that the access key was issued for.
    pub role: Option<String>,
}

impl Call {
    /// Whether any parameter, at any depth, contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        strings(&self.params).iter().any(|value| value.contains(text))
    }

    /// Whether a token bucket refused it.
    pub fn throttled(&self) -> bool {
        matches!(self.error.as_deref(), Some("Throttling" | "ThrottlingException" | "RequestLimitExceeded"))
    }

    /// Tests print calls when they fail, and a key does not belong in their logs.
    pub(crate) fn redact(&mut self) {
        if let Some(key) = self.params.get_mut("PrivateKey") {
            *key = "<redacted>".into();
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.error.as_deref().unwrap_or("ok");
        write!(f, "{}:{} {} -> {outcome}", self.service.name(), self.action, self.params)
    }
}

pub(crate) fn is_write(action: &str) -> bool {
    !["Describe", "List", "Get", "AssumeRole"].iter().any(|verb| action.starts_with(verb))
}

/// Every string in a tree of parameters.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
