//! What every reconciler is given.

use std::sync::Arc;

use albatross_aws::{Aws, Inventory};
use albatross_model::Settings;
use kube::Client;

use crate::Cluster;

#[derive(Clone)]
pub struct Context {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub aws: Aws,
    pub inventory: Inventory,
    pub cluster: Cluster,
}
