//! A stand-in for the AWS APIs that a load balancer controller calls, with a data plane.
//!
//! ```text
//! SDK ──HTTP──► gateway ──► wire ──► api ──► account ◄── traffic ◄── a test's requests
//!               faults,                                     │
//!               throttle, IAM                               └──► loopback backends
//! ```
//!
//! It shares no code with the controller, so it cannot share its mistakes. Start at [`Sim`].

mod account;
mod api;
mod certificates;
mod error;
mod fault;
mod gateway;
mod ledger;
mod scene;
mod settings;
mod sim;
mod snapshot;
mod traffic;
mod wire;
mod world;

pub use account::accelerator::*;
pub use account::ec2::{Instance, Interface, Permission, SecurityGroup, Source};
pub use account::elb::*;
pub use account::rule::*;
pub use account::{ACCOUNT_ID, REGION, Tags};
pub use certificates::{AcmCertificate, CertificateSpec, DnsRecord};
pub use error::ApiError;
pub use fault::{Fault, Injected};
pub use ledger::{Call, Service};
pub use scene::{InterfaceSpec, SubnetSpec, tags};
pub use settings::{Policy, Quotas, Settings, Throttle};
pub use sim::Sim;
pub use snapshot::Snapshot;
pub use traffic::{Host, INTERNET_CLIENT, Outcome, Probe, Route, Share, Transport};
pub use world::View;
