//! Translates between the SDK's types and the model's. Any field of a reply may be missing.

pub(crate) mod ec2;
