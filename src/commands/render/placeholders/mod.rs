//! Stand-ins for what only a cluster or an AWS account could say. Each one that is used gets a note.

pub mod classes;
mod network;
pub mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use albatross_api::TargetType;
use albatross_model::facts::{Answer, IssuedCertificate, Query, SecretData};
use albatross_model::{
    CertificateSpec, CertificateStatus, Hidden, Leaf, ObjectName, Settings, StackId, names,
};
use albatross_translate::Snapshot;
use k8s_openapi::api::core::v1::{Service, ServiceSpec};
use kube::ResourceExt;

pub use self::network::NetworkHints;
use super::offline::Stack;
use crate::manifests::{Diagnostic, Gravity, Manifests};

const UID: &str = "00000000-0000-0000-0000-000000000000";
const FIRST_NODE_PORT: i32 = 30000;

pub struct Placeholders<'a> {
    settings: &'a Settings,
    region: String,
    /// The fields of the cloud file that were stood in for.
    cloud_fields: BTreeSet<&'static str>,
    backend_group: bool,
    secrets: BTreeSet<ObjectName>,
    without_uid: BTreeSet<ObjectName>,
    gateways_without_uid: BTreeSet<ObjectName>,
    without_node_ports: BTreeSet<ObjectName>,
}

impl<'a> Placeholders<'a> {
    pub fn new(settings: &'a Settings, region: Option<&str>) -> Self {
        Self {
            settings,
            region: region.unwrap_or("us-east-1").to_owned(),
            cloud_fields: BTreeSet::new(),
            backend_group: false,
            secrets: BTreeSet::new(),
            without_uid: BTreeSet::new(),
            gateways_without_uid: BTreeSet::new(),
            without_node_ports: BTreeSet::new(),
        }
    }

    /// The region for a cloud file that names none.
    pub fn region(&mut self) -> String {
        self.cloud_fields.insert("region");
        self.region.clone()
    }

    /// The objects as they would be once stored: Services with UIDs and node ports, in namespaces that exist.
    pub fn complete(&mut self, manifests: &Manifests) -> Snapshot {
        let mut services = manifests.services.clone();
        for (name, service) in &mut services {
            let Service { metadata, spec, .. } = Arc::make_mut(service);
            if metadata.uid.as_deref().is_none_or(str::is_empty) {
                metadata.uid = Some(UID.to_owned());
                self.without_uid.insert(name.clone());
            }
            if spec.as_mut().is_some_and(allocate_node_ports) {
                self.without_node_ports.insert(name.clone());
            }
        }
        let mut gateway_objects = manifests.gateway_objects.clone();
        for ((_, name), gateway) in gateway_objects.iter_mut().filter(|(_, one)| one.gateway().is_some()) {
            if gateway.metadata.uid.as_deref().is_none_or(str::is_empty) {
                Arc::make_mut(gateway).metadata.uid = Some(UID.to_owned());
                self.gateways_without_uid.insert(name.clone());
            }
        }
        let bare =
            manifests.ingresses.keys().chain(gateway_objects.keys().map(|(_, name)| name)).map(|object| {
                let name = &object.namespace;
                (name.clone(), BTreeMap::from([("kubernetes.io/metadata.name".to_owned(), name.clone())]))
            });
        let given =
            manifests.namespaces.iter().map(|(name, namespace)| (name.clone(), namespace.labels().clone()));
        Snapshot {
            ingresses: manifests.ingresses.clone(),
            ingress_classes: manifests.classes.clone(),
            class_params: manifests.class_params.clone(),
            namespace_labels: bare.chain(given).collect(),
            services,
            gateway_objects,
            ..Snapshot::default()
        }
    }

    pub fn vpc_id(&mut self) -> String {
        self.cloud_fields.insert("vpcID");
        "vpc-placeholder".to_owned()
    }

    pub fn alb_arn(&self, name: &str) -> String {
        self.arn("elasticloadbalancing", format!("loadbalancer/app/{name}/placeholder"))
    }

    fn arn(&self, service: &str, resource: String) -> String {
        format!("arn:aws:{service}:{}:000000000000:{resource}", self.region)
    }

