//! How a subcommand reaches the cluster and AWS.

use std::sync::Arc;

use albatross_aws::{Aws, Fence};
use albatross_model::Settings;
use kube::Client;

use crate::flags::{BadFlag, Flags};

pub struct Connection {
    pub client: Client,
    pub settings: Arc<Settings>,
    /// It refuses to write.
    pub aws: Aws,
}

impl Connection {
    pub async fn read_only(flags: &Flags, mut settings: Settings) -> anyhow::Result<Self> {
        if settings.cluster_name.is_empty() {
            anyhow::bail!(BadFlag::new(
                "cluster-name",
                "it is needed to find the cluster's resources in AWS"
            ));
        }
        let client = albatross_runtime::client::connect(flags.process.kubeconfig().as_deref()).await?;
        if settings.controller_namespace.is_empty() {
            // Where the chart is usually installed. A kubeconfig's namespace is its user's, not the controller's.
            "kube-system".clone_into(&mut settings.controller_namespace);
        }
        let settings = Arc::new(settings);
        let aws = Aws::connect(flags.aws.options(), settings.clone(), Fence::read_only()).await?;
        Ok(Self { client, settings, aws })
    }
}
