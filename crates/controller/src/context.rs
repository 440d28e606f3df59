//! The clients, settings, inventory and watches that every reconciler is given.

use std::sync::Arc;

use albatross_aws::{Aws, Inventory};
use albatross_model::Settings;
use kube::Client;

use crate::Cluster;
use crate::accelerator::Endpoints;
use crate::front_end::View;

#[derive(Clone)]
pub struct Context {
    pub client: Client,
    pub settings: Arc<Settings>,
    pub aws: Aws,
    pub inventory: Inventory,
    pub cluster: Cluster,
    pub(crate) endpoints: Endpoints,
}

impl Context {
    pub(crate) fn view(&self) -> View<'_> {
        View { objects: &self.cluster, settings: &self.settings }
    }
}
