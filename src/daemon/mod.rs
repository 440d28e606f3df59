//! The controller process, from its flags to its exit.
//!
//! Every replica watches the cluster and serves webhooks and metrics. Only the leader reconciles. A shadow does
//! none of that but serve metrics.

mod listeners;
mod shadow;

use std::future::pending;
use std::net::TcpListener;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use albatross_aws::Aws;
use albatross_controller::Watches;
use albatross_model::Settings;
use albatross_runtime::{Election, Fence, client, endpoints, error_chain, health, logging, metrics};
use albatross_webhook::{AgentConfigs, Certificate, Webhooks};
use anyhow::Context;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::flags::{BadFlag, Flags};

/// How long reconciles get to stop before the lease is released anyway.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);
/// A terminating Pod stays in its Service for a moment, and must answer what still arrives.
const WEBHOOK_LINGER: Duration = Duration::from_secs(3);

/// Refuses the flags that the controller cannot start with.
pub fn check(flags: &Flags, settings: &Settings) -> Result<(), BadFlag> {
    if settings.cluster_name.is_empty() {
        return Err(BadFlag::new("cluster-name", "it is required"));
    }
    if flags.process.context().is_some() {
        return Err(BadFlag::new(
            "context",
            "only commands take it; the controller uses the current context",
        ));
    }
    if flags.process.shadow && settings.drift_scan_interval.is_none() {
        return Err(BadFlag::new(
            "drift-scan-interval",
            "--shadow plans at this interval, so it cannot be 0",
        ));
    }
    let is_outside = flags.process.kubeconfig().is_some();
    if is_outside && flags.process.enable_leader_election && settings.controller_namespace.is_empty() {
        return Err(BadFlag::new("leader-election-namespace", "it is required together with --kubeconfig"));
    }
    Ok(())
}

/// Runs until told to stop, or until something fails that only a restart can mend.
pub fn run(flags: &Flags, settings: Settings) -> ExitCode {
    logging::init(flags.process.log_level());
    let version = concat!("v", env!("CARGO_PKG_VERSION"));
    let commit = env!("BUILT_FROM_COMMIT");
    let date = option_env!("ALBATROSS_BUILD_DATE").unwrap_or_default();
    tracing::info!(GitVersion = version, GitCommit = commit, BuildDate = date, "version");
    metrics::gauges("albatross_build_info", "Always 1", ["version"]).with([version]).set(1);
    flags.notices().iter().for_each(|notice| tracing::warn!(logger = "setup", "{notice}"));

    // The work is waiting, so more threads would only cost memory. Two keep a long build from delaying the lease.
    let threads = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 4);
    // Nested futures can overflow the default 2 MiB in a debug build. Pages that are not used cost nothing.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(8 << 20)
        .enable_all()
        .build();
    let outcome = runtime.context("cannot start threads").and_then(|runtime| {
        let outcome = runtime.block_on(serve(flags, settings));
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    tracing::error!(logger = "setup", error = error_chain(error.as_ref()), "exiting");
    ExitCode::FAILURE
}

async fn serve(flags: &Flags, mut settings: Settings) -> anyhow::Result<()> {
    let (process, stop) = (&flags.process, stop_on_signal()?);
    let starting = health::unready("starting");
    listeners::serve(
        listeners::bind("health-probe-bind-addr", process.health_probe_bind_addr.0)?,
        endpoints::probes(),
    )?;
    listeners::serve(
        listeners::bind("metrics-bind-addr", process.metrics_bind_addr.0)?,
        endpoints::metrics(),
    )?;
    let webhook_port =
        listeners::bind("webhook-bind-port", process.webhook_address().filter(|_| !process.shadow))?;

    let client = client::connect(process.kubeconfig().as_deref()).await?;
    if settings.controller_namespace.is_empty() {
        client.default_namespace().clone_into(&mut settings.controller_namespace);
    }
    let settings = Arc::new(settings);
    if process.shadow {
        return stop
            .run_until_cancelled(shadow::run(flags, client, settings, starting))
            .await
            .unwrap_or(Ok(()));
    }
    let election = (process.enable_leader_election)
        .then(|| Election::new(client.clone(), &settings.controller_namespace, &process.leader_election_id));
    let fence = election.as_ref().map_or_else(Fence::open, Election::fence);

    let watches = Watches::start(&client, &settings);
    let fence = albatross_aws::Fence::new(move || fence.may_write());
    let connect = Aws::connect(flags.aws.options(), settings.clone(), fence);
    let Some(aws) = stop.run_until_cancelled(connect).await.transpose()? else { return Ok(()) };
    metrics::with_registry(|registry| aws.register_metrics(registry));
    tracing::info!(
        logger = "setup",
        region = aws.region(),
        vpcID = aws.vpc_id(),
        "found the cluster's network"
    );

    let replica = Replica { flags, client, settings, aws, watches };
    let certificate = webhook_port.as_ref().map(|_| Certificate::new(process.client_authority().as_deref()));
    let certificate = certificate.transpose().context("cannot use --kube-ca-pem-filepath")?;
    let lingers = webhook_port.is_some() && process.kubeconfig().is_none();
    let reconcile = async {
        replica.reconcile(election, starting, &stop).await?;
        if lingers {
            let _stopping = health::unready("stopping");
            sleep(WEBHOOK_LINGER).await;
        }
        Ok(())
    };
    tokio::select! {
        outcome = reconcile => outcome,
        outcome = replica.admit(webhook_port.zip(certificate)) => outcome,
    }
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            tracing::info!(logger = "setup", "stopping");
            stop.cancel();
        });
    }
    Ok(stop)
}

