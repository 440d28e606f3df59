//! The resource graph, its names and tags, and what is known of the cloud.
//!
//! A [`Model`] is what one stack should be, an [`Observed`] is what it is, and [`Facts`] are the
//! things around it that a model is built from. Nothing here does I/O.

pub mod accelerator;
mod action;
mod binding;
mod certificate;
mod condition;
mod existing;
pub mod facts;
mod graph;
mod listener;
mod load_balancer;
pub mod names;
pub mod observed;
mod quota;
mod security_group;
mod settings;
mod shared;
mod stack;
pub mod tags;
mod target_group;
mod token;

pub use action::*;
pub use albatross_api::{IpFamily, TargetGroupProtocol};
pub use binding::*;
pub use certificate::*;
pub use condition::*;
pub use existing::*;
pub use facts::Facts;
pub use graph::*;
pub use listener::*;
pub use load_balancer::*;
pub use observed::Observed;
pub use quota::*;
pub use security_group::*;
pub use settings::*;
pub use shared::*;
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
