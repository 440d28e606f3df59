//! The only user of the AWS SDK: inventory, facts, execution and scheduling.
//!
//! Every call goes through an [`Aws`], which paces it, fences it, retries it and classes its error.
//! No SDK type crosses this crate's API.

mod client;
mod error;
mod options;
mod scheduler;
mod wire;

pub use client::{Aws, ConnectError, count_calls};
pub use error::{Error, ErrorClass};
pub use options::{Environment, Fence, KeySource, Options, Service, Throttle};
pub use scheduler::{Priority, Urgency};
