//! Models and observed state to changes, without I/O.

mod apply;
mod binding_spec;
mod change;
mod op;
mod policy;

pub use apply::apply;
pub use binding_spec::binding_spec;
pub use change::*;
pub use op::Unresolved;
pub use policy::{Learnt, Policy};
