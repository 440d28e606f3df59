//! An Ingress's paths to routes, in the order in which they are tried.

use std::cmp::Reverse;

use albatross_model::{Condition, Patterns, Rewrites, Transform};
use itertools::Itertools;
use k8s_openapi::api::networking::v1::HTTPIngressPath;

use super::{Builder, conditions, limits};
use crate::Fault;
use crate::ingress::contribution::{Route, path_field};
use crate::ingress::keys;
use crate::ingress::syntax::{self, TransformType};

impl Builder<'_> {
    pub(super) fn routes(&self, has_https: bool) -> Vec<Route> {
        let mut routes = Vec::new();
        for (rule_index, rule) in self.spec.rules.iter().flatten().enumerate() {
            let host = rule.host.as_deref().filter(|host| !host.is_empty());
            let paths = rule.http.iter().flat_map(|http| &http.paths).enumerate();
            for (path_index, path) in paths.sorted_by_key(|(_, path)| precedence(path)) {
                let position = (rule_index, path_index);
                let field = path_field(position);
                let name = path.backend.service.as_ref().map_or("", |service| &service.name);
                routes.push(Route {
                    position,
                    conditions: self.conditions(host, path, name, &field).unwrap_or_default(),
                    transforms: self.transforms(name).unwrap_or_default(),
                    backend: self.backend(&path.backend, &format!("{field}.backend"), has_https),
                });
            }
        }
        routes
    }

    /// The annotation's other conditions, then the hosts, then the paths.
    fn conditions(
        &self,
        host: Option<&str>,
        path: &HTTPIngressPath,
        name: &str,
        field: &str,
    ) -> Option<Vec<Condition>> {
        let text = path.path.as_deref().unwrap_or_default();
        let path_place = || self.own.object.at(format!("{field}.path")).holding(text);
        let key = keys::CONDITIONS.with(name);
        let annotated = conditions::read(&self.own, &key);
        let mut paths = self.report.take(self.path_patterns(text, &path.path_type), path_place)?;
        let mut hosts = Patterns::wildcards(host);

        let mut all = Vec::new();
        for condition in annotated? {
            match condition {
                Condition::HostHeader { config } => append(&mut hosts, config),
                Condition::PathPattern { config } => append(&mut paths, config),
                other => all.push(other),
            }
        }
        let place = || if self.own.has(&key) { self.own.place(&key) } else { self.own.object.at(field) };
        if let Some(doubt) = limits::doubt_hosts(&hosts) {
            self.report.warn(place(), doubt);
        }
        if hosts != Patterns::default() {
            all.push(Condition::HostHeader { config: hosts });
        }
        if paths != Patterns::default() {
            all.push(Condition::PathPattern { config: paths });
        } else if all.is_empty() {
            all.push(Condition::PathPattern { config: Patterns::wildcards(["/*"]) });
        }
        self.report.take(limits::check_conditions(&all), place)?;
        Some(all)
    }

    fn path_patterns(&self, path: &str, path_type: &str) -> Result<Patterns, Fault> {
        match path_type {
            _ if path.is_empty() => Ok(Patterns::default()),
            "Exact" | "Prefix" if path.contains(['*', '?']) => Err(Fault::new(
                format!("a path of the type {path_type} cannot hold * or ?"),
                "remove the wildcard, or use the pathType ImplementationSpecific",
            )),
            "Exact" => Ok(Patterns::wildcards([path])),
            "Prefix" if path == "/" => Ok(Patterns::wildcards(["/*"])),
            "Prefix" => {
                let prefix = path.strip_suffix('/').unwrap_or(path);
                Ok(Patterns::wildcards([prefix.to_owned(), format!("{prefix}/*")]))
            }
            "ImplementationSpecific" | "" if self.own.or_default(&keys::REGEX_PATHS) == Some(true) => {
                Ok(Patterns { regex_values: vec![path.chars().skip(1).collect()], values: Vec::new() })
            }
            "ImplementationSpecific" | "" => Ok(Patterns::wildcards([path])),
            _ => Err(Fault::new(
                format!("the pathType {path_type:?} is unknown"),
                "write Exact, Prefix or ImplementationSpecific",
            )),
        }
    }

    fn transforms(&self, name: &str) -> Option<Vec<Transform>> {
        let key = keys::TRANSFORMS.with(name);
        let transforms: Result<Vec<_>, _> = self.own.get(&key)?.into_iter().map(transform).collect();
        let transforms = self.own.take(&key, transforms)?;
        self.own.take(&key, limits::check_transforms(&transforms))?;
        Some(transforms)
    }
}

/// Exact paths come first, then prefixes from the longest, then the rest.
fn precedence(path: &HTTPIngressPath) -> (u8, Reverse<usize>) {
    match path.path_type.as_str() {
        "Exact" => (0, Reverse(0)),
        "Prefix" => (1, Reverse(path.path.as_ref().map_or(0, String::len))),
        _ => (2, Reverse(0)),
    }
}

fn append(patterns: &mut Patterns, more: Patterns) {
    patterns.values.extend(more.values);
    patterns.regex_values.extend(more.regex_values);
}

fn transform(written: syntax::Transform) -> Result<Transform, Fault> {
    let config = |config: Option<Rewrites>, name: &str| {
        let missing = || Fault::new(format!("{name} has no rewrites"), "add one with regex and replace");
        config.filter(|config| !config.rewrites.is_empty()).ok_or_else(missing)
    };
    Ok(match written.kind {
        TransformType::HostHeaderRewrite => Transform::HostHeaderRewrite {
            config: config(written.host_header_rewrite_config, "hostHeaderRewriteConfig")?,
        },
        TransformType::UrlRewrite => {
            Transform::UrlRewrite { config: config(written.url_rewrite_config, "urlRewriteConfig")? }
        }
    })
}
