//! Form-encoded requests: `Tags.member.1.Key=a` becomes `{"Tags": [{"Key": "a"}]}`.

use serde_json::{Map, Value};

use crate::error::{Result, refuse, require};
use crate::ledger::Service;

const MAX_DEPTH: usize = 16;

pub(super) fn decode(body: &[u8]) -> Result<(Service, String, Value)> {
    let (mut action, mut version) = (String::new(), String::new());
    let mut root = Map::new();
    for (key, value) in form_urlencoded::parse(body) {
        match &*key {
            "Action" => action = value.into_owned(),
            "Version" => version = value.into_owned(),
            _ => insert(&mut root, &key, value.into_owned())?,
        }
    }
    let service = match version.as_str() {
        "2015-12-01" => Service::Elb,
        "2016-11-15" => Service::Ec2,
        "2011-06-15" => Service::Sts,
        _ => refuse!("InvalidAction", "aws-sim does not simulate '{action}' of API version '{version}'"),
    };
    Ok((service, action, fold(Value::Object(root))))
}

fn insert(mut node: &mut Map<String, Value>, key: &str, value: String) -> Result<()> {
    let mut steps: Vec<_> = key.split('.').filter(|step| *step != "member").collect();
    require!(steps.len() <= MAX_DEPTH, "MalformedQueryString", "A parameter is nested over {MAX_DEPTH} deep");
    let leaf = steps.pop().unwrap_or_default();
    for step in steps {
        node = match node.entry(step).or_insert_with(|| Map::new().into()) {
            Value::Object(child) => child,
            _ => refuse!("MalformedQueryString", "'{step}' is both a value and a structure"),
        };
    }
    node.insert(leaf.to_owned(), value.into());
    Ok(())
}

/// Turns numbered fields into lists, and `entry` lists into maps.
fn fold(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let numbered = !fields.is_empty() && fields.keys().all(|key| key.parse::<u32>().is_ok());
    let mut fields: Vec<_> = fields.into_iter().map(|(key, value)| (key, fold(value))).collect();
    if numbered {
        fields.sort_by_cached_key(|(key, _)| key.parse::<u32>().ok());
        return fields.into_iter().map(|(_, value)| value).collect();
    }
    match fields.as_slice() {
        [(key, Value::Array(entries))] if key == "entry" => entries
            .iter()
            .filter_map(|it| Some((it.get("key")?.as_str()?, it.get("value")?.clone())))
            .collect(),
        _ => fields.into_iter().collect(),
    }
}
