//! Listener rules, in the shapes that ELBv2 gives them on the wire.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Tags;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rule {
    pub arn: String,
    pub priority: u32,
    pub conditions: Vec<Condition>,
    /// In the order in which they run.
    pub actions: Vec<Action>,
    pub transforms: Vec<Transform>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Action {
    #[serde(rename = "Type")]
    pub kind: String,
    pub order: Option<u32>,
    pub target_group_arn: Option<String>,
    pub forward_config: Option<Forward>,
    pub redirect_config: Option<Redirect>,
    pub fixed_response_config: Option<FixedResponse>,
    pub authenticate_oidc_config: Option<Authenticate>,
    pub authenticate_cognito_config: Option<Authenticate>,
    pub jwt_validation_config: Option<JwtValidation>,
}

impl Action {
    /// The groups that it forwards to.
    pub fn target_groups(&self) -> impl Iterator<Item = &WeightedGroup> {
        self.forward_config.iter().flat_map(|forward| &forward.target_groups)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Forward {
    pub target_groups: Vec<WeightedGroup>,
    pub target_group_stickiness_config: Option<Stickiness>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct WeightedGroup {
    pub target_group_arn: String,
    pub weight: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Stickiness {
    pub enabled: bool,
    pub duration_seconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Redirect {
    pub protocol: String,
    pub host: String,
    pub port: String,
    pub path: String,
    pub query: String,
    pub status_code: String,
}

impl Default for Redirect {
    fn default() -> Self {
        Self {
            protocol: "#{protocol}".into(),
            host: "#{host}".into(),
            port: "#{port}".into(),
            path: "/#{path}".into(),
            query: "#{query}".into(),
            status_code: String::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct FixedResponse {
    pub status_code: String,
    pub content_type: Option<String>,
    pub message_body: Option<String>,
}

/// The settings of an OIDC or a Cognito action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Authenticate {
    pub issuer: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub user_info_endpoint: Option<String>,
    pub client_id: Option<String>,
    /// A snapshot shows it, the API never.
    pub client_secret: Option<String>,
    #[serde(skip_serializing)]
    pub(crate) use_existing_client_secret: Option<bool>,
    pub user_pool_arn: Option<String>,
    pub user_pool_client_id: Option<String>,
    pub user_pool_domain: Option<String>,
    pub session_cookie_name: Option<String>,
    pub scope: Option<String>,
    pub session_timeout: Option<u64>,
    pub authentication_request_extra_params: Option<BTreeMap<String, String>>,
    pub on_unauthenticated_request: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct JwtValidation {
    pub jwks_endpoint: String,
    pub issuer: String,
    pub additional_claims: Option<Vec<Claim>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Claim {
    pub format: String,
    pub name: String,
    pub values: Vec<String>,
}

/// Host and path conditions are stored in their typed form only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Condition {
    pub field: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) values: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) regex_values: Vec<String>,
    pub host_header_config: Option<Patterns>,
    pub path_pattern_config: Option<Patterns>,
    pub http_header_config: Option<Patterns>,
    pub http_request_method_config: Option<Patterns>,
    pub source_ip_config: Option<Patterns>,
    pub query_string_config: Option<QueryString>,
}

impl Condition {
    /// The values of any condition but `query-string`.
    pub fn patterns(&self) -> Option<&Patterns> {
        match self.field.as_str() {
            "host-header" => self.host_header_config.as_ref(),
            "path-pattern" => self.path_pattern_config.as_ref(),
            "http-header" => self.http_header_config.as_ref(),
            "http-request-method" => self.http_request_method_config.as_ref(),
            "source-ip" => self.source_ip_config.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct Patterns {
    pub http_header_name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub regex_values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
pub struct QueryString {
    pub values: Vec<QueryPair>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct QueryPair {
    pub key: Option<String>,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Transform {
    #[serde(rename = "Type")]
    pub kind: String,
    pub host_header_rewrite_config: Option<Rewrites>,
    pub url_rewrite_config: Option<Rewrites>,
}

impl Transform {
    pub(crate) fn rewrites(&self) -> &[Rewrite] {
        let config = match self.kind.as_str() {
            "host-header-rewrite" => self.host_header_rewrite_config.as_ref(),
            "url-rewrite" => self.url_rewrite_config.as_ref(),
            _ => None,
        };
        config.map_or(&[], |config| &config.rewrites)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Rewrites {
    pub rewrites: Vec<Rewrite>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Rewrite {
    pub regex: String,
    pub replace: String,
}
