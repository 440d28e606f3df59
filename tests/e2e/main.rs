//! End-to-end tests: the real binary, a real API server, and aws-sim. One module per topic.

pub mod harness;

mod bad_input;
mod failover;
mod life_cycle;
mod migration;
mod moto;
