//! The choices of the binding controller: which targets, gates and backend rules there should be.

pub mod checkpoint;
mod endpoints;
pub mod gates;
mod objects;
mod placement;
pub mod rules;
mod targets;
#[cfg(test)]
mod tests;

pub use endpoints::*;
pub use objects::*;
pub use placement::*;
pub use targets::*;
