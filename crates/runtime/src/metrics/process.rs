//! The standard `process_*` metrics, read from `/proc`. Elsewhere only the start time is known.

use std::fs;
use std::time::SystemTime;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

#[derive(Debug)]
pub(super) struct Process {
    start_time: f64,
}

impl Process {
    pub fn new() -> Self {
        Self { start_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64() }
    }
}

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // Numbered as in proc(5). The second field, the command, may hold spaces.
        let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse::<f64>().ok();
        if let Some((user, system)) = field(14).zip(field(15)) {
            let help = "User and system CPU time";
            ConstCounter::new((user + system) / clock_ticks_per_second() as f64).encode(
                encoder.encode_descriptor("process_cpu_seconds", help, None, MetricType::Counter)?,
            )?;
        }
        let open_files = fs::read_dir("/proc/self/fd").ok().map(|files| files.count() as f64);
        let file_limit = getrlimit(Resource::Nofile).current.map(|limit| limit as f64);
        let resident = field(24).map(|pages| pages * page_size() as f64);
        for (name, help, value) in [
            ("process_start_time_seconds", "Start time since the Unix epoch", Some(self.start_time)),
            ("process_virtual_memory_bytes", "Virtual memory", field(23)),
            ("process_resident_memory_bytes", "Resident memory", resident),
            ("process_open_fds", "Open file descriptors", open_files),
            ("process_max_fds", "Limit on open file descriptors", file_limit),
        ] {
            let Some(value) = value else { continue };
            ConstGauge::new(value).encode(encoder.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)?;
        }
        Ok(())
    }
}
