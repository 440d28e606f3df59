//! The only user of the AWS SDK: inventory, facts, execution and scheduling.
//!
//! Every call goes through an [`Aws`], which paces it, fences it, retries it and classes its error.
//! No SDK type crosses this crate's API.

mod accelerator;
mod admission;
pub mod binding;
mod certificates;
mod checkup;
mod client;
mod describe;
mod error;
mod facts;
mod inventory;
mod options;
mod patience;
mod scheduler;
mod survey;
mod wire;
mod write;

pub use admission::TargetGroupSummary;
pub use certificates::{ManagedCertificates, unix_time};
pub use checkup::{RegionUsage, TriedRead};
pub use client::{Aws, ConnectError, count_calls};
pub use error::{Error, ErrorClass};
pub use facts::{CloudFacts, Inquiry, RefreshedFacts, failed_answer};
pub use inventory::{Confirmed, Inventory, Refreshed};
pub use options::{Environment, Fence, KeySource, Options, SCAN_TIME_PER_CALL, Service, Throttle};
pub use scheduler::{CallPriority, Urgency};
pub use survey::{Survey, Surveyed, SurveyedRule};
