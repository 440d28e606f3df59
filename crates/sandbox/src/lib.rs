//! A local cluster for the demo, the tests and the benchmark. Nothing in it leaves loopback.
//!
//! ```text
//! etcd ── kube-apiserver ── kube-controller-manager        real
//!            │         │
//!       controller   kubelet ── echo Pods                  the kubelet is a stand-in
//!            │         │           ▲
//!            └──── aws-sim ────────┘◄── Request            so is AWS, with its load balancers
//! ```

mod cluster;
mod control_plane;
mod controller;
mod crds;
mod kubelet;
mod launch;
mod loopback;
mod manifest;
mod metrics;
mod network;
pub mod pki;
mod port;
mod process;
mod release;
mod tools;
mod traffic;
mod wait;
mod webhook_service;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Result, ensure};
use aws_sim::{Policy, Sim};
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

pub use crate::cluster::{Cluster, Notice, name_of};
pub use crate::control_plane::ControlPlane;
pub use crate::controller::Controller;
pub use crate::kubelet::{Echo, EchoServer, Images, Kubelet, Node, READY_ANNOTATION, Workload};
pub use crate::launch::{Launch, Program};
pub use crate::loopback::{http_client, is_isolated, isolated_command, loopback_command};
pub use crate::manifest::{App, Ingress, Manifest, items, text};
pub use crate::metrics::Metrics;
pub use crate::network::{CLUSTER_NAME, Network};
pub use crate::port::Port;
pub use crate::process::{Process, Scratch};
use crate::release::is_webhook_configuration;
pub use crate::release::{CONTROLLER_NAMESPACE, Release};
pub use crate::tools::{project_file, tool};
pub use crate::traffic::{Reply, Request, ping_tcp, ping_udp};
pub use crate::wait::{Outcome, PATIENCE, wait_for};
use crate::webhook_service::Replicas;

/// A cluster with Nodes in a simulated VPC. Dropping it stops all that it started.
pub struct Sandbox {
    /// The AWS account. It enforces upstream's IAM policy, drains targets a thousand times faster than AWS,
    /// and closes the connections that AWS would leave to time out.
    pub aws: Sim,
    /// The Kubernetes API, with every right.
    pub cluster: Cluster,
    /// The VPC.
    pub network: Network,
    /// The Nodes, and what runs Pods on them.
    pub kubelet: Kubelet,
    /// The Kubernetes processes.
    pub control_plane: Arc<ControlPlane>,
    /// A folder for files, removed at the end.
    pub scratch: Scratch,
    replicas: Replicas,
    webhook_services: Mutex<BTreeMap<IpAddr, AbortOnDropHandle<()>>>,
}

impl Sandbox {
    /// Starts a new AWS account and Nodes, for a control plane that is new or wiped.
    pub async fn start(control_plane: Arc<ControlPlane>, nodes: usize) -> Result<Self> {
        Self::start_wider(control_plane, nodes, &[]).await
    }

    /// The same, with more CIDRs in the VPC. They have no subnets yet.
    pub async fn start_wider(
        control_plane: Arc<ControlPlane>,
        nodes: usize,
        blocks: &[&str],
    ) -> Result<Self> {
        let aws = Sim::start()?;
        aws.configure(|settings| {
            settings.drain_time_scale = 0.001;
            settings.close_dropped_connections = true;
            settings.policy = Policy::Upstream;
        });
        let cluster = control_plane.connect().await?;
        let network = Network::create(&aws, blocks)?;
        let kubelet = Kubelet::start(&cluster, &aws, &network, nodes).await?;
        let (scratch, replicas, webhook_services) = (Scratch::new()?, Arc::default(), Mutex::default());
        Ok(Self { aws, cluster, network, kubelet, control_plane, scratch, replicas, webhook_services })
    }

    /// Applies a release, and says how to start its controller.
    pub async fn install(&self, release: &Release, program: Program) -> Result<Launch> {
        let (webhooks, rest) =
            release.objects.iter().partition::<Vec<_>, _>(|object| is_webhook_configuration(object));
        for objects in [rest, webhooks] {
            try_join_all(objects.into_iter().map(|object| self.cluster.apply(object))).await?;
        }
        self.prepare(release, program).await
    }

    /// As [`Self::install`], for a release whose ServiceAccount and webhook Service have been applied.
    pub async fn prepare(&self, release: &Release, program: Program) -> Result<Launch> {
        let mut launch = Launch::prepare(self, release, program).await?;
        if let Some(service) = release.webhook_service() {
            let live = self.cluster.get(&name_of(service)).await?.unwrap_or_default();
            let cluster_ip = text(&live["spec"]["clusterIP"]).parse()?;
            if !self.webhook_services.lock().contains_key(&cluster_ip) {
                let server = webhook_service::serve(cluster_ip, self.replicas.clone()).await?;
                self.webhook_services.lock().insert(cluster_ip, server);
            }
            launch.webhook_service = Some(cluster_ip);
        }
        Ok(launch)
    }

    /// Starts a replica, without waiting for it. Webhook calls go to the newest one that is ready.
    pub fn run(&self, launch: &Launch) -> Result<Arc<Controller>> {
        let mut replicas = self.replicas.lock();
        let name = format!("replica-{}", replicas.len());
        let log = self.scratch.path(&format!("{name}.log"));
        let replica = Arc::new(Controller::start(launch, name, log)?);
        replicas.push(replica.clone());
        Ok(replica)
    }

    /// Every replica that was started, oldest first, whether or not it still runs.
    pub fn replicas(&self) -> Vec<Arc<Controller>> {
        self.replicas.lock().clone()
    }

    /// Waits for a replica to hold the lease.
    pub async fn leader(&self) -> Result<Arc<Controller>> {
        wait_for("a leader", PATIENCE, async || {
            for replica in self.replicas() {
                if replica.is_leader().await {
                    return Some(replica);
                }
            }
            None
        })
        .await
    }

    /// Waits until every webhook has been given a certificate authority to trust.
    pub async fn webhooks_trusted(&self) -> Result<()> {
        wait_for("the webhooks' caBundle", PATIENCE, async || {
            for kind in ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"] {
                for webhook in
                    self.cluster.list(kind).await?.iter().flat_map(|object| items(&object["webhooks"]))
                {
                    ensure!(
                        !text(&webhook["clientConfig"]["caBundle"]).is_empty(),
                        "{} has none",
                        webhook["name"]
                    );
                }
            }
            Ok(())
        })
        .await
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Others may still hold replicas, and these must not write to a control plane that is used again.
        self.replicas().iter().for_each(|replica| replica.kill());
    }
}
