//! The flags that shape models and their deployment.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use albatross_api::TargetType;

use crate::{Scheme, Tags};

/// Each field is the flag of the same meaning; `default()` has the flags' defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub cluster_name: String,
    pub gates: Gates,
    pub default_tags: Tags,
    pub external_managed_tags: BTreeSet<String>,
    pub default_target_type: TargetType,
    pub default_scheme: Scheme,
    pub default_ssl_policy: String,
    pub enable_backend_security_group: bool,
    pub backend_security_group: Option<String>,
    pub manage_backend_security_group_rules: bool,
    pub disable_restricted_sg_rules: bool,
    pub eni_security_group_tags: Tags,
    pub enable_endpoint_slices: bool,
    pub max_targets_per_target_group: Option<usize>,
    pub load_balancer_class: String,
    pub ingress_class: String,
    pub disable_ingress_class_annotation: bool,
    pub disable_ingress_group_name_annotation: bool,
    pub tolerate_missing_service: bool,
    pub tolerate_missing_action: bool,
    pub allowed_certificate_authorities: Vec<String>,
    pub certificate_discovery: Discovery,
    /// The tags that a certificate must have to be discovered.
    pub certificate_discovery_tags: Tags,
    pub import_tls_secrets: bool,
    /// The authority that issues certificates for Ingresses that name none.
    pub default_private_authority: Option<String>,
    /// The label, key and value, that an OIDC or TLS Secret must carry.
    pub required_secrets_label: Option<(String, String)>,
    pub enable_waf: bool,
    pub enable_wafv2: bool,
    pub enable_shield: bool,
    pub enable_pod_readiness_gate_inject: bool,
    /// The environment variable that holds a container's QUIC server ID.
    pub quic_variable: String,
    /// The keys of further taints that mark a node for removal.
    pub node_removal_taints: BTreeSet<String>,
    pub watch_namespace: Option<String>,
    /// Where the controller keeps its lease and its records.
    pub controller_namespace: String,
    pub ingress_workers: usize,
    pub service_workers: usize,
    pub alb_gateway_workers: usize,
    pub nlb_gateway_workers: usize,
    pub binding_workers: usize,
    pub accelerator_workers: usize,
    pub enforce_class_policy: bool,
    /// Consents, for the whole cluster, to replacing a load balancer or deleting one whose owner moved.
    pub allow_replacement: bool,
    /// Unset turns the drift scan off.
    pub drift_scan_interval: Option<Duration>,
    pub delete_orphans: bool,
    pub orphan_grace_period: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cluster_name: String::new(),
            gates: Gates::default(),
            default_tags: Tags::new(),
            external_managed_tags: BTreeSet::new(),
            default_target_type: TargetType::Instance,
            default_scheme: Scheme::Internal,
            default_ssl_policy: "ELBSecurityPolicy-2016-08".to_owned(),
            enable_backend_security_group: true,
            backend_security_group: None,
            manage_backend_security_group_rules: false,
            disable_restricted_sg_rules: false,
            eni_security_group_tags: Tags::new(),
            enable_endpoint_slices: true,
            max_targets_per_target_group: None,
            load_balancer_class: "service.k8s.aws/nlb".to_owned(),
            ingress_class: "alb".to_owned(),
            disable_ingress_class_annotation: false,
            disable_ingress_group_name_annotation: false,
            tolerate_missing_service: true,
            tolerate_missing_action: true,
            allowed_certificate_authorities: Vec::new(),
            certificate_discovery: Discovery::All,
            certificate_discovery_tags: Tags::new(),
            import_tls_secrets: false,
            default_private_authority: None,
            required_secrets_label: None,
            enable_waf: true,
            enable_wafv2: true,
            enable_shield: true,
            enable_pod_readiness_gate_inject: true,
            quic_variable: "AWS_LBC_QUIC_SERVER_ID".to_owned(),
            node_removal_taints: BTreeSet::new(),
            watch_namespace: None,
            controller_namespace: String::new(),
            // A worker only waits for AWS, and the scheduler bounds the calls, so many cost nothing.
            ingress_workers: 32,
            service_workers: 32,
            alb_gateway_workers: 32,
            nlb_gateway_workers: 32,
            binding_workers: 32,
            accelerator_workers: 4,
            enforce_class_policy: true,
            allow_replacement: false,
            drift_scan_interval: Some(Duration::from_secs(5 * 60)),
            delete_orphans: false,
            orphan_grace_period: Duration::from_secs(60 * 60),
        }
    }
}

impl Settings {
    /// Whether a tag is AWS's own or another tool's, and so is never touched.
    pub fn is_foreign_tag(&self, key: &str) -> bool {
        key.starts_with("aws:") || self.external_managed_tags.contains(key)
    }

    pub fn serves_accelerators(&self) -> bool {
        self.gates.is_on(Gate::GlobalAcceleratorController)
    }

    /// Whether the controller imports or issues certificates.
    pub fn manages_certificates(&self) -> bool {
        self.import_tls_secrets || self.gates.is_on(Gate::EnableCertificateManagement)
    }
}

crate::spelt_enum!(
    /// Which of the certificates in ACM that cover a host it gets.
    Discovery { All = "all", Best = "best", Off = "off" }
);

/// Upstream's feature gates, spelt as `--feature-gates` takes them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
pub enum Gate {
    ListenerRulesTagging,
    WeightedTargetGroups,
    EndpointsFailOpen,
    EnableServiceController,
    EnableIPTargetType,
    SubnetsClusterTagCheck,
    SubnetDiscoveryByReachability,
    NLBHealthCheckAdvancedConfig,
    NLBSecurityGroup,
    LBCapacityReservation,
    ALBGatewayAPI,
    NLBGatewayAPI,
    GatewayListenerSet,
    ServiceTypeLoadBalancerOnly,
    EnableTCPUDPListener,
    EnableRGTAPI,
    ALBSingleSubnet,
    EnhancedDefaultBehavior,
    EnableDefaultTagsLowPriority,
    GlobalAcceleratorController,
    ALBTargetControlAgent,
    EnableCertificateManagement,
    IngressPlanAnnotation,
}

impl Gate {
    pub fn is_on_by_default(self) -> bool {
        !matches!(
            self,
            Self::ServiceTypeLoadBalancerOnly
                | Self::EnableTCPUDPListener
                | Self::EnableRGTAPI
                | Self::ALBSingleSubnet
                | Self::EnhancedDefaultBehavior
                | Self::EnableDefaultTagsLowPriority
                | Self::GlobalAcceleratorController
                | Self::ALBTargetControlAgent
                | Self::EnableCertificateManagement
                | Self::IngressPlanAnnotation
        )
    }
}

/// The gates that were set, over their defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gates(BTreeMap<Gate, bool>);

impl Gates {
    pub fn is_on(&self, gate: Gate) -> bool {
        self.0.get(&gate).copied().unwrap_or(gate.is_on_by_default())
    }

    pub fn set(&mut self, gate: Gate, on: bool) {
        self.0.insert(gate, on);
    }
}
