//! Models as one Mermaid flowchart, in the direction that requests take.

use std::collections::BTreeMap;

use albatross_model::accelerator::Accelerator;
use albatross_model::{Action, ObjectName, ResourceKind, TargetGroupToken};
use itertools::Itertools;

use super::offline::Stack;
use crate::terminal::printable;
use crate::{describe, origins};

pub fn flowchart(stacks: &[Stack], accelerators: &[(ObjectName, Accelerator)]) -> String {
    let mut chart = Chart { text: "flowchart LR\n".to_owned(), nodes: 0 };
    for stack in stacks {
        chart.nodes += 1;
        chart.text +=
            &format!("  subgraph n{}[\"{}\"]\n", chart.nodes, label(&[&describe::stack(&stack.model.id)]));
        chart.add_stack(stack, stacks);
        chart.text += "  end\n";
    }
    for (name, accelerator) in accelerators {
        chart.nodes += 1;
        chart.text +=
            &format!("  subgraph n{}[\"{}\"]\n", chart.nodes, label(&[&format!("GlobalAccelerator {name}")]));
        chart.add_accelerator(accelerator);
        chart.text += "  end\n";
    }
    chart.text
}

/// Nodes are numbered, so that no user's text is ever an identifier.
struct Chart {
    text: String,
    nodes: usize,
}

const BOX: [&str; 2] = ["[", "]"];
const ROUND: [&str; 2] = ["(", ")"];
const STADIUM: [&str; 2] = ["([", "])"];
const HEXAGON: [&str; 2] = ["{{", "}}"];

impl Chart {
    fn node(&mut self, [open, close]: [&str; 2], lines: &[&str]) -> usize {
        self.nodes += 1;
        self.text += &format!("    n{}{open}\"{}\"{close}\n", self.nodes, label(lines));
        self.nodes
    }

    fn add_accelerator(&mut self, accelerator: &Accelerator) {
        let own = self.node(BOX, &[&accelerator.name, &format!("{} accelerator", accelerator.address_type)]);
        for listener in &accelerator.listeners {
            let port = self.node(ROUND, &[&listener.label()]);
            self.edge(own, "-->", port);
            for group in &listener.groups {
                for endpoint in &group.endpoints {
                    let target = self.node(STADIUM, &[&describe::endpoint(endpoint), &group.region]);
                    self.edge(port, "-->", target);
                }
            }
        }
    }

    fn edge(&mut self, from: usize, arrow: &str, to: usize) {
        self.text += &format!("    n{from} {arrow} n{to}\n");
    }

    fn add_stack(&mut self, stack: &Stack, all: &[Stack]) {
        let model = &stack.model;
        let route = |kind, id: &str| origins::route(stack.origins_of(kind, id)).map(ToString::to_string);
        let mut balancers = BTreeMap::new();
        for (id, spec) in &model.load_balancers {
            let kind = format!("{} {} load balancer", spec.scheme, spec.kind);
            balancers.insert(id.as_str(), self.node(BOX, &[&spec.name, &kind]));
        }
        for (id, group) in &model.security_groups {
            let node = self.node(HEXAGON, &[&group.name, "security group"]);
            for (spec, balancer) in model.load_balancers.values().zip(balancers.values()) {
                if spec.security_groups.iter().any(|token| token.resource_id() == Some(id)) {
                    self.edge(node, "-.-", *balancer);
                }
            }
        }
        let mut groups = BTreeMap::new();
        for (id, group) in &model.target_groups {
            let node = self.node(BOX, &[&group.name, &describe::target_group(group)]);
            groups.insert(TargetGroupToken::to(id), node);
            let service =
                model.bindings.get(id).map(|binding| format!("Service {}", describe::backend(binding)));
            let alb = model.alb_targets.get(id).map(|target| &target.load_balancer);
            let gateway = alb.and_then(|alb| alb.as_literal()).map(|arn| {
                let owner = all.iter().find(|other| other.alb_arn.as_deref() == Some(arn));
                owner.map_or_else(|| arn.to_owned(), |owner| describe::stack(&owner.model.id))
            });
            let own_alb = alb.and_then(|alb| balancers.get(alb.resource_id()?)).copied();
            if let Some(target) = service.or(gateway).map(|name| self.node(STADIUM, &[&name])).or(own_alb) {
                self.edge(node, "-->", target);
            }
        }
        for (id, balancer) in balancers {
            for (id, listener) in model.listeners_of(id) {
                let node = self.node(ROUND, &[&format!("{}:{}", listener.protocol, listener.port)]);
                self.edge(balancer, "-->", node);
                for (id, rule) in model.rules_of(id) {
                    let title = format!("{}: {}", rule.priority, describe::conditions(&rule.conditions));
                    let title = std::iter::once(title).chain(route(ResourceKind::Rule, id));
                    self.add_route(node, title.collect(), &rule.actions, &mut groups);
                }
                let title = listener.protocol.is_http().then(|| "default".to_owned());
                let title = title.or_else(|| route(ResourceKind::Listener, id));
                self.add_route(node, Vec::from_iter(title), &listener.default_actions, &mut groups);
            }
        }
    }

    /// A rule's node, unless it has no title, and its arrows to target groups.
    fn add_route(
        &mut self,
        listener: usize,
        title: Vec<String>,
        actions: &[Action],
        groups: &mut BTreeMap<TargetGroupToken, usize>,
    ) {
        let mut steps = Vec::new();
        let mut shares = Vec::new();
        for action in actions {
            match action {
                Action::Forward { config } => shares.extend(&config.target_groups),
                other => steps.push(describe::action(other, &|_| String::new())),
            }
        }
        let mut from = listener;
        if !title.is_empty() {
            from = self.node(BOX, &title.iter().chain(&steps).map(String::as_str).collect_vec());
            self.edge(listener, "-->", from);
        }
        for share in &shares {
            let token = &share.target_group;
            let to = *(groups.entry(token.clone()))
                .or_insert_with(|| self.node(BOX, &[token.as_literal().unwrap_or_default()]));
            match share.weight.filter(|_| shares.len() > 1) {
                Some(weight) => self.edge(from, &format!("-->|{weight}|"), to),
                None => self.edge(from, "-->", to),
            }
        }
    }
}

/// Mermaid reads a quoted label as HTML and Markdown, and finds comments, directives, icons and links even
/// there. So all but the plainest characters are written as entities.
fn label(lines: &[&str]) -> String {
    const ICON_SETS: [&str; 6] = ["fa", "fab", "fak", "fal", "far", "fas"];
    let escape = |line: &&str| {
        let mut escaped = String::new();
        for character in printable(line).chars() {
            let is_plain = match character {
                ':' => !ICON_SETS.iter().any(|set| escaped.ends_with(set)),
                '.' => !escaped.to_lowercase().ends_with("www"),
                '/' => !escaped.ends_with(':'),
                ' ' | ',' | '=' | '-' => true,
                other => other.is_alphanumeric(),
            };
            if is_plain {
                escaped.push(character);
            } else {
                escaped += &format!("#{};", u32::from(character));
            }
        }
        escaped
    };
    lines.iter().map(escape).join("<br/>")
}