struct Replica<'a> {
    flags: &'a Flags,
    client: Client,
    settings: Arc<Settings>,
    aws: Aws,
    watches: Watches,
}

impl Replica<'_> {
    /// Serves the webhooks. Returns only if that fails.
    async fn admit(&self, server: Option<(TcpListener, Certificate)>) -> anyhow::Result<()> {
        let Some((listener, certificate)) = server else { return pending().await };
        let source = self.flags.process.certificate_source(&self.settings.controller_namespace);
        let serve = async {
            self.watches.synced().await;
            let webhooks = Webhooks {
                settings: self.settings.clone(),
                objects: Arc::new(self.watches.cluster.clone()),
                bindings: self.watches.cluster.bindings.clone(),
                aws: self.aws.clone(),
                agent_configs: AgentConfigs::new(self.client.clone()),
                own_user: self.service_account().await,
                strict_ingresses: self.flags.process.strict_ingress_validation,
            };
            albatross_webhook::serve(listener, &certificate, webhooks).await
        };
        tokio::select! {
            outcome = serve => outcome.context("cannot serve webhooks"),
            never = certificate.follow(source, &self.client) => match never {},
        }
    }

    /// Our user name, unless it is a person's: they may use it for other things too.
    async fn service_account(&self) -> Option<String> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = api.create(&PostParams::default(), &SelfSubjectReview::default()).await.ok()?;
        review.status?.user_info?.username.filter(|name| name.starts_with("system:serviceaccount:"))
    }

    /// Waits for the watches, then for the lease, then reconciles until `stop`.
    async fn reconcile(
        &self,
        mut election: Option<Election>,
        starting: health::Registration,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let stand_by = async {
            self.watches.usable().await;
            drop(starting);
            if let Some(election) = &mut election {
                election.acquire(|| self.watches.has_all_pods()).await;
            }
        };
        if stop
            .run_until_cancelled(stand_by.instrument(tracing::info_span!("", logger = "setup")))
            .await
            .is_some()
        {
            self.lead(election.as_mut(), stop).await?;
        }
        if let Some(election) = election {
            election.release().await;
        }
        Ok(())
    }

    async fn lead(&self, election: Option<&mut Election>, stop: &CancellationToken) -> anyhow::Result<()> {
        let fence = election.as_deref().map_or_else(Fence::open, Election::fence);
        let client = client::fenced(self.client.clone(), fence);
        let (settings, aws) = (self.settings.clone(), self.aws.clone());
        let mut reconcilers = pin!(tokio::spawn(albatross_controller::run(
            client,
            settings,
            aws,
            self.watches.clone(),
            stop.clone()
        )));
        let lost = async {
            match election {
                Some(election) => election.keep().await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            () = stop.cancelled() => {}
            lost = lost => return Err(lost.into()),
            ended = &mut reconcilers => {
                // They run on another thread, and can see the signal and end before this task sees it.
                anyhow::ensure!(stop.is_cancelled(), "the reconcilers stopped by themselves: {ended:?}");
                return Ok(());
            }
        }
        let _ = timeout(STOP_TIMEOUT, reconcilers).await;
        Ok(())
    }
}
