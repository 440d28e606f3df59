//! The `conditions.<name>` annotation.

use albatross_model::{Condition, HeaderPatterns, Patterns, Values};
use strum::VariantNames;

use crate::Fault;
use crate::alb::limits;
use crate::annotations::{Annotations, Json, Key, nearest};
use crate::ingress::keys;
use crate::ingress::syntax::{self, ConditionField};

/// The annotation's conditions: none if it is absent, and unset if it is refused.
pub(in crate::ingress) fn read(
    own: &Annotations,
    key: &Key<Json<Vec<syntax::Condition>>>,
) -> Option<Vec<Condition>> {
    if !own.has(key) {
        return Some(Vec::new());
    }
    let whole = |written: syntax::Condition| {
        let has_sources = written.source_ip_config.as_ref().is_some_and(|config| !config.values.is_empty());
        let stray = Fault::new(
            "its sourceIpConfig would not be enforced",
            "give it a condition with the field source-ip",
        );
        let read = condition(written)?;
        if has_sources && !matches!(read, Condition::SourceIp { .. }) { Err(stray) } else { Ok(read) }
    };
    let all: Vec<_> = own.take(key, own.get(key)?.into_iter().map(whole).collect::<Result<_, _>>())?;
    own.take(key, limits::check_conditions(&all)).map(|()| all)
}

/// Reports what upstream refuses, which drops an unknown `field` instead.
pub(super) fn check_as_upstream(own: &Annotations, name: &str) {
    let key = keys::CONDITIONS.with(name);
    for written in
        own.get(&key).into_iter().flatten().filter(|one| one.field.parse::<ConditionField>().is_ok())
    {
        own.take(&key, condition(written));
    }
}

fn condition(written: syntax::Condition) -> Result<Condition, Fault> {
    Ok(match written.field.parse().map_err(|_| unknown_field(&written.field))? {
        ConditionField::HostHeader => {
            Condition::HostHeader { config: patterns(written.host_header_config, "hostHeaderConfig")? }
        }
        ConditionField::PathPattern => {
            Condition::PathPattern { config: patterns(written.path_pattern_config, "pathPatternConfig")? }
        }
        ConditionField::HttpHeader => {
            let syntax::HeaderPatterns { http_header_name, values, regex_values } =
                written.http_header_config.unwrap_or_default();
            let patterns = patterns(Some(Patterns { values, regex_values }), "httpHeaderConfig")?;
            Condition::HttpHeader { config: HeaderPatterns { name: http_header_name, patterns } }
        }
        ConditionField::HttpRequestMethod => Condition::HttpRequestMethod {
            config: values(written.http_request_method_config, "httpRequestMethodConfig")?,
        },
        ConditionField::SourceIp => {
            Condition::SourceIp { config: values(written.source_ip_config, "sourceIPConfig")? }
        }
        ConditionField::QueryString => {
            let config = values(written.query_string_config, "queryStringConfig")?;
            if config.values.iter().any(|pair| pair.value.is_empty()) {
                return Err(Fault::new(
                    "an item of queryStringConfig has an empty value",
                    "write * for any value",
                ));
            }
            Condition::QueryString { config }
        }
    })
}

fn unknown_field(field: &str) -> Fault {
    let fix = match nearest(field, ConditionField::VARIANTS.iter().copied()) {
        Some(meant) => format!("did you mean {meant}?"),
        None => format!("write {}", ConditionField::VARIANTS.join(" or ")),
    };
    Fault::new(format!("the field {field:?} is unknown, and without it the rule would match too much"), fix)
}

fn patterns(config: Option<Patterns>, name: &str) -> Result<Patterns, Fault> {
    config.filter(|config| config.values.is_empty() != config.regex_values.is_empty()).ok_or_else(|| {
        Fault::new(format!("{name} needs either values or regexValues"), "give it exactly one of the two")
    })
}

fn values<T>(config: Option<Values<T>>, name: &str) -> Result<Values<T>, Fault> {
    (config.filter(|config| !config.values.is_empty()))
        .ok_or_else(|| Fault::new(format!("{name} has no values"), "give it at least one"))
}
