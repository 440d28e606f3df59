//! Kubernetes objects and cloud facts to models, without I/O.
//!
//! A build that lacks a fact returns the queries that it needs; its caller answers them and builds again.
//! A build reports all of an object's [`Problem`]s, not only the first.

pub mod annotations;
pub mod controls;
pub mod ingress;
mod objects;
mod problem;
pub mod security_groups;
pub mod service;
pub mod shapes;
pub mod subnets;
pub mod tags;
pub mod targets;

pub use controls::{Controls, DeletionPolicy};
pub use objects::{Objects, Snapshot};
pub use problem::*;
