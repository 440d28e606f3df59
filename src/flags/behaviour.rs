//! The flags that decide what is built, and how it is changed.

use std::time::Duration;

use albatross_api::TargetType;
use albatross_model::{Discovery, Gate, Gates, Scheme, Settings, tags};
use clap::Args;

use super::syntax::{self, List, Pairs, Switch};
use super::{BadFlag, non_empty};

/// Gates for which albatross has no use.
const UNUSED_GATES: [(Gate, &str); 1] =
    [(Gate::EnableRGTAPI, "resources are always found in a cached inventory")];

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Load balancers")]
pub struct BehaviourFlags {
    /// The cluster's name, which goes into tags and resource names. Required
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// Feature gates, as NAME=BOOL
    #[arg(long, value_name = "MAP", value_parser = syntax::gates)]
    feature_gates: Vec<Pairs<Gate, bool>>,
    /// Serve only this namespace
    #[arg(long, value_name = "NAME")]
    watch_namespace: Option<String>,
    /// The value of the kubernetes.io/ingress.class annotation to serve. Empty: alb, and Ingresses with no class
    #[arg(long, value_name = "NAME", default_value = "alb")]
    ingress_class: String,
    /// The spec.loadBalancerClass of Services to serve
    #[arg(long, value_name = "NAME", default_value = "service.k8s.aws/nlb")]
    load_balancer_class: String,
    /// Tags for every AWS resource
    #[arg(long, value_name = "MAP", value_parser = syntax::map)]
    default_tags: Vec<Pairs>,
    /// Tag keys to leave alone
    #[arg(long, value_name = "LIST", value_parser = syntax::list)]
    external_managed_tags: Vec<List>,
    /// instance or ip
    #[arg(long, value_name = "TYPE", default_value = "instance", value_parser = target_type)]
    default_target_type: TargetType,
    /// internal or internet-facing
    #[arg(long, value_name = "SCHEME", default_value = "internal", value_parser = scheme)]
    default_load_balancer_scheme: Scheme,
    /// The policy of TLS listeners that name none
    #[arg(long, value_name = "NAME", default_value = "ELBSecurityPolicy-2016-08")]
    default_ssl_policy: String,
    /// Discover only certificates from these authorities
    #[arg(long, value_name = "LIST", value_parser = syntax::list)]
    allowed_certificate_authority_arns: Vec<List>,
    /// Which of the certificates in ACM that cover a host it gets: all, best or off
    #[arg(long, value_name = "MODE", default_value = "all", value_parser = discovery)]
    certificate_discovery: Discovery,
    /// Discover only certificates that have all of these tags
    #[arg(long, value_name = "MAP", value_parser = syntax::map)]
    certificate_discovery_tags: Vec<Pairs>,
    /// Import the TLS Secrets of Ingresses and Gateways into ACM. It needs more RBAC and IAM
    #[arg(long, default_value = "false")]
    import_tls_secrets: Switch,
    /// The private authority for `create-acm-cert`, where an Ingress names none
    #[arg(long, value_name = "ARN")]
    default_pca_arn: Option<String>,
    /// A label that OIDC and TLS Secrets must carry
    #[arg(long, value_name = "KEY=VALUE")]
    required_secrets_label: Option<String>,
    /// Answer 503 for a backend whose Service is missing, rather than refuse the Ingress
    #[arg(long, default_value = "true")]
    tolerate_non_existent_backend_service: Switch,
    /// Answer 503 for a backend whose action annotation is missing, rather than refuse the Ingress
    #[arg(long, default_value = "true")]
    tolerate_non_existent_backend_action: Switch,
    /// Manage WAF Classic web ACLs
    #[arg(long, default_value = "true")]
    enable_waf: Switch,
    /// Manage WAFv2 web ACLs
    #[arg(long, default_value = "true")]
    enable_wafv2: Switch,
    /// Manage Shield Advanced protections
    #[arg(long, default_value = "true")]
    enable_shield: Switch,

