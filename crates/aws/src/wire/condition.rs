//! Conditions and transforms of rules.

use albatross_model::{Condition, HeaderPatterns, Patterns, QueryPair, Rewrite, Rewrites, Transform, Values};
use aws_sdk_elasticloadbalancingv2::types as sdk;

use super::{non_empty, text};

type List = Option<Vec<String>>;

pub(crate) fn read_condition(condition: sdk::RuleCondition) -> Condition {
    let is = |field: &str| condition.field.as_deref().is_none_or(|given| given == field);
    // Hosts and paths come in their own settings, in the condition itself, or in both.
    let patterns = |field: &str, own: Option<(List, List)>| {
        let legacy = (condition.values.clone(), condition.regex_values.clone());
        let legacy = condition.field.is_some().then_some(legacy);
        let mut forms = own.into_iter().chain(legacy).map(|(values, regexes)| read_patterns(values, regexes));
        forms.find(|form| is(field) && *form != Patterns::default())
    };
    let host = condition.host_header_config.map(|it| (it.values, it.regex_values));
    let path = condition.path_pattern_config.map(|it| (it.values, it.regex_values));
    if let Some(config) = patterns("host-header", host) {
        Condition::HostHeader { config }
    } else if let Some(config) = patterns("path-pattern", path) {
        Condition::PathPattern { config }
    } else if let Some(it) = condition.http_header_config.filter(|_| is("http-header")) {
        let patterns = read_patterns(it.values, it.regex_values);
        Condition::HttpHeader { config: HeaderPatterns { name: text(it.http_header_name), patterns } }
    } else if let Some(it) = condition.http_request_method_config.filter(|_| is("http-request-method")) {
        Condition::HttpRequestMethod { config: Values { values: it.values.unwrap_or_default() } }
    } else if let Some(it) = condition.query_string_config.filter(|_| is("query-string")) {
        let pairs =
            it.values.into_iter().flatten().map(|pair| QueryPair { key: pair.key, value: text(pair.value) });
        Condition::QueryString { config: Values { values: pairs.collect() } }
    } else if let Some(it) = condition.source_ip_config.filter(|_| is("source-ip")) {
        Condition::SourceIp { config: Values { values: it.values.unwrap_or_default() } }
    } else {
        Condition::Unknown { kind: text(condition.field) }
    }
}

fn read_patterns(values: List, regexes: List) -> Patterns {
    Patterns { values: values.unwrap_or_default(), regex_values: regexes.unwrap_or_default() }
}

pub(crate) fn write_condition(condition: &Condition) -> sdk::RuleCondition {
    macro_rules! with_patterns {
        ($config:ident, $patterns:expr) => {
            sdk::$config::builder()
                .set_values(non_empty($patterns.values.iter().cloned()))
                .set_regex_values(non_empty($patterns.regex_values.iter().cloned()))
        };
    }
    let of = |field: &str| sdk::RuleCondition::builder().field(field);
    match condition {
        Condition::HostHeader { config } => {
            of("host-header").host_header_config(with_patterns!(HostHeaderConditionConfig, config).build())
        }
        Condition::PathPattern { config } => {
            of("path-pattern").path_pattern_config(with_patterns!(PathPatternConditionConfig, config).build())
        }
        Condition::HttpHeader { config } => of("http-header").http_header_config(
            with_patterns!(HttpHeaderConditionConfig, config.patterns).http_header_name(&config.name).build(),
        ),
        Condition::HttpRequestMethod { config } => of("http-request-method").http_request_method_config(
            sdk::HttpRequestMethodConditionConfig::builder().set_values(Some(config.values.clone())).build(),
        ),
        Condition::QueryString { config } => {
            let pairs = (config.values.iter()).map(|pair| {
                sdk::QueryStringKeyValuePair::builder().set_key(pair.key.clone()).value(&pair.value).build()
            });
            of("query-string").query_string_config(
                sdk::QueryStringConditionConfig::builder().set_values(non_empty(pairs)).build(),
            )
        }
        Condition::SourceIp { config } => of("source-ip").source_ip_config(
            sdk::SourceIpConditionConfig::builder().set_values(Some(config.values.clone())).build(),
        ),
        Condition::Unknown { kind } => of(kind),
    }
    .build()
}

pub(crate) fn read_transform(transform: sdk::RuleTransform) -> Transform {
    let rewrites = |list: Option<Vec<sdk::RewriteConfig>>| {
        let list =
            list.into_iter().flatten().map(|it| Rewrite { regex: text(it.regex), replace: text(it.replace) });
        Rewrites { rewrites: list.collect() }
    };
    let is = |kind| transform.r#type.as_ref().is_none_or(|given| *given == kind);
    let host = transform.host_header_rewrite_config.filter(|_| is(sdk::TransformTypeEnum::HostHeaderRewrite));
    let url = transform.url_rewrite_config.filter(|_| is(sdk::TransformTypeEnum::UrlRewrite));
    match (host, url) {
        (Some(it), _) => Transform::HostHeaderRewrite { config: rewrites(it.rewrites) },
        (_, Some(it)) => Transform::UrlRewrite { config: rewrites(it.rewrites) },
        _ => Transform::Unknown { kind: text(transform.r#type) },
    }
}

pub(crate) fn write_transform(transform: &Transform) -> sdk::RuleTransform {
    let rewrites = |config: &Rewrites| {
        non_empty(
            config
                .rewrites
                .iter()
                .map(|it| sdk::RewriteConfig::builder().regex(&it.regex).replace(&it.replace).build()),
        )
    };
    let of = |kind| sdk::RuleTransform::builder().r#type(kind);
    match transform {
        Transform::HostHeaderRewrite { config } => of(sdk::TransformTypeEnum::HostHeaderRewrite)
            .host_header_rewrite_config(
                sdk::HostHeaderRewriteConfig::builder().set_rewrites(rewrites(config)).build(),
            ),
        Transform::UrlRewrite { config } => of(sdk::TransformTypeEnum::UrlRewrite)
            .url_rewrite_config(sdk::UrlRewriteConfig::builder().set_rewrites(rewrites(config)).build()),
        Transform::Unknown { kind } => of(kind.as_str().into()),
    }
    .build()
}
