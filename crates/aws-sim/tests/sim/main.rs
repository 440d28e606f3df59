//! The stand-in against AWS's documented behaviour, and its switches against their descriptions.

mod accelerators;
mod access;
mod acm;
mod application;
mod control;
mod dns;
mod health;
mod import;
mod issuance;
mod limits;
mod network;
mod protocols;
mod scene;
mod silence;
mod sni;
mod switches;
