//! The switches that make the account slow, stale, full or forbidden.

use std::collections::BTreeSet;
use std::time::Duration;

/// How the account behaves. Change it at any time with [`Sim::configure`](crate::Sim::configure).
#[derive(Clone, Debug)]
pub struct Settings {
    /// The time that a read takes. It sees the account as it is halfway through.
    pub read_latency: Duration,
    /// The time that a write takes. It lands halfway through.
    pub write_latency: Duration,
    pub throttle: Throttle,
    /// Reads see the account as it was this long ago.
    pub read_lag: Duration,
    /// A write that names a resource younger than this is told that it does not exist.
    pub write_lag: Duration,
    /// How long a deleted load balancer keeps its security groups attached.
    pub security_group_release: Duration,
    /// How long a deleted load balancer keeps its target groups in use.
    pub target_group_release: Duration,
    /// How long a certificate that has left a load balancer still counts as in use.
    pub certificate_release: Duration,
    /// How long after a request ACM names the certificate's validation records.
    pub validation_record_delay: Duration,
    /// How long every validation record must be in place before a certificate is issued or renewed. A private
    /// certificate waits this long after its request. A change applies to those that are already waiting.
    pub issuance_delay: Duration,
    /// How long a request stays pending before it is `VALIDATION_TIMED_OUT`. The default is AWS's 72 hours.
    pub validation_timeout: Duration,
    /// How long the token of a `RequestCertificate` is remembered. The default is AWS's hour.
    pub request_token_lifetime: Duration,
    /// How long a new load balancer is `provisioning`, and carries no traffic.
    pub provisioning: Duration,
    /// A load balancer that is created meanwhile ends up `failed` after provisioning, and never carries traffic.
    pub fail_new_load_balancers: bool,
    /// An NLB sends new connections as its listeners and targets were this long ago.
    pub nlb_lag: Duration,
    /// The same for an ALB's requests.
    pub alb_lag: Duration,
    /// How long an accelerator is `IN_PROGRESS` after each write.
    pub accelerator_deployment: Duration,
    /// How long Global Accelerator remembers an idempotency token.
    pub accelerator_token_lifetime: Duration,
    /// How long after an NLB's zone is removed a subnet of that zone is still refused.
    pub zone_removal: Duration,
    /// Multiplies health check intervals. At the default, 0, health follows reachability at once.
    pub health_time_scale: f64,
    /// Multiplies deregistration delays. The default is 1.
    pub drain_time_scale: f64,
    /// Closes a connection that AWS would leave unanswered, which spares a client its timeout.
    pub close_dropped_connections: bool,
    pub quotas: Quotas,
    /// Drops every API connection without an answer. The data plane carries on.
    pub unreachable: bool,
    /// Access keys that are refused as expired.
    pub expired_keys: BTreeSet<String>,
    pub policy: Policy,
    /// Access keys of another principal, whom no policy limits.
    pub administrator_keys: BTreeSet<String>,
    /// Adds the statements that the AWS Load Balancer Controller publishes for requesting certificates.
    pub allow_certificate_issuance: bool,
    /// Adds statements for importing, tagging and deleting certificates that have the cluster tag.
    pub allow_certificate_import: bool,
    /// Adds the policy that the AWS Load Balancer Controller publishes for Global Accelerator.
    pub allow_accelerators: bool,
    /// Actions, such as `SetRulePriorities`, that are denied to every caller whatever the policy says.
    pub denied_actions: BTreeSet<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            read_latency: Duration::ZERO,
            write_latency: Duration::ZERO,
            throttle: Throttle::Off,
            read_lag: Duration::ZERO,
            write_lag: Duration::ZERO,
            security_group_release: Duration::ZERO,
            target_group_release: Duration::ZERO,
            certificate_release: Duration::ZERO,
            validation_record_delay: Duration::ZERO,
            issuance_delay: Duration::ZERO,
            validation_timeout: Duration::from_hours(72),
            request_token_lifetime: Duration::from_hours(1),
            provisioning: Duration::ZERO,
            fail_new_load_balancers: false,
            nlb_lag: Duration::ZERO,
            alb_lag: Duration::ZERO,
            accelerator_deployment: Duration::ZERO,
            accelerator_token_lifetime: Duration::from_hours(1),
            zone_removal: Duration::ZERO,
            health_time_scale: 0.0,
            drain_time_scale: 1.0,
            close_dropped_connections: false,
            quotas: Quotas::default(),
            unreachable: false,
            expired_keys: BTreeSet::new(),
            policy: Policy::AllowAll,
            administrator_keys: BTreeSet::new(),
            allow_certificate_issuance: false,
            allow_certificate_import: false,
            allow_accelerators: false,
            denied_actions: BTreeSet::new(),
        }
    }
}

/// Which token buckets apply. AWS documents two different limits for ELBv2 reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Throttle {
    /// No limits.
    Off,
    /// ELBv2 reads have 200 tokens, refilled at 50 a second.
    Generous,
    /// ELBv2 reads, and all ELBv2 calls together, have 40 tokens, refilled at 10 a second.
    Strict,
}

/// The IAM policy of every caller that has not assumed a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Policy {
    AllowAll,
    /// The policy that the AWS Load Balancer Controller publishes, with `sts:AssumeRole` added.
    Upstream,
    /// The policy that kOps gives its add-on, with WAF and Shield enabled.
    Kops {
        cluster: String,
    },
}

/// Service quotas, by default those of a new account.
#[derive(Clone, Debug)]
pub struct Quotas {
    /// Of each type.
    pub load_balancers: usize,
    pub target_groups: usize,
    pub listeners_per_load_balancer: usize,
    pub rules_per_load_balancer: usize,
    pub certificates_per_load_balancer: usize,
    pub targets_per_target_group: usize,
    /// Over all the groups that an ALB forwards to.
    pub targets_per_load_balancer: usize,
    /// Over all the groups that an NLB forwards to.
    pub targets_per_network_load_balancer: usize,
    pub security_groups: usize,
    /// For IPv4 and for IPv6.
    pub rules_per_security_group: usize,
    /// Over all load balancers. Unlike in a new account, the default allows reservations.
    pub capacity_units: usize,
    /// Held at one time.
    pub imported_certificates: usize,
    /// Re-imports count too.
    pub imported_certificates_per_year: usize,
    /// Held at one time, in any state.
    pub requested_certificates: usize,
    pub requested_certificates_per_year: usize,
    /// Of a requested certificate.
    pub names_per_certificate: usize,
    pub accelerators: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            load_balancers: 50,
            target_groups: 3000,
            listeners_per_load_balancer: 50,
            rules_per_load_balancer: 100,
            certificates_per_load_balancer: 25,
            targets_per_target_group: 1000,
            targets_per_load_balancer: 1000,
            targets_per_network_load_balancer: 3000,
            security_groups: 2500,
            rules_per_security_group: 60,
            capacity_units: 15_000,
            imported_certificates: 2500,
            imported_certificates_per_year: 5000,
            requested_certificates: 2500,
            requested_certificates_per_year: 5000,
            names_per_certificate: 10,
            accelerators: 20,
        }
    }
}
