//! Which requests a rule takes, and how it rewrites them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "field", rename_all = "kebab-case")]
pub enum Condition {
    HostHeader {
        #[serde(rename = "hostHeaderConfig")]
        config: Patterns,
    },
    HttpHeader {
        #[serde(rename = "httpHeaderConfig")]
        config: HeaderPatterns,
    },
    HttpRequestMethod {
        #[serde(rename = "httpRequestMethodConfig")]
        config: Values<String>,
    },
    PathPattern {
        #[serde(rename = "pathPatternConfig")]
        config: Patterns,
    },
    QueryString {
        #[serde(rename = "queryStringConfig")]
        config: Values<QueryPair>,
    },
    SourceIp {
        #[serde(rename = "sourceIPConfig")]
        config: Values<String>,
    },
    /// A live condition that this version cannot read. No model has one.
    Unknown { kind: String },
}

/// Alternatives, as wildcard patterns or as regular expressions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Patterns {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub regex_values: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Patterns {
    pub fn wildcards<T: Into<String>>(values: impl IntoIterator<Item = T>) -> Self {
        Self { regex_values: Vec::new(), values: values.into_iter().map(Into::into).collect() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeaderPatterns {
    #[serde(rename = "httpHeaderName")]
    pub name: String,
    #[serde(flatten)]
    pub patterns: Patterns,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Values<T> {
    pub values: Vec<T>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QueryPair {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Transform {
    HostHeaderRewrite {
        #[serde(rename = "hostHeaderRewriteConfig")]
        config: Rewrites,
    },
    UrlRewrite {
        #[serde(rename = "urlRewriteConfig")]
        config: Rewrites,
    },
    /// A live transform that this version cannot read. No model has one.
    Unknown { kind: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rewrites {
    pub rewrites: Vec<Rewrite>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rewrite {
    pub regex: String,
    pub replace: String,
}
