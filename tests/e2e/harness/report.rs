//! What a failed test prints.

use std::time::Duration;

use anyhow::Result;
use sandbox::{ControlPlane, Notice, Sandbox};

const LINES: usize = 30;

pub fn describe(sandbox: &Sandbox) -> String {
    let mut report = String::new();
    let replicas = sandbox.replicas();
    for replica in last(&replicas, 3) {
        let state = replica.process.exit_status().map_or("running".to_owned(), |status| status.to_string());
        report += &format!("--- log of {} ({state})\n{}", replica.name, replica.process.log_tail(LINES));
    }

    report += "--- events\n";
    // The test's own runtime is unwinding, and cannot be blocked on.
    match std::thread::scope(|scope| scope.spawn(|| events(&sandbox.control_plane)).join()) {
        Ok(Ok(events)) => last(&events, LINES).iter().for_each(|event| report += &format!("{event}\n")),
        _ => report += "unavailable\n",
    }

    report += "--- AWS writes and refusals\n";
    let mut calls = sandbox.aws.calls();
    calls.retain(|call| call.write || call.error.is_some());
    for call in last(&calls, LINES) {
        let outcome = call.error.as_deref().unwrap_or("ok");
        report += &format!(
            "{:.1?} ago: {} {outcome} {:.250}\n",
            call.at.elapsed(),
            call.action,
            call.params.to_string()
        );
    }
    report
}

fn events(control_plane: &ControlPlane) -> Result<Vec<Notice>> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let cluster = control_plane.connect().await?;
        let mut events = tokio::time::timeout(Duration::from_secs(5), cluster.events()).await??;
        events.retain(|event| {
            event.warning || !["Deployment/", "ReplicaSet/"].iter().any(|kind| event.object.starts_with(kind))
        });
        Ok(events)
    })
}

fn last<T>(all: &[T], count: usize) -> &[T] {
    &all[all.len().saturating_sub(count)..]
}
