//! End-to-end tests: the real binary, a real API server, and aws-sim. One module per topic.

pub mod harness;

mod accelerators;
mod at_limits;
mod bad_input;
mod bindings;
mod certificates;
mod commands;
mod convert;
mod deploying;
mod doctor;
mod explain;
mod failover;
mod fails_closed;
mod gateways;
mod gc;
mod guarantees;
mod ingress;
mod life_cycle;
mod migration;
mod moto;
mod plan;
mod pods;
mod process;
mod release;
mod render;
mod services;
mod shadow;
mod sharing;
mod state;
mod upgrade;
