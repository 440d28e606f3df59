//! Measures albatross and the AWS Load Balancer Controller on the same scene, against a simulated AWS.

mod figures;
mod fleet;
mod ledger;
mod measures;
mod run;
mod scene;
mod stage;
mod table;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use aws_sim::Throttle;
use clap::Parser;
use sandbox::{Launch, Program, Release, is_isolated, isolated_command};

use self::figures::{Contestant, Reading, Record};
use self::measures::Measure;
use self::run::Run;
use self::scene::Scene;
use self::stage::Stage;

/// Measures controllers in the sandbox, and prints tables. Nothing leaves this machine.
///
/// UPSTREAM_CONTROLLER names the binary to compare with. Without it, only albatross is measured.
#[derive(Parser)]
struct Args {
    /// The file that each result is added to as it arrives. The tables show all that it holds.
    #[arg(long, default_value = "bench.jsonl")]
    results: PathBuf,
    /// Measure nothing, and print the tables of the results so far.
    #[arg(long)]
    print: bool,
    #[arg(long, value_delimiter = ',', default_value = "large,small,gateways,huge")]
    scenes: Vec<Scene>,
    #[arg(long, value_delimiter = ',', default_value = "albatross,upstream")]
    controllers: Vec<Contestant>,
    #[arg(long, value_delimiter = ',', default_value = "generous,strict")]
    readings: Vec<Reading>,
    #[arg(long, value_delimiter = ',', default_value = "calls,idle,leader,restart,changes,gates,burst")]
    measures: Vec<Measure>,
    /// The albatross binary, which also builds the scene.
    #[arg(long, env = "BENCH_ALBATROSS", required_unless_present = "print")]
    albatross: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(albatross) = args.albatross.clone().filter(|_| !args.print).map(Program::Albatross) {
        if !is_isolated()? {
            let error = isolated_command(std::env::current_exe()?).args(std::env::args_os().skip(1)).exec();
            return Err(error).context("starting unshare");
        }
        for program in Program::upstream().iter().chain([&albatross]) {
            ensure!(program.binary().is_file(), "there is no controller at {}", program.binary().display());
        }
        for &scene in &args.scenes {
            measure(&args, scene, albatross.clone()).await?;
        }
    }
    println!("{}", table::render(&Record::read_all(&args.results)?));
    Ok(())
}

async fn measure(args: &Args, scene: Scene, albatross: Program) -> Result<()> {
    let began = Instant::now();
    let say = |what: String| eprintln!("[{:4} s] {scene:?} scene: {what}", began.elapsed().as_secs());
    say("creating its objects".into());
    let stage = Stage::build(scene, albatross).await?;
    let mut launches = Vec::new();
    for &contestant in args.controllers.iter().filter(|it| it.is_for(scene)) {
        match launch(&stage, contestant).await? {
            Some(launch) => launches.push((contestant, launch)),
            None => say(format!("skipping {contestant:?}, as UPSTREAM_CONTROLLER is not set")),
        }
    }

    let measures: Vec<_> = args.measures.iter().copied().filter(|measure| measure.is_for(scene)).collect();
    let has = |is_timed| measures.iter().any(|measure| measure.is_timed() == is_timed);
    let readings = args
        .readings
        .iter()
        .copied()
        .filter(|it| *it == Reading::Generous || matches!(scene, Scene::Large | Scene::Small));
    let timed = readings.map(Some).filter(|_| has(true));
    for reading in timed.chain(has(false).then_some(None)) {
        for (contestant, launch) in &launches {
            say("converging".into());
            stage.reset().await?;
            let run = Run { stage: &stage, launch, contestant: *contestant, reading, results: &args.results };
            // Upstream renumbers the rules that albatross has left, which is no part of a restart.
            if scene == Scene::Gateways && *contestant != Contestant::Albatross {
                measures::take_over(&run).await?;
            }
            let outcome = match reading {
                None => {
                    say(format!("counting the calls of {contestant:?}"));
                    measures::count(&run, &measures).await
                }
                Some(reading) => {
                    say(format!("timing {contestant:?} under the {reading:?} limits"));
                    stage.slow_down(match reading {
                        Reading::Generous => Throttle::Generous,
                        Reading::Strict => Throttle::Strict,
                    });
                    measures::time(&run, &measures).await
                }
            };
            // What one controller cannot finish is no reason to leave the others unmeasured.
            if let Err(error) = outcome {
                say(format!("the rest of this turn is not measured: {error:#}"));
            }
        }
    }
    say("done".into());
    Ok(())
}

async fn launch(stage: &Stage, contestant: Contestant) -> Result<Option<Launch>> {
    if contestant == Contestant::Albatross {
        return Ok(Some(stage.albatross.clone()));
    }
    let Some(upstream) = Program::upstream() else { return Ok(None) };
    let mut launch = stage.sandbox.install(&Release::upstream()?.without_webhooks(), upstream).await?;
    if contestant == Contestant::Advised {
        let apps = stage.scene.apps().len();
        // Three more for every so many objects. Its Services are those with a load balancer: here, none.
        for (kind, every) in [("ingress", 200), ("targetgroupbinding", 100)] {
            launch.args.push(format!("--{kind}-max-concurrent-reconciles={}", 3 + 3 * (apps / every)));
        }
    }
    Ok(Some(launch))
}
