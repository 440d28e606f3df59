//! Replacing the AWS Load Balancer Controller ("upstream") in a cluster that it has converged, and handing back.
//!
//! The tests that run upstream itself need the path of its binary in `UPSTREAM_CONTROLLER`. They are ignored,
//! and `scripts/test` runs them if that is set.

mod accelerators;
mod certificates;
mod checkpoints;
mod comparison;
mod gateways;
mod image_swap;
mod overflow;
pub mod scene;
mod services;
mod shadow;
pub mod takeover;

use std::io::Write;

use crate::harness::*;

/// Upstream's binary, if the calling test is to go on and run it.
///
/// Outside programs only run where there is no network. So this runs the test again in a network namespace of
/// its own, where the answer is the binary, and here gives `None` once that run has passed.
async fn upstream_for(test: &str) -> Option<Program> {
    let upstream = Program::upstream().expect("UPSTREAM_CONTROLLER should name upstream's binary");
    if must(is_isolated()) {
        return Some(upstream);
    }
    let scratch = must(Scratch::new());
    let mut command = isolated_command(std::env::current_exe().unwrap());
    let run = must(Process::spawn(
        command.args(["--exact", test, "--ignored", "--nocapture"]),
        &scratch.path("log"),
    ));
    must(wait_for(test, 10 * PATIENCE, async || run.exit_status()).await);
    // Unlike `eprintln!`, this shows even when the test passes.
    std::io::stderr().write_all(run.log().as_bytes()).unwrap();
    assert!(run.log().contains("test result: ok. 1 passed"), "it failed in its own network namespace");
    None
}
