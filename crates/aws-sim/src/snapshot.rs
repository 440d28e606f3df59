//! A copy of what a controller can change, for tests to inspect and compare.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::account::{Accelerator, LoadBalancer, SecurityGroup, Tags, TargetGroup};

/// The account at one moment.
#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub load_balancers: Vec<LoadBalancer>,
    pub target_groups: Vec<TargetGroup>,
    /// The scene's groups too, and each VPC's `default` one.
    pub security_groups: Vec<SecurityGroup>,
    #[serde(skip)]
    pub accelerators: Vec<Accelerator>,
}

impl Snapshot {
    /// Finds a load balancer by ARN, name or DNS name.
    pub fn load_balancer(&self, key: &str) -> Option<&LoadBalancer> {
        self.load_balancers.iter().find(|it| it.arn == key || it.name == key || it.dns_name == key)
    }

    /// Finds a target group by ARN or name.
    pub fn target_group(&self, key: &str) -> Option<&TargetGroup> {
        self.target_groups.iter().find(|it| it.arn == key || it.name == key)
    }

    /// Finds a security group by ID or name.
    pub fn security_group(&self, key: &str) -> Option<&SecurityGroup> {
        self.security_groups.iter().find(|it| it.id == key || it.name == key)
    }

    /// A form that is equal for two runs with the same result. Generated IDs give way to names and lists are
    /// sorted. Health and draining targets, which depend on the moment, are left out.
    pub fn canonical(&self) -> Value {
        self.canonical_with(|name, _| name.to_owned())
    }

    /// As [`Snapshot::canonical`], with load balancers, target groups and security groups called what
    /// `rename` makes of their name and tags. This is for names that differ between runs, such as those that
    /// hash a UID.
    pub fn canonical_with(&self, rename: impl Fn(&str, &Tags) -> String) -> Value {
        let mut names = HashMap::new();
        for balancer in &self.load_balancers {
            let name = rename(&balancer.name, &balancer.tags);
            for listener in &balancer.listeners {
                names.insert(&listener.arn, format!("{name}:{}", listener.port));
                for rule in &listener.rules {
                    names.insert(&rule.arn, format!("{name}:{}:{}", listener.port, rule.priority));
                }
            }
            names.extend([&balancer.arn, &balancer.dns_name].map(|id| (id, name.clone())));
        }
        names.extend(self.target_groups.iter().map(|it| (&it.arn, rename(&it.name, &it.tags))));
        names.extend(self.security_groups.iter().map(|it| (&it.id, rename(&it.name, &it.tags))));

        let mut copy = self.clone();
        copy.load_balancers.iter_mut().for_each(|it| it.name = rename(&it.name, &it.tags));
        copy.security_groups.iter_mut().for_each(|it| it.name = rename(&it.name, &it.tags));
        for group in &mut copy.target_groups {
            group.name = rename(&group.name, &group.tags);
            group.targets.retain(|target| target.drained_at.is_none());
            group.targets.iter_mut().for_each(|target| (target.state, target.reason) = ("registered", None));
        }
        let mut value = json!(copy);
        normalise(&mut value, &names);
        value
    }
}

fn normalise(value: &mut Value, names: &HashMap<&String, String>) {
    match value {
        Value::String(text) => {
            if let Some(name) = names.get(&*text) {
                name.clone_into(text);
            }
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| normalise(item, names));
            // Rules and actions state their own order, and the only numbers in a list are a port range.
            if !items.iter().any(Value::is_number) {
                items.sort_by_cached_key(Value::to_string);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(|field| normalise(field, names));
        }
        _ => {}
    }
}
