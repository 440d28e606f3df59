//! The decisions about a stack. The controller's passes and the `plan` and `explain` commands share them.
//!
//! Nothing here writes. The one exception is [`lookup::Lookup::provide_backend_group`], which only a pass calls.

pub(crate) mod applied;
pub(crate) mod claim;
pub(crate) mod controls;
pub(crate) mod desired;
pub(crate) mod ending;
#[cfg(test)]
mod fixtures;
pub(crate) mod lookup;
pub(crate) mod options;
pub(crate) mod partition;
pub(crate) mod placement;
pub(crate) mod unwatched;
