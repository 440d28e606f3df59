//! The custom resources that albatross serves.
