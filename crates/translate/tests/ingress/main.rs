//! The Ingress front end, through its public functions.

mod authentication;
mod classes;
mod containment;
mod effects;
mod existing;
mod grammars;
mod listeners;
mod network;
mod overflow;
mod ownership;
mod params;
mod precedence;
mod record;
mod reference;
mod refusals;
mod restrictions;
mod rules;
mod scene;
mod secrets;
mod sharing;
mod size;
mod tenancy;
mod warnings;
