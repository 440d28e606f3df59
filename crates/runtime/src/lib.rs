//! Watches, queue, lease, events, metrics, logs and probes.
