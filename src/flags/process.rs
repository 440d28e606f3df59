//! The flags that concern the process itself: its cluster, lease, ports and certificate.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use albatross_webhook::{CertificateSource, SelfIssued};
use clap::Args;
use tracing::Level;

use super::non_empty;
use super::syntax::{self, Listen, Switch};

const DEFAULT_WEBHOOK_PORT: u16 = 9443;
/// A rotation needs time for every API server to learn of the next authority.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(20);
const LONGEST_LIFETIME: Duration = Duration::from_secs(10 * 8760 * 60 * 60);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Process")]
pub struct ProcessFlags {
    /// The cluster to use. Unset: the one that this Pod runs in, or for a command the one that kubectl uses
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context that a command uses. Unset: the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// debug or info
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: String,
    /// Act only while holding the lease
    #[arg(long, default_value = "true")]
    pub enable_leader_election: Switch,
    /// The lease's name
    #[arg(long, value_name = "NAME", default_value = "aws-load-balancer-controller-leader")]
    pub leader_election_id: String,
    /// The controller's own namespace, for its lease and records. Unset: that of this Pod
    #[arg(long, value_name = "NAME")]
    leader_election_namespace: Option<String>,
    /// Where to serve /metrics. 0 is nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":8080", value_parser = syntax::listen)]
    pub metrics_bind_addr: Listen,
    /// Where to serve /healthz and /readyz. 0 is nowhere
    #[arg(long, value_name = "ADDRESS", default_value = ":61779", value_parser = syntax::listen)]
    pub health_probe_bind_addr: Listen,
    /// Only report what would be changed: take no lease, serve no webhook, and write nothing
    #[arg(long, default_value = "false")]
    pub shadow: Switch,

    /// The webhooks' port. -1 turns them off
    #[arg(long, value_name = "INT", default_value = "9443", value_parser = port, help_heading = WEBHOOKS)]
    webhook_bind_port: Port,
    /// The webhooks' IP address
    #[arg(long, value_name = "IP", default_value = "::", help_heading = WEBHOOKS)]
    webhook_bind_address: IpAddr,
    /// Issue and rotate the certificate, for the Secret, Service and webhook configurations of this name
    #[arg(long, value_name = "NAME", help_heading = WEBHOOKS)]
    self_issued_webhook_cert: Option<String>,
    /// How long a self-issued certificate is valid. It is replaced after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime, help_heading = WEBHOOKS)]
    self_issued_webhook_cert_lifetime: Duration,
    /// The folder with the certificate, unless it is self-issued. It is reloaded when it changes
    #[arg(long, value_name = "PATH", default_value = "/tmp/k8s-webhook-server/serving-certs", help_heading = WEBHOOKS)]
    webhook_cert_dir: PathBuf,
    /// The certificate's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.crt", help_heading = WEBHOOKS)]
    webhook_cert_file: PathBuf,
    /// The key's file in that folder
    #[arg(long, value_name = "NAME", default_value = "tls.key", help_heading = WEBHOOKS)]
    webhook_key_file: PathBuf,
    /// Admit only callers with a client certificate from this authority
    #[arg(long, value_name = "PATH", help_heading = WEBHOOKS)]
    kube_ca_pem_filepath: Option<String>,
    /// Refuse at admission an Ingress that could not be built, rather than warn
    #[arg(long, default_value = "false", help_heading = WEBHOOKS)]
    pub strict_ingress_validation: Switch,
}

const WEBHOOKS: &str = "Webhook server";

type Port = Option<u16>;

impl ProcessFlags {
    pub fn kubeconfig(&self) -> Option<PathBuf> {
        non_empty(&self.kubeconfig).map(PathBuf::from)
    }

    pub fn context(&self) -> Option<String> {
        non_empty(&self.context)
    }

    pub fn namespace(&self) -> Option<String> {
        non_empty(&self.leader_election_namespace)
    }

    pub fn log_level(&self) -> Level {
        if self.log_level == "debug" { Level::DEBUG } else { Level::INFO }
    }

    pub fn webhook_address(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.webhook_bind_address, self.webhook_bind_port?))
    }

    pub fn client_authority(&self) -> Option<PathBuf> {
        non_empty(&self.kube_ca_pem_filepath).map(PathBuf::from)
    }

    pub fn certificate_source(&self, namespace: &str) -> CertificateSource {
        match non_empty(&self.self_issued_webhook_cert) {
            Some(name) => CertificateSource::SelfIssued(SelfIssued {
                namespace: namespace.to_owned(),
                name,
                lifetime: self.self_issued_webhook_cert_lifetime,
            }),
            None => CertificateSource::Files {
                certificate: self.webhook_cert_dir.join(&self.webhook_cert_file),
                key: self.webhook_cert_dir.join(&self.webhook_key_file),
            },
        }
    }

    pub(super) fn notices(&self) -> Option<String> {
        let level = &self.log_level;
        (level != "debug" && level != "info").then(|| format!("--log-level {level:?} is taken as info"))
    }
}

fn port(text: &str) -> Result<Port, String> {
    match syntax::integer(text)? {
        ..0 => Ok(None),
        0 => Ok(Some(DEFAULT_WEBHOOK_PORT)),
        port => u16::try_from(port).map(Some).map_err(|_| "expected a port, up to 65535".to_owned()),
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime = Some(syntax::duration(text)?);
    let allowed = lifetime.filter(|lifetime| (SHORTEST_LIFETIME..=LONGEST_LIFETIME).contains(lifetime));
    allowed.ok_or_else(|| "expected a duration from 20s to 87600h".to_owned())
}
