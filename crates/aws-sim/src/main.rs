//! Serves an empty simulated AWS account on 127.0.0.1.

use std::process::ExitCode;
use std::time::Duration;

use aws_sim::{Sim, Throttle};
use clap::Parser;

/// A stand-in for the AWS APIs that a load balancer controller calls. It takes any credentials and region.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The port on 127.0.0.1. 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Which of AWS's token buckets apply
    #[arg(long, value_enum, default_value_t = Throttle::Off)]
    throttle: Throttle,
    /// Milliseconds that a read takes
    #[arg(long, default_value_t = 0, value_name = "MS")]
    read_latency: u32,
    /// Milliseconds that a write takes
    #[arg(long, default_value_t = 0, value_name = "MS")]
    write_latency: u32,
    /// Milliseconds by which reads lag behind writes
    #[arg(long, default_value_t = 0, value_name = "MS")]
    read_lag: u32,
    /// Milliseconds for which a deleted load balancer keeps its security groups and target groups in use
    #[arg(long, default_value_t = 0, value_name = "MS")]
    delete_delay: u32,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let sim = match Sim::start_on(args.port) {
        Ok(sim) => sim,
        Err(error) => {
            eprintln!("cannot listen on 127.0.0.1:{}: {error}; choose another --port", args.port);
            return ExitCode::FAILURE;
        }
    };
    let milliseconds = |count: u32| Duration::from_millis(count.into());
    sim.configure(|settings| {
        settings.throttle = args.throttle;
        settings.read_latency = milliseconds(args.read_latency);
        settings.write_latency = milliseconds(args.write_latency);
        settings.read_lag = milliseconds(args.read_lag);
        settings.security_group_release = milliseconds(args.delete_delay);
        settings.target_group_release = milliseconds(args.delete_delay);
    });
    println!("{}", sim.endpoint());
    loop {
        std::thread::park();
    }
}
