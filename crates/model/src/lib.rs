//! The resource graph, its names and tags, and what is known of the cloud.
//!
//! A [`Model`] is what one stack should be, an [`Observed`] is what it is, and [`Facts`] are the
//! things around it that a model is built from. Nothing here does I/O.

mod action;
mod binding;
mod condition;
pub mod facts;
mod graph;
mod host;
mod listener;
mod load_balancer;
pub mod names;
pub mod observed;
mod security_group;
mod settings;
mod stack;
pub mod tags;
mod target_group;
mod token;

pub use action::*;
pub use albatross_api::{IpFamily, TargetGroupProtocol};
pub use binding::*;
pub use condition::*;
pub use facts::Facts;
pub use graph::*;
pub use host::*;
pub use listener::*;
pub use load_balancer::*;
pub use observed::Observed;
pub use security_group::*;
pub use settings::*;
pub use stack::*;
pub use tags::{Attributes, Tags};
pub use target_group::*;
pub use token::*;

/// Declares an enum whose variants have one spelling in annotations, in JSON and on AWS's wire.
macro_rules! spelt_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $text)] #[strum(serialize = $text)] $variant),+
        }
    };
}
pub(crate) use spelt_enum;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