    /// Give all load balancers one shared security group, which backend rules name as their source
    #[arg(long, default_value = "true", help_heading = TARGETS)]
    enable_backend_security_group: Switch,
    /// Use this as the shared group, rather than create one
    #[arg(long, value_name = "ID", help_heading = TARGETS)]
    backend_security_group: Option<String>,
    /// Write backend rules also for load balancers that name their own security groups
    #[arg(long, default_value = "false", help_heading = TARGETS)]
    enable_manage_backend_security_group_rules: Switch,
    /// Open every port of the targets to the load balancer, not only those in use
    #[arg(long, default_value = "false", help_heading = TARGETS)]
    disable_restricted_sg_rules: Switch,
    /// Extra tags that pick one of a network interface's security groups for backend rules
    #[arg(long, value_name = "MAP", value_parser = syntax::map, help_heading = TARGETS)]
    service_target_eni_security_group_tags: Vec<Pairs>,
    /// Read EndpointSlices rather than Endpoints
    #[arg(long, default_value = "true", help_heading = TARGETS)]
    enable_endpoint_slices: Switch,
    /// Register no more targets than this in one group. 0 is no cap
    #[arg(long, value_name = "INT", default_value = "0", value_parser = syntax::integer, help_heading = TARGETS)]
    max_targets_per_target_group: i64,
    /// Further taint keys that mark a node for removal, so that it leaves instance target groups
    #[arg(long, value_name = "LIST", value_parser = syntax::list, help_heading = TARGETS)]
    node_removal_taints: Vec<List>,
    /// The container variable that holds a Pod's QUIC server ID
    #[arg(long, value_name = "NAME", default_value = "AWS_LBC_QUIC_SERVER_ID", help_heading = TARGETS)]
    quic_environment_variable_name: String,

    /// Add readiness gates to Pods behind ip targets
    #[arg(long, default_value = "true", help_heading = ADMISSION)]
    enable_pod_readiness_gate_inject: Switch,
    /// Refuse new uses of the kubernetes.io/ingress.class annotation
    #[arg(long, default_value = "false", help_heading = ADMISSION)]
    disable_ingress_class_annotation: Switch,
    /// Refuse new uses of the group.name annotation
    #[arg(long, default_value = "false", help_heading = ADMISSION)]
    disable_ingress_group_name_annotation: Switch,

    /// Refuse an Ingress that gets round its IngressClassParams, rather than warn
    #[arg(long, default_value = "true", help_heading = SAFETY)]
    enforce_class_policy: Switch,
    /// Consent, for the whole cluster, to replacing a load balancer or deleting one whose owner moved
    #[arg(long, default_value = "false", help_heading = SAFETY)]
    allow_replacement: Switch,
    /// How often to compare AWS with what it should be. 0 turns the scan off
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = syntax::duration, help_heading = SAFETY)]
    drift_scan_interval: Duration,
    /// Delete resources of this cluster whose owner is gone, rather than only report them
    #[arg(long, default_value = "false", help_heading = SAFETY)]
    delete_orphans: Switch,
    /// How long a resource must have been an orphan before it is deleted
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = syntax::duration, help_heading = SAFETY)]
    orphan_grace_period: Duration,

    /// Ingress groups to reconcile at once
    #[arg(long, value_name = "INT", default_value = "32", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    ingress_max_concurrent_reconciles: u32,
    /// Services to reconcile at once
    #[arg(long, value_name = "INT", default_value = "32", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    service_max_concurrent_reconciles: u32,
    /// Gateways with an ALB to reconcile at once
    #[arg(long, value_name = "INT", default_value = "32", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    alb_gateway_max_concurrent_reconciles: u32,
    /// Gateways with an NLB to reconcile at once
    #[arg(long, value_name = "INT", default_value = "32", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    nlb_gateway_max_concurrent_reconciles: u32,
    /// TargetGroupBindings to reconcile at once
    #[arg(long, value_name = "INT", default_value = "32", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    targetgroupbinding_max_concurrent_reconciles: u32,
    /// GlobalAccelerators to reconcile at once
    #[arg(long, value_name = "INT", default_value = "4", value_parser = syntax::at_least_one, help_heading = WORKERS)]
    globalaccelerator_max_concurrent_reconciles: u32,
}

const TARGETS: &str = "Targets and security groups";
const ADMISSION: &str = "Admission";
const SAFETY: &str = "Safety";
const WORKERS: &str = "Workers";

