//! Runs albatross in the sandbox, shows an Ingress becoming an ALB, and stays up to be played with.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use aws_sim::{Action, Snapshot};
use clap::Parser;
use sandbox::{
    CLUSTER_NAME, ControlPlane, PATIENCE, Program, Release, Request, Sandbox, loopback_command, project_file,
    tool, wait_for,
};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

const EXAMPLE: &str = "examples/shop.yaml";

/// Runs albatross in a local cluster against a simulated AWS. Nothing leaves this machine.
#[derive(Parser)]
struct Args {
    /// Stop after the tour, instead of staying up.
    #[arg(long)]
    exit: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = demo(&args) => outcome,
        _ = tokio::signal::ctrl_c() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn demo(args: &Args) -> Result<()> {
    let control_plane =
        step("Starting etcd, kube-apiserver and kube-controller-manager", ControlPlane::start()).await?;
    let sandbox =
        step("Starting aws-sim with a VPC and three Nodes", Sandbox::start(Arc::new(control_plane), 3))
            .await?;
    step("Installing the chart and starting two replicas of albatross", install(&sandbox)).await?;
    let alb = step(&format!("Applying {EXAMPLE}"), apply_example(&sandbox)).await?;

    println!("\nalbatross made these in aws-sim, with {} writes:\n", sandbox.aws.writes_since(0).len());
    show_resources(&sandbox.aws.snapshot());
    println!("\nRequests pass its security groups and rules, and reach Pods:\n");
    for path in ["/", "/", "/api/items"] {
        let reply = Request::new(&alb, path).send(&sandbox.aws).await?;
        println!("  GET {path:<11} {} from Pod {}", reply.status, reply.echo()?.pod);
    }
    if args.exit {
        return Ok(());
    }
    invite(&sandbox).await?;
    narrate(&sandbox).await
}

async fn step<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    eprint!("{what} ... ");
    let start = Instant::now();
    let outcome = work.await;
    eprintln!("{:.1} s", start.elapsed().as_secs_f32());
    outcome
}

fn albatross() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("albatross"))
}

async fn install(sandbox: &Sandbox) -> Result<()> {
    let launch = sandbox.install(&Release::chart(&json!({}))?, Program::Albatross(albatross()?)).await?;
    for replica in [sandbox.run(&launch)?, sandbox.run(&launch)?] {
        replica.ready().await?;
    }
    sandbox.webhooks_trusted().await
}

/// Returns the ALB's DNS name once all three Pods are healthy behind it.
async fn apply_example(sandbox: &Sandbox) -> Result<String> {
    let example = std::fs::read_to_string(project_file(EXAMPLE))?;
    wait_for("the example to be admitted", PATIENCE, async || sandbox.cluster.apply(&example).await).await?;
    wait_for("the ALB", PATIENCE, async || {
        let groups = sandbox.aws.snapshot().target_groups;
        let healthy: usize = groups.iter().map(|group| group.healthy().count()).sum();
        ensure!(healthy == 3, "{healthy} healthy targets");
        let ingress = sandbox.cluster.get("ingress/shop").await?.unwrap_or_default();
        let hostname = ingress["status"]["loadBalancer"]["ingress"][0]["hostname"].as_str();
        hostname.map(str::to_owned).context("the Ingress has no hostname")
    })
    .await
}

fn show_resources(aws: &Snapshot) {
    let outcome = |actions: &[Action]| {
        let actions = json!(actions).to_string();
        let group = aws.target_groups.iter().find(|group| actions.contains(&group.arn));
        group.map_or("a fixed response", |group| &group.name)
    };
    for balancer in &aws.load_balancers {
        println!("  load balancer   {}", balancer.dns_name);
        for listener in &balancer.listeners {
            println!("    listener      {} {}", listener.protocol, listener.port);
            for rule in &listener.rules {
                println!("      rule {:<6} to {}", rule.priority, outcome(&rule.actions));
            }
        }
    }
    for group in &aws.target_groups {
        let targets: Vec<_> =
            group.targets.iter().map(|it| format!("{}:{} {}", it.id, it.port, it.state)).collect();
        println!("  target group    {}: {}", group.name, targets.join(", "));
    }
    for group in aws.security_groups.iter().filter(|group| group.name != "default") {
        let ports = group.ingress.iter().filter_map(|rule| rule.ports);
        let open: String = ports.map(|(from, to)| format!(", admits ports {from}-{to}")).collect();
        println!("  security group  {}{open}", group.name);
    }
}

async fn invite(sandbox: &Sandbox) -> Result<()> {
    let kubectl = tool("kubectl")?;
    let client = loopback_command(albatross()?, &sandbox.aws.endpoint())?;
    let variables = client
        .get_envs()
        .filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display())));
    let variables = variables.filter(|variable| variable.starts_with("AWS_"));
    println!(
        "
The sandbox stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig} PATH={tools}:$PATH
  kubectl get ingress,targetgroupbindings,pods
  kubectl scale deployment web --replicas 4
  kubectl apply -f examples/nlb.yaml
  tail -f {log}

To point albatross's commands, or any AWS client, at aws-sim:

  export {aws}
  {albatross} explain http://shop.example.com/api --cluster-name {CLUSTER_NAME}

Listeners and AWS writes appear below.
",
        kubeconfig = sandbox.control_plane.admin_kubeconfig().display(),
        tools = kubectl.parent().unwrap_or(&kubectl).display(),
        log = sandbox.scratch.path(&format!("{}.log", sandbox.leader().await?.name)).display(),
        aws = variables.collect::<Vec<_>>().join(" "),
        albatross = client.get_program().display(),
    );
    Ok(())
}

/// Prints each AWS write, and where on loopback each new listener can be reached.
async fn narrate(sandbox: &Sandbox) -> Result<()> {
    let (mut mark, mut announced) = (sandbox.aws.mark(), BTreeSet::new());
    loop {
        let calls = sandbox.aws.calls_since(mark);
        mark += calls.len();
        for call in calls.iter().filter(|call| call.write) {
            println!("  {} {}", call.action, call.error.as_deref().unwrap_or_default());
        }
        for balancer in sandbox.aws.snapshot().load_balancers {
            for listener in
                balancer.listeners.iter().filter(|listener| announced.insert(listener.arn.clone()))
            {
                let address = match listener.protocol.as_str() {
                    "UDP" => sandbox.aws.udp_address(&balancer.dns_name, listener.port, None)?,
                    _ => sandbox.aws.tcp_address(&balancer.dns_name, listener.port, None)?,
                };
                println!("  {} {} of {} is at {address}", listener.protocol, listener.port, balancer.name);
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
