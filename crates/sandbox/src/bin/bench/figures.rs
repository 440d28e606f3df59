//! What is measured, what it should be, and the file that holds the results.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::scene::Scene;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Contestant {
    Albatross,
    /// The binary in UPSTREAM_CONTROLLER.
    Upstream,
    /// The same, with the workers that its scaling guide advises.
    Advised,
}

impl Contestant {
    pub fn is_for(self, scene: Scene) -> bool {
        match self {
            Self::Albatross => true,
            Self::Upstream => matches!(scene, Scene::Large | Scene::Gateways),
            Self::Advised => scene == Scene::Large,
        }
    }
}

/// One of the two ways to read what AWS documents of its limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    /// 50 ELBv2 reads a second.
    Generous,
    /// 10 ELBv2 calls a second, writes included.
    Strict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Figure {
    NoChangeCalls,
    PathCalls,
    InsertionCalls,
    RemovalCalls,
    IdleCalls,
    RestartCalls,
    RestartAttributeCalls,
    RestartTargetCalls,
    RestartVerified,
    RestartEdit,
    RestartPod,
    RestartPodOnceLeading,
    BurstPod,
    Edit,
    NewMember,
    NewMemberCalls,
    NewAlone,
    Joining,
    Gate,
    LeaderChange,
    Memory,
    Binary,
    Cpu,
    Throttled,
}

/// One value. If its wait ran out, the true value is higher.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub value: f64,
    pub timed_out: bool,
}

impl Sample {
    pub fn exactly(value: f64) -> Self {
        Self { value, timed_out: false }
    }

    pub fn count(count: usize) -> Self {
        Self::exactly(count as f64)
    }

    /// The seconds from `start` until `end`, or until now if there has been none.
    pub fn between(start: Instant, end: Option<Instant>) -> Self {
        let value = end.unwrap_or_else(Instant::now).saturating_duration_since(start).as_secs_f64();
        Self { value, timed_out: end.is_none() }
    }
}

/// A line of the results file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub scene: Scene,
    /// Unset for a figure that is taken with no limits.
    pub reading: Option<Reading>,
    pub contestant: Contestant,
    pub figure: Figure,
    /// The machine's load average over the last minute.
    pub load: f64,
    pub samples: Vec<Sample>,
}

impl Record {
    pub fn append_to(&self, path: &Path) -> Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .with_context(|| format!("writing {}", path.display()))
    }

    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        let context = || format!("reading {}", path.display());
        let text = std::fs::read_to_string(path).with_context(context)?;
        serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>().with_context(context)
    }
}

/// The sample of this rank, from 0 to 1. A wait that ran out at or below it makes it a lower bound.
pub fn quantile(samples: &[Sample], rank: f64) -> Option<Sample> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
    sorted.truncate(((rank * sorted.len() as f64).ceil() as usize).max(1));
    Some(Sample { value: sorted.last()?.value, timed_out: sorted.iter().any(|sample| sample.timed_out) })
}
