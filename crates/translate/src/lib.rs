//! Kubernetes objects and cloud facts to models, without I/O.
//!
//! A build that lacks a fact returns the queries that it needs; its caller answers them and builds again.
//! A build reports all of an object's [`Problem`]s, not only the first.

pub mod accelerator;
mod addresses;
mod alb;
pub mod annotations;
mod attributes;
mod backend_rules;
pub mod certificates;
pub mod checks;
pub mod controls;
mod counterparts;
pub mod gateway;
pub mod ingress;
mod objects;
mod problem;
pub mod quotas;
pub mod security_groups;
pub mod service;
pub mod subnets;
pub mod tags;
pub mod targets;
mod usage;

pub use controls::{Address, Controls, DeletionPolicy};
pub use objects::{Listing, Objects, Snapshot};
pub use problem::*;
pub use usage::Usage;
