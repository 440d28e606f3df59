//! What a scene holds: each app is one Ingress with one rule, one Service and ten Pods.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PODS_PER_APP: usize = 10;
pub const PORT: u16 = 8080;
const GROUP_SIZE: usize = 45;
/// A block is two groups, ten lone Ingresses and 20 Nodes.
const BLOCK: usize = 100;
const APPS_PER_NAMESPACE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scene {
    /// 1,000 Ingresses, 10,000 Pods, 200 Nodes, and 2,000 target groups of strangers.
    Large,
    /// 100 Ingresses, 1,000 Pods and 20 Nodes.
    Small,
}

impl Scene {
    fn blocks(self) -> usize {
        if self == Self::Large { 10 } else { 1 }
    }

    pub fn nodes(self) -> usize {
        20 * self.blocks()
    }

    pub fn strangers(self) -> usize {
        if self == Self::Large { 2000 } else { 0 }
    }

    pub fn load_balancers(self) -> usize {
        self.blocks() * (2 + BLOCK - 2 * GROUP_SIZE)
    }

    pub fn apps(self) -> Vec<App> {
        let app = |index: usize| {
            let half = index % BLOCK / GROUP_SIZE;
            App {
                namespace: format!("team-{:02}", index / APPS_PER_NAMESPACE),
                name: format!("app-{index:04}"),
                group: (half < 2).then(|| format!("group-{:02}", index / BLOCK * 2 + half)),
            }
        };
        (0..BLOCK * self.blocks()).map(app).collect()
    }

    /// `count` apps at even distances, which come round again if there are too few.
    pub fn spread(self, count: usize) -> Vec<App> {
        let apps = self.apps();
        (0..count).map(|turn| apps[(2 * turn + 1) * apps.len() / (2 * count)].clone()).collect()
    }

    /// `count` members of groups, taken from the groups in turn. Each is the first of its group.
    pub fn group_heads(self, count: usize) -> Vec<App> {
        let mut apps = self.apps();
        apps.retain(|app| app.group.is_some());
        apps.into_iter().step_by(GROUP_SIZE).cycle().take(count).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct App {
    pub namespace: String,
    pub name: String,
    pub group: Option<String>,
}

impl App {
    /// The name by which the sandbox knows its Ingress.
    pub fn ingress_name(&self) -> String {
        format!("ingress/{}/{}", self.namespace, self.name)
    }

    pub fn service(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": self.namespace, "name": self.name, "labels": {"app": self.name}},
            "spec": {"selector": {"app": self.name}, "ports": [{"name": "http", "port": 80, "targetPort": PORT}]},
        })
    }

    pub fn ingress(&self, paths: &[&str]) -> Value {
        let mut annotations = json!({
            "alb.ingress.kubernetes.io/scheme": "internet-facing",
            "alb.ingress.kubernetes.io/target-type": "ip",
        });
        if let Some(group) = &self.group {
            annotations["alb.ingress.kubernetes.io/group.name"] = json!(group);
        }
        let backend = json!({"service": {"name": self.name, "port": {"number": 80}}});
        let paths: Vec<_> = paths
            .iter()
            .map(|path| json!({"path": path, "pathType": "Prefix", "backend": backend}))
            .collect();
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
            "metadata": {
                "namespace": self.namespace, "name": self.name,
                "labels": {"app": self.name}, "annotations": annotations,
            },
            "spec": {
                "ingressClassName": "alb",
                "rules": [{"host": format!("{}.example.com", self.name), "http": {"paths": paths}}],
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_large_scene_is_twenty_groups_of_45_and_a_hundred_alone() {
        let apps = Scene::Large.apps();
        let groups: BTreeSet<_> = apps.iter().filter_map(|app| app.group.clone()).collect();
        let size = |group: Option<&String>| apps.iter().filter(|app| app.group.as_ref() == group).count();
        assert_eq!(groups.iter().map(|group| size(Some(group))).collect::<Vec<_>>(), [45; 20]);
        assert_eq!((size(None), Scene::Large.load_balancers()), (100, 120));
    }
}
