//! The real SDK against aws-sim.

mod accelerators;
mod client;
mod consistency;
mod credentials;
mod discovery;
mod facts;
mod inventory;
mod round_trips;
mod scene;
mod scheduling;
mod tls;
