//! The stand-in against AWS's documented behaviour, and its switches against their descriptions.

mod access;
mod application;
mod control;
mod health;
mod network;
mod scene;
mod switches;
