//! Gateways and their routes.

mod commands;
mod containment;
mod costs;
mod life_cycle;
mod optional;
mod status;
mod streams;

use crate::harness::*;

const EDGE: &str = "gateway/edge";

/// A world with these apps, and the Gateway `edge` of this class with an HTTP listener. Returns its DNS name too.
async fn edge(class: &str, apps: &[&str]) -> (World, String) {
    let world = World::setup().gateways().start().await;
    world.apps(apps).await;
    world.apply(Gateway::new("edge", class).listener("HTTP", 80)).await;
    let alb = world.address(EDGE).await;
    (world, alb)
}
