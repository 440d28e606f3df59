//! What a scene holds: each app is one Ingress or HTTPRoute with one rule, one Service and ten Pods.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const PODS_PER_APP: usize = 10;
pub const PORT: u16 = 8080;
const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
/// A block is two groups, as many lone Ingresses as fill it, and 20 Nodes.
const BLOCK: usize = 100;
const APPS_PER_NAMESPACE: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Scene {
    /// 1,000 Ingresses, 10,000 Pods, 200 Nodes, and 2,000 target groups of strangers.
    Large,
    /// 100 Ingresses, 1,000 Pods and 20 Nodes.
    Small,
    /// As the large one, but with 1,000 HTTPRoutes on 20 Gateways.
    Gateways,
    /// Ten times the large one, for albatross alone.
    Huge,
}

impl Scene {
    pub fn blocks(self) -> usize {
        match self {
            Self::Small => 1,
            Self::Large | Self::Gateways => 10,
            Self::Huge => 100,
        }
    }

    fn group_size(self) -> usize {
        if self == Self::Gateways { 50 } else { 45 }
    }

    /// A CIDR for each zone, if the sandbox's own subnets are too small for the Pods.
    pub fn pod_blocks(self) -> &'static [&'static str] {
        if self == Self::Huge { &["100.64.0.0/16", "100.65.0.0/16", "100.66.0.0/16"] } else { &[] }
    }

    pub fn nodes(self) -> usize {
        20 * self.blocks()
    }

    pub fn strangers(self) -> usize {
        if self == Self::Small { 0 } else { 200 * self.blocks() }
    }

    pub fn load_balancers(self) -> usize {
        self.blocks() * (2 + BLOCK - 2 * self.group_size())
    }

    pub fn apps(self) -> Vec<App> {
        let app = |index: usize| {
            let half = index % BLOCK / self.group_size();
            App {
                scene: self,
                namespace: format!("team-{:03}", index / APPS_PER_NAMESPACE),
                name: format!("app-{index:04}"),
                group: (half < 2).then(|| format!("group-{:03}", index / BLOCK * 2 + half)),
            }
        };
        (0..BLOCK * self.blocks()).map(app).collect()
    }

    /// The Gateways, with their class and its settings, which are those that the Ingresses have as annotations.
    pub fn gateways(self) -> Vec<Value> {
        if self != Self::Gateways {
            return Vec::new();
        }
        let object = |version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        let own = |kind, spec| object("gateway.k8s.aws/v1", kind, "class", spec);
        let balancers =
            json!({"scheme": "internet-facing", "defaultTargetGroupConfiguration": {"name": "class"}});
        let parameters = json!({"group": "gateway.k8s.aws", "kind": "LoadBalancerConfiguration", "namespace": "default", "name": "class"});
        let class = json!({"controllerName": "gateway.k8s.aws/alb", "parametersRef": parameters});
        let mut objects = vec![
            own("TargetGroupConfiguration", json!({"defaultConfiguration": {"targetType": "ip"}})),
            own("LoadBalancerConfiguration", balancers),
            object(GATEWAY_API, "GatewayClass", "alb", class),
        ];
        let listener = json!({"name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": {"namespaces": {"from": "All"}}});
        let spec = json!({"gatewayClassName": "alb", "listeners": [listener]});
        let names = self.group_heads(self.load_balancers()).into_iter().filter_map(|app| app.group);
        objects.extend(names.map(|name| object(GATEWAY_API, "Gateway", &name, spec.clone())));
        objects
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
        apps.into_iter().step_by(self.group_size()).cycle().take(count).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct App {
    pub scene: Scene,
    pub namespace: String,
    pub name: String,
    /// Its Ingress group or its Gateway.
    pub group: Option<String>,
}

impl App {
    /// The name by which the sandbox knows its Ingress or route.
    pub fn routing_name(&self) -> String {
        let kind = if self.scene == Scene::Gateways { "httproute" } else { "ingress" };
        format!("{kind}/{}/{}", self.namespace, self.name)
    }

    pub fn host(&self) -> String {
        format!("{}.example.com", self.name)
    }

    pub fn service(&self) -> Value {
        let mut service = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": self.namespace, "name": self.name, "labels": {"app": self.name}},
            "spec": {"selector": {"app": self.name}, "ports": [{"name": "http", "port": 80, "targetPort": PORT}]},
        });
        // The sandbox has too few cluster IPs for it, and `ip` targets need none.
        if self.scene == Scene::Huge {
            service["spec"]["clusterIP"] = json!("None");
        }
        service
    }

    /// Its Ingress or route, with these paths.
    pub fn routing(&self, paths: &[&str]) -> Value {
        if self.scene == Scene::Gateways { self.route(paths) } else { self.ingress(paths) }
    }

    fn route(&self, paths: &[&str]) -> Value {
        let rule = |path| json!({"matches": [{"path": {"type": "PathPrefix", "value": path}}], "backendRefs": [{"name": self.name, "port": 80}]});
        json!({
            "apiVersion": GATEWAY_API, "kind": "HTTPRoute",
            "metadata": {"namespace": self.namespace, "name": self.name, "labels": {"app": self.name}},
            "spec": {
                "parentRefs": [{"namespace": "default", "name": self.group}],
                "hostnames": [self.host()],
                "rules": paths.iter().map(rule).collect::<Vec<_>>(),
            },
        })
    }

    fn ingress(&self, paths: &[&str]) -> Value {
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
                "rules": [{"host": self.host(), "http": {"paths": paths}}],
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

    #[test]
    fn each_route_names_one_of_twenty_gateways() {
        let objects = Scene::Gateways.gateways();
        let gateways = objects.iter().filter(|object| object["kind"] == "Gateway");
        let routes: Vec<_> = Scene::Gateways.apps().iter().map(|app| app.routing(&["/"])).collect();
        let attached = |gateway: &Value| {
            routes
                .iter()
                .filter(|route| route["spec"]["parentRefs"][0]["name"] == gateway["metadata"]["name"])
                .count()
        };
        assert_eq!((routes.len(), gateways.map(attached).collect::<Vec<_>>()), (1000, vec![50; 20]));
    }
}
