//! A stack as named fields, so that two states of it can be compared whatever op led from one to the other.

use std::collections::{BTreeMap, BTreeSet};

use albatross_model::accelerator::LiveAccelerator;
use albatross_model::observed::{LiveListener, LiveLoadBalancer, LiveTargetGroup, Shield};
use albatross_model::{Action, Attributes, Observed, TargetGroupToken, TargetType};
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::describe;

/// Each resource's fields, by its ARN or ID.
pub struct Fields(BTreeMap<String, Resource>);

#[derive(Default)]
struct Resource {
    /// Tells it from the others where one op changes several.
    label: String,
    /// A field may have several values, in no order.
    values: BTreeMap<String, BTreeSet<String>>,
}

/// A value that comes, goes, or gives way to another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    pub field: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl FieldChange {
    pub fn hidden(field: &str) -> Self {
        Self {
            field: field.to_owned(),
            before: Some("(hidden)".to_owned()),
            after: Some("(hidden)".to_owned()),
        }
    }
}

impl Fields {
    pub fn of(observed: &Observed) -> Self {
        let groups =
            observed.target_groups.iter().map(|group| (group.arn.as_str(), group.spec.name.as_str()));
        let balancers =
            observed.load_balancers.iter().map(|live| (live.arn.as_str(), live.spec.name.as_str()));
        let security = observed.security_groups.iter().map(|group| (group.id.as_str(), group.name.as_str()));
        let names = Names(groups.chain(balancers).chain(security).collect());

        let mut all = BTreeMap::new();
        for group in &observed.security_groups {
            let mut one = Resource::labelled(&group.name);
            one.add("name", [&group.name]);
            one.add("ingress", group.ingress.iter().map(describe::permission));
            one.add_pairs("tags", Some(&group.tags));
            all.insert(group.id.clone(), one);
        }
        for live in &observed.load_balancers {
            all.insert(live.arn.clone(), load_balancer(live, &names));
            all.extend(live.listeners.iter().flat_map(|live| listener_and_rules(live, &names)));
        }
        all.extend(observed.target_groups.iter().map(|live| (live.arn.clone(), target_group(live, &names))));
        for binding in observed.bindings.iter().filter(|binding| !binding.deleting) {
            let mut one = Resource::labelled(&binding.name.name);
            one.add("name", [&binding.name]);
            one.add_json("", &json!(binding.spec), &names);
            all.insert(binding.name.to_string(), one);
        }
        Self(all)
    }

    pub fn of_accelerator(live: Option<&LiveAccelerator>) -> Self {
        let Some(LiveAccelerator { spec, is_enabled, .. }) = live else { return Self(BTreeMap::new()) };
        let mut own = Resource::labelled(&spec.name);
        own.add("name", [&spec.name]);
        own.add("ipAddressType", [spec.address_type]);
        own.add("enabled", [is_enabled]);
        own.add_pairs("tags", Some(&spec.tags));
        let mut all = BTreeMap::from([(String::new(), own)]);
        for listener in &spec.listeners {
            let mut one = Resource::labelled(&listener.label());
            one.add("ports", [listener.label()]);
            one.add("clientAffinity", [listener.affinity]);
            for group in &listener.groups {
                let field = |name: &str| format!("{} in {}: {name}", listener.protocol, group.region);
                one.add(&field("dial"), [group.dial_percentage()]);
                one.add(&field("portOverrides"), group.overrides.iter().map(describe::port_override));
                one.add(&field("endpoints"), group.endpoints.iter().map(describe::endpoint));
            }
            all.insert(listener.arn.clone(), one);
        }
        Self(all)
    }

    /// Whether the resource with this ARN or ID is there.
    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Fields name their resource if several changed, or if `labelled`.
    pub fn changes_to(&self, after: &Self, labelled: bool) -> Vec<FieldChange> {
        let nothing = Resource::default();
        let mut by_resource = Vec::new();
        for id in self.0.keys().merge(after.0.keys()).dedup() {
            let (old, new) = (self.0.get(id), after.0.get(id));
            let mut changes = old.unwrap_or(&nothing).changes_to(new.unwrap_or(&nothing));
            // Of a resource that goes, these would bury the fields that say which one it is.
            changes.retain(|one| {
                new.is_some() || !["tags.", "attributes."].iter().any(|key| one.field.starts_with(key))
            });
            by_resource.extend(old.or(new).filter(|_| !changes.is_empty()).map(|one| (&one.label, changes)));
        }
        if labelled || by_resource.len() > 1 {
            by_resource.sort_by_key(|(label, _)| *label);
            for (label, changes) in &mut by_resource {
                changes.iter_mut().for_each(|change| change.field = format!("{label}: {}", change.field));
            }
        }
        by_resource.into_iter().flat_map(|(_, changes)| changes).collect()
    }
}

/// The stack's own resources are shown by name, which one that is yet to be made has too.
struct Names<'a>(BTreeMap<&'a str, &'a str>);

impl Names<'_> {
    fn of(&self, id: &str) -> String {
        self.0.get(id).copied().unwrap_or(id).to_owned()
    }
}

