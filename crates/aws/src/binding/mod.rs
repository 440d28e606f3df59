//! The calls of the binding controller: targets, their interfaces, and backend rules.

mod backend_groups;
mod interfaces;
mod lookup;
mod target_group;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use albatross_model::Tags;
use albatross_plan::binding::{Interface, Locator};
use aws_sdk_ec2::types::Filter;
use ipnet::IpNet;
use parking_lot::Mutex;

pub use self::interfaces::Unplaced;
use self::lookup::Lookup;
pub use self::target_group::{TargetGroup, Written};
use crate::Aws;

/// The most values that EC2 takes in the filters of one call, less one for the VPC.
const FILTER_VALUES: usize = 199;

/// AWS as the binding controller uses it. Clones share their caches.
#[derive(Clone)]
pub struct Backends {
    aws: Aws,
    caches: Arc<Caches>,
}

#[derive(Default)]
struct Caches {
    interfaces: Lookup<Locator, Arc<[Interface]>>,
    group_tags: Lookup<String, Tags>,
    vpc_blocks: Lookup<String, Vec<IpNet>>,
    /// The target groups that refused the zone `all`, and when.
    need_zones: Mutex<HashMap<String, Instant>>,
}

/// The rules of security groups, by ID.
pub type GroupRules = BTreeMap<String, albatross_plan::binding::rules::LiveRules>;

impl Backends {
    pub fn new(aws: Aws) -> Self {
        Self { aws, caches: Arc::default() }
    }

    /// How long after a write a read may still not show it.
    pub fn read_lag(&self) -> Duration {
        self.aws.read_lag()
    }
}

/// Reads filter by ID, and never list IDs: one unknown ID in a list fails the whole call.
fn any_of(name: &str, values: &[String]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.to_vec())).build()
}