impl BehaviourFlags {
    /// All but the controller's namespace, which these flags do not say.
    pub(super) fn settings(&self) -> Result<Settings, BadFlag> {
        let mut gates = Gates::default();
        self.feature_gates.iter().flatten().for_each(|(gate, on)| gates.set(*gate, *on));
        let settings = Settings {
            cluster_name: self.cluster_name.clone().unwrap_or_default(),
            gates,
            default_tags: self.default_tags.concat().into_iter().collect(),
            external_managed_tags: self.external_managed_tags.concat().into_iter().collect(),
            default_target_type: self.default_target_type,
            default_scheme: self.default_load_balancer_scheme,
            default_ssl_policy: self.default_ssl_policy.clone(),
            enable_backend_security_group: self.enable_backend_security_group,
            backend_security_group: non_empty(&self.backend_security_group),
            manage_backend_security_group_rules: self.enable_manage_backend_security_group_rules,
            disable_restricted_sg_rules: self.disable_restricted_sg_rules,
            eni_security_group_tags: self
                .service_target_eni_security_group_tags
                .concat()
                .into_iter()
                .collect(),
            enable_endpoint_slices: self.enable_endpoint_slices,
            max_targets_per_target_group: usize::try_from(self.max_targets_per_target_group)
                .ok()
                .filter(|cap| *cap > 0),
            quic_variable: self.quic_environment_variable_name.clone(),
            load_balancer_class: self.load_balancer_class.clone(),
            ingress_class: self.ingress_class.clone(),
            disable_ingress_class_annotation: self.disable_ingress_class_annotation,
            disable_ingress_group_name_annotation: self.disable_ingress_group_name_annotation,
            tolerate_missing_service: self.tolerate_non_existent_backend_service,
            tolerate_missing_action: self.tolerate_non_existent_backend_action,
            allowed_certificate_authorities: self.allowed_certificate_authority_arns.concat(),
            certificate_discovery: self.certificate_discovery,
            certificate_discovery_tags: self.certificate_discovery_tags.concat().into_iter().collect(),
            import_tls_secrets: self.import_tls_secrets,
            default_private_authority: non_empty(&self.default_pca_arn),
            required_secrets_label: non_empty(&self.required_secrets_label)
                .as_deref()
                .map(label)
                .transpose()?,
            enable_waf: self.enable_waf,
            enable_wafv2: self.enable_wafv2,
            enable_shield: self.enable_shield,
            enable_pod_readiness_gate_inject: self.enable_pod_readiness_gate_inject,
            watch_namespace: non_empty(&self.watch_namespace),
            ingress_workers: self.ingress_max_concurrent_reconciles as usize,
            service_workers: self.service_max_concurrent_reconciles as usize,
            alb_gateway_workers: self.alb_gateway_max_concurrent_reconciles as usize,
            nlb_gateway_workers: self.nlb_gateway_max_concurrent_reconciles as usize,
            binding_workers: self.targetgroupbinding_max_concurrent_reconciles as usize,
            accelerator_workers: self.globalaccelerator_max_concurrent_reconciles as usize,
            node_removal_taints: self.node_removal_taints.concat().into_iter().collect(),
            enforce_class_policy: self.enforce_class_policy,
            allow_replacement: self.allow_replacement,
            drift_scan_interval: Some(self.drift_scan_interval).filter(|interval| !interval.is_zero()),
            delete_orphans: self.delete_orphans,
            orphan_grace_period: self.orphan_grace_period,
            ..Settings::default()
        };
        check_tags(&settings)?;
        check_security_groups(&settings)?;
        Ok(settings)
    }

    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        let is_switched_on = |gate: &Gate| {
            self.feature_gates.iter().flatten().rfind(|(set, _)| set == gate).is_some_and(|(_, on)| *on)
        };
        let unused = UNUSED_GATES.into_iter().filter(move |(gate, _)| is_switched_on(gate));
        unused.map(|(gate, reason)| format!("the feature gate {gate} has no effect: {reason}"))
    }
}

fn target_type(text: &str) -> Result<TargetType, &'static str> {
    text.parse().map_err(|_| "expected instance or ip")
}

fn scheme(text: &str) -> Result<Scheme, &'static str> {
    text.parse().map_err(|_| "expected internal or internet-facing")
}

fn discovery(text: &str) -> Result<Discovery, &'static str> {
    text.parse().map_err(|_| "expected all, best or off")
}

fn label(text: &str) -> Result<(String, String), BadFlag> {
    match syntax::pair(text) {
        Ok((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err(BadFlag::new("required-secrets-label", format!("expected key=value, not {text:?}"))),
    }
}

fn check_tags(settings: &Settings) -> Result<(), BadFlag> {
    let defaults = settings.default_tags.keys().map(|key| ("default-tags", key));
    let external = settings.external_managed_tags.iter().map(|key| ("external-managed-tags", key));
    if let Some((flag, key)) =
        defaults.chain(external).find(|(_, key)| tags::RESERVED.contains(&key.as_str()))
    {
        return Err(BadFlag::new(flag, format!("the tag {key} marks what the controller owns; remove it")));
    }
    match settings.external_managed_tags.iter().find(|key| settings.default_tags.contains_key(*key)) {
        Some(key) => Err(BadFlag::new(
            "external-managed-tags",
            format!("{key:?} is also in --default-tags; remove it from one of them"),
        )),
        None => Ok(()),
    }
}

fn check_security_groups(settings: &Settings) -> Result<(), BadFlag> {
    if let Some(id) = settings.backend_security_group.as_ref().filter(|id| !id.starts_with("sg-")) {
        return Err(BadFlag::new(
            "backend-security-group",
            format!("expected an ID that starts sg-, not {id:?}"),
        ));
    }
    if settings.manage_backend_security_group_rules && !settings.enable_backend_security_group {
        let problem = "needs --enable-backend-security-group, which is off";
        return Err(BadFlag::new("enable-manage-backend-security-group-rules", problem));
    }
    Ok(())
}