fn load_balancer(live: &LiveLoadBalancer, names: &Names) -> Resource {
    let mut one = Resource::labelled(&live.spec.name);
    let mut spec = live.spec.clone();
    one.add("subnets", std::mem::take(&mut spec.subnets).iter().map(describe::subnet));
    let groups = std::mem::take(&mut spec.security_groups);
    one.add("securityGroups", groups.iter().filter_map(|group| group.as_literal()).map(|id| names.of(id)));
    one.add_json("", &json!(spec), names);
    one.add("capacityUnits", live.capacity.filter(|units| *units != 0));
    one.add("webACL", live.web_acl.iter().chain(&live.classic_web_acl).filter(|acl| !acl.is_empty()));
    one.add("shield", matches!(live.shield, Some(Shield::Protected { .. })).then_some("on"));
    one.add_pairs("attributes", live.attributes.as_ref());
    one.add_pairs("tags", Some(&live.tags));
    one
}

fn listener_and_rules(live: &LiveListener, names: &Names) -> Vec<(String, Resource)> {
    let spec = &live.spec;
    let mut one = Resource::labelled(&format!("listener {}", spec.port));
    one.add("protocol", [spec.protocol]);
    one.add("certificate", spec.certificates.iter().map(|certificate| &certificate.arn));
    one.add("sniCertificates", live.sni_certificates.iter().flatten());
    one.add("sslPolicy", &spec.ssl_policy);
    one.add("alpnPolicy", &spec.alpn_policy);
    one.add_json("mutualAuthentication", &json!(spec.mutual_authentication), names);
    one.add_actions(&spec.default_actions, names);
    one.add_pairs("attributes", live.attributes.as_ref());
    one.add_pairs("tags", live.tags.as_ref());

    let rules = live.rules.iter().map(|rule| {
        let conditions = describe::conditions(&rule.spec.conditions.iter().cloned().sorted().collect_vec());
        let mut one = Resource::labelled(&format!("rule for {conditions} on {}", spec.port));
        one.add("priority", [rule.spec.priority]);
        one.add("conditions", [conditions]);
        one.add("transforms", rule.spec.transforms.iter().map(describe::transform));
        one.add_actions(&rule.spec.actions, names);
        one.add_pairs("tags", rule.tags.as_ref());
        (rule.arn.clone(), one)
    });
    rules.chain([(live.arn.clone(), one)]).collect()
}

fn target_group(live: &LiveTargetGroup, names: &Names) -> Resource {
    let mut one = Resource::labelled(&live.spec.name);
    one.add_json("", &json!(live.spec), names);
    let albs = live.targets.iter().flatten().filter(|_| live.spec.target_type == TargetType::Alb);
    let albs = albs.filter(|target| !target.is_draining());
    one.add("targets", albs.map(|target| format!("{}:{}", names.of(&target.id), target.port)));
    one.add_pairs("attributes", live.attributes.as_ref());
    one.add_pairs("tags", Some(&live.tags));
    one
}

impl Resource {
    fn labelled(label: &str) -> Self {
        Self { label: label.to_owned(), values: BTreeMap::new() }
    }

    fn add(&mut self, field: &str, values: impl IntoIterator<Item = impl ToString>) {
        self.values
            .entry(field.to_owned())
            .or_default()
            .extend(values.into_iter().map(|value| value.to_string()));
    }

    fn add_pairs(&mut self, field: &str, pairs: Option<&Attributes>) {
        pairs.into_iter().flatten().for_each(|(key, value)| self.add(&format!("{field}.{key}"), [value]));
    }

    /// Each scalar under its path. The items of a list share one.
    fn add_json(&mut self, path: &str, value: &Value, names: &Names) {
        match value {
            Value::Null => {}
            Value::String(text) => self.add(path, (!text.is_empty()).then(|| names.of(text))),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(path, item, names)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    self.add_json(format!("{path}.{key}").trim_start_matches('.'), field, names);
                }
            }
            scalar => self.add(path, [scalar]),
        }
    }

    /// In words, and then the settings that the words leave out. Credentials serialise as a fixed mask.
    fn add_actions(&mut self, actions: &[Action], names: &Names) {
        let name = |token: &TargetGroupToken| names.of(token.as_literal().unwrap_or_default());
        self.add("actions", [actions.iter().map(|action| describe::action(action, &name)).join(", then ")]);
        for action in actions {
            let (path, settings) = match action {
                Action::AuthenticateCognito { config } => ("cognito", json!(config)),
                Action::AuthenticateOidc { config } => ("oidc", json!(config)),
                Action::JwtValidation { config } => ("jwt", json!(config)),
                Action::FixedResponse { config } => ("contentType", json!(config.content_type)),
                Action::Forward { config } => {
                    let sticky = config.stickiness.filter(|stickiness| stickiness.enabled == Some(true));
                    ("stickySeconds", json!(sticky.and_then(|stickiness| stickiness.duration_seconds)))
                }
                Action::Redirect { .. } | Action::Unknown { .. } => continue,
            };
            self.add_json(path, &settings, names);
        }
    }

    fn changes_to(&self, after: &Self) -> Vec<FieldChange> {
        let none = BTreeSet::new();
        let mut changes = Vec::new();
        for field in self.values.keys().merge(after.values.keys()).dedup() {
            let (old, new) =
                (self.values.get(field).unwrap_or(&none), after.values.get(field).unwrap_or(&none));
            for pair in old.difference(new).cloned().zip_longest(new.difference(old).cloned()) {
                let (before, after) = pair.left_and_right();
                changes.push(FieldChange { field: field.clone(), before, after });
            }
        }
        changes
    }
}
