//! The Ingress front end, through its public functions.

mod classes;
mod containment;
mod effects;
mod grammars;
mod guests;
mod listeners;
mod network;
mod params;
mod record;
mod reference;
mod refusals;
mod rules;
mod scene;
mod secrets;
mod warnings;
