//! The custom resources that albatross serves, in the group `elbv2.k8s.aws`, and those of [`gateway`] and
//! [`accelerator`].
//!
//! Fields are declared in the order in which the AWS Load Balancer Controller serialises them, and
//! are left out when it leaves them out: a binding's checkpoint is a hash of that JSON.

/// Declares an enum whose variants are spelt in one case, in JSON and as text alike.
macro_rules! keywords {
    ($case:tt, $(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(strum::Display, strum::EnumString, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = $case)]
        #[strum(serialize_all = $case)]
        $(#[$meta])*
        pub enum $name $variants
    };
}

pub mod accelerator;
mod binding;
mod class_params;
mod crd;
pub mod gateway;
mod networking;
pub mod status;
mod stored;
mod target_control;
pub mod v1alpha1;

pub use binding::*;
pub use class_params::*;
pub use crd::crds;
pub use networking::*;
pub use stored::StoredBinding;
pub use target_control::*;