    /// An answer under which the object that asks can be built.
    pub fn answer(&mut self, query: &Query, hints: &NetworkHints) -> Answer {
        let arn = |service, resource| self.arn(service, resource);
        let one = |id: String| Answer::Ids(vec![id]);
        let (field, answer) = match query {
            Query::Subnets => ("subnets", Answer::Subnets(hints.subnets().into())),
            Query::PublicSubnets => ("subnets", Answer::Ids(Vec::new())),
            Query::VpcCidrs => ("vpcCIDRs", Answer::Cidrs(network::vpc_cidrs())),
            Query::SecurityGroupWithId(id) => ("securityGroups", one(id.clone())),
            Query::SecurityGroupsNamed(name) => {
                ("securityGroups", one(format!("sg-placeholder-{}", names::hash(&[name]))))
            }
            Query::Certificates | Query::KnownCertificates => {
                let arn = arn("acm", "certificate/placeholder".to_owned());
                let found =
                    IssuedCertificate { arn, names: hints.hosts.clone(), ..IssuedCertificate::default() };
                ("certificates", Answer::Certificates([found].into()))
            }
            Query::ManagedCertificate(spec) => {
                let names = match spec {
                    CertificateSpec::Issued(issuance) => issuance.names.clone(),
                    CertificateSpec::Imported(secret) => {
                        self.secrets.insert(secret.clone());
                        hints.hosts.clone()
                    }
                };
                // One serial number for all, so that placeholders draw no warning that they overlap.
                let leaf = Leaf { names, serial: "placeholder".to_owned(), ..Leaf::default() };
                return Answer::ManagedCertificate(CertificateStatus::future(spec, leaf).into());
            }
            Query::ImportedFrom(_) => return Answer::Ids(Vec::new()),
            Query::SourceOf(_) => return Answer::Source(None),
            Query::TrustStoreNamed(name) => {
                ("trustStores", one(arn("elasticloadbalancing", format!("truststore/{name}/placeholder"))))
            }
            Query::TargetGroupNamed(name) => {
                ("targetGroups", one(arn("elasticloadbalancing", format!("targetgroup/{name}/placeholder"))))
            }
            Query::WebAclNamed(name) => {
                ("webACLs", one(arn("wafv2", format!("regional/webacl/{name}/placeholder"))))
            }
            Query::BackendSecurityGroup | Query::ExistingBackendSecurityGroup => {
                self.backend_group = true;
                return one("sg-placeholder-backend".to_owned());
            }
            Query::Quotas => return Answer::Quotas(Default::default()),
            Query::Secret(name) => {
                self.secrets.insert(name.clone());
                return Answer::Secret(Some(SecretData {
                    version: name.to_string(),
                    labels: self.settings.required_secrets_label.clone().into_iter().collect(),
                    data: ["clientID", "clientSecret", "tls.crt", "tls.key"]
                        .map(|key| (key.to_owned(), Hidden::new("-----BEGIN placeholder")))
                        .into(),
                }));
            }
        };
        self.cloud_fields.insert(field);
        answer
    }

    /// One note for each kind of placeholder that these stacks hold.
    pub fn notes(&self, stacks: &[Stack]) -> Vec<Diagnostic> {
        let (mut uids, mut gateways, mut node_ports) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for model in stacks.iter().map(|stack| &stack.model) {
            if let StackId::Service(name) = &model.id {
                uids.extend(self.without_uid.get(name));
            }
            let gateway = if let StackId::Gateway(_, name) = &model.id { Some(name) } else { None };
            gateways.extend(gateway.and_then(|name| self.gateways_without_uid.get(name)));
            for binding in model.bindings.values() {
                let service = ObjectName::new(&binding.metadata.namespace, &binding.spec.service_ref.name);
                uids.extend(self.without_uid.get(&service).filter(|_| gateway.is_none()));
                if binding.spec.target_type == TargetType::Instance {
                    node_ports.extend(self.without_node_ports.get(&service));
                }
            }
        }
        let fields = Vec::from_iter(self.cloud_fields.iter().copied()).join(", ");
        let notes = [
            (!fields.is_empty()).then(|| format!("placeholders stand in for facts that --cloud would give: {fields}")),
            (self.backend_group).then(|| {
                "a placeholder stands in for the backend security group; --backend-security-group names it".to_owned()
            }),
            listing(self.secrets.iter()).map(|names| format!("placeholders stand in for Secrets not in the input: {names}")),
            listing(uids.into_iter())
                .map(|names| format!("a placeholder UID, which generated names depend on, stands in for Services: {names}")),
            listing(gateways.into_iter())
                .map(|names| format!("a placeholder UID, which generated names depend on, stands in for Gateways: {names}")),
            listing(node_ports.into_iter()).map(|names| format!("placeholder node ports stand in for Services: {names}")),
            (self.settings.cluster_name.is_empty())
                .then(|| "without --cluster-name, generated names differ from a cluster's".to_owned()),
        ];
        let notes = notes.into_iter().flatten().filter(|_| !stacks.is_empty());
        notes.map(|message| Diagnostic::new(Gravity::Note, message)).collect()
    }
}

/// The first few names, and how many more there are.
fn listing<'a>(names: impl ExactSizeIterator<Item = &'a ObjectName>) -> Option<String> {
    const SHOWN: usize = 5;
    let more = names.len().saturating_sub(SHOWN);
    let mut shown: Vec<_> = names.take(SHOWN).map(ToString::to_string).collect();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    (!shown.is_empty()).then(|| shown.join(", "))
}

/// Gives the Service the node ports that the API server would, and says whether it lacked any. Entries
/// of one number share a node port.
pub fn allocate_node_ports(spec: &mut ServiceSpec) -> bool {
    let is_load_balancer = spec.type_.as_deref() == Some("LoadBalancer");
    let allocates = spec.type_.as_deref() == Some("NodePort")
        || (is_load_balancer && spec.allocate_load_balancer_node_ports != Some(false));
    let is_set = |port: &Option<i32>| port.is_some_and(|number| number != 0);
    let ports = spec.ports.get_or_insert_default();
    let mut by_number: BTreeMap<_, _> =
        ports.iter().filter(|port| is_set(&port.node_port)).map(|port| (port.port, port.node_port)).collect();
    let taken: BTreeSet<_> =
        ports.iter().map(|port| port.node_port).chain([spec.health_check_node_port]).collect();
    let mut free = (FIRST_NODE_PORT..).map(Some).filter(|number| !taken.contains(number));

    let mut lacked = false;
    for port in ports.iter_mut().filter(|port| allocates && !is_set(&port.node_port)) {
        port.node_port = *by_number.entry(port.port).or_insert_with(|| free.next().flatten());
        lacked = true;
    }
    if is_load_balancer
        && spec.external_traffic_policy.as_deref() == Some("Local")
        && !is_set(&spec.health_check_node_port)
    {
        spec.health_check_node_port = free.next().flatten();
        lacked = true;
    }
    lacked
}
