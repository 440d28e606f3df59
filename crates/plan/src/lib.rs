//! Models and observed state to changes, without I/O.

pub mod accelerator;
mod apply;
pub mod binding;
mod binding_spec;
pub mod certificate;
mod change;
mod forecast;
pub mod matcher;
mod op;
mod policy;
pub mod preserve;
mod stack;

pub use apply::apply;
pub use binding_spec::binding_spec;
pub use change::*;
pub use forecast::{forecast, replay};
pub use op::Unresolved;
pub use policy::{Learnt, Policy};
pub use stack::{AppliedAttributes, forget_perishable, is_same_rule, is_warm_up, plan};
