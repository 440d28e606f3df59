//! Prints results as Markdown tables, with ratios and with each target met or missed.

use std::collections::BTreeSet;

use crate::figures::{Contestant, Figure, Reading, Record, Sample, quantile};
use crate::scene::Scene;

const MEDIAN: f64 = 0.5;
const P99: f64 = 0.99;
const UNMEASURED: &str = "not measured";

#[derive(Clone, Copy)]
enum Target {
    None,
    AtMost(f64),
    /// At most the figure that it is compared with, divided by this.
    Share(f64),
    Both(f64, f64),
    Either(f64, f64),
}

/// A figure, its title, its unit, which of its samples counts, and its target in the large scene.
type Row = (Figure, &'static str, &'static str, f64, Target);

#[rustfmt::skip]
const ROWS: [Row; 24] = {
    use Figure as F;
    use Target::{AtMost, Both, Either, None, Share};
    [
        (F::NoChangeCalls, "Calls for an event that changes nothing", "", MEDIAN, AtMost(0.0)),
        (F::PathCalls, "Calls to change one path", "", MEDIAN, AtMost(2.0)),
        (F::InsertionCalls, "Calls to insert a rule before 45 others", "", MEDIAN, AtMost(4.0)),
        (F::RemovalCalls, "Calls to remove it", "", MEDIAN, AtMost(4.0)),
        (F::IdleCalls, "Calls a minute when idle", "", MEDIAN, AtMost(120.0)),
        (F::RestartCalls, "Restart: calls until all listeners and rules are verified", "", MEDIAN, Share(3.0)),
        (F::RestartAttributeCalls, "Restart: calls for attributes, apart from those", "", MEDIAN, None),
        (F::RestartTargetCalls, "Restart: calls for targets, apart from those", "", MEDIAN, Share(1.0)),
        (F::RestartVerified, "Restart: until all listeners and rules are verified", " s", MEDIAN, None),
        (F::RestartEdit, "Restart: until an edit made at that moment is live", " s", MEDIAN, Share(10.0)),
        (F::Edit, "An edit, until it is live", " s", MEDIAN, None),
        // The limits are 1.3 times a chain of two writes, and of four.
        (F::NewMember, "New Ingress in a group or new route, until it serves", " s", MEDIAN, Both(2.0, 0.78)),
        (F::NewMemberCalls, "Calls for that", "", MEDIAN, None),
        (F::NewAlone, "New Ingress with a new ALB, likewise", " s", MEDIAN, Both(2.0, 1.56)),
        (F::Joining, "Joining a provisioning ALB, until the address shows too", " s", MEDIAN, AtMost(2.0)),
        // The limit is the latency of two writes.
        (F::RestartPod, "Pod ready until registered, p99: from a restart", " s", P99, Either(5.0, 0.6)),
        (F::RestartPodOnceLeading, "The same, from the first ELBv2 call on", " s", P99, Either(5.0, 0.6)),
        (F::BurstPod, "The same, in a burst of 200 edits", " s", P99, Either(5.0, 0.6)),
        (F::Gate, "Target healthy until readiness gate true", " s", MEDIAN, Share(5.0)),
        (F::LeaderChange, "Graceful leader change until the next write", " s", MEDIAN, Share(5.0)),
        (F::Memory, "Peak memory", " MiB", MEDIAN, Both(5.0, 64.0)),
        (F::Binary, "The binary", " MiB", MEDIAN, AtMost(25.0)),
        (F::Cpu, "CPU for start-up and a rollout of a tenth of the Pods", " s", MEDIAN, Share(10.0)),
        (F::Throttled, "Calls that AWS throttled", "%", MEDIAN, AtMost(2.0)),
    ]
};

impl Target {
    /// The target of a figure in a scene, given the one in the large scene.
    fn in_scene(self, scene: Scene, figure: Figure) -> Self {
        match (scene, figure) {
            (Scene::Large, _) => self,
            (Scene::Gateways, Figure::NewMember | Figure::Memory) => Self::Share(5.0),
            (Scene::Gateways, Figure::NewMemberCalls) => Self::Share(10.0),
            (Scene::Huge, Figure::Cpu | Figure::Memory) => Self::Share(1.0 / 12.0),
            (Scene::Huge, Figure::Edit) => Self::Share(1.0 / 2.0),
            (Scene::Huge, Figure::PathCalls) => Self::Share(1.0),
            _ => Self::None,
        }
    }

    fn describe(self, unit: &str) -> String {
        match self {
            Self::None => String::new(),
            Self::AtMost(limit) => format!("≤ {limit}{unit}"),
            Self::Share(part) if part <= 1.0 => format!("≤ {:.0} times", part.recip()),
            Self::Share(part) => format!("≤ 1/{part}"),
            Self::Both(part, limit) => format!("≤ 1/{part} and ≤ {limit}{unit}"),
            Self::Either(part, limit) => format!("≤ 1/{part} or ≤ {limit}{unit}"),
        }
    }

    /// Unset if the samples cannot tell.
    fn is_met(self, ours: Sample, theirs: Option<Sample>) -> Option<bool> {
        let within = |limit: f64| Some(!ours.timed_out && ours.value <= limit);
        let share = |part: f64| {
            let theirs = theirs?;
            within(theirs.value / part).filter(|is_met| *is_met || !theirs.timed_out)
        };
        match self {
            Self::None => None,
            Self::AtMost(limit) => within(limit),
            Self::Share(part) => share(part),
            Self::Both(part, limit) => within(limit).filter(|is_met| !is_met).or(share(part)),
            Self::Either(part, limit) => within(limit).filter(|is_met| *is_met).or(share(part)),
        }
    }
}

/// A table for each scene and reading that has a result. Samples of repeated runs are pooled.
pub fn render(records: &[Record]) -> String {
    let samples = |scene, reading, contestant, figure| -> Vec<Sample> {
        let wanted = (scene, reading, contestant, figure);
        let found = records.iter().filter(|it| (it.scene, it.reading, it.contestant, it.figure) == wanted);
        found.flat_map(|record| record.samples.clone()).collect()
    };
    let mut lines = Vec::new();
    for (scene, reading) in records.iter().map(|it| (it.scene, it.reading)).collect::<BTreeSet<_>>() {
        let limits = match reading {
            None => "counts that no limit affects",
            Some(Reading::Generous) => "50 reads a second",
            Some(Reading::Strict) => "10 calls a second",
        };
        lines.push(format!("### {scene:?} scene, {limits}\n"));
        let (other, other_title) = match scene {
            Scene::Huge => ((Scene::Large, Contestant::Albatross), "albatross, large scene"),
            _ => ((scene, Contestant::Upstream), "Upstream"),
        };
        lines.push(format!(
            "| Measure | albatross | {other_title} | Upstream, advised workers | Ratio | Target |"
        ));
        lines.push("|---|---|---|---|---|---|".into());
        for (figure, title, unit, rank, target) in ROWS {
            let all = [(scene, Contestant::Albatross), other, (scene, Contestant::Advised)]
                .map(|(scene, contestant)| samples(scene, reading, contestant, figure));
            if all.iter().all(Vec::is_empty) {
                continue;
            }
            let (ours, theirs) = (quantile(&all[0], rank), quantile(&all[1], rank));
            let target = target.in_scene(scene, figure);
            let verdict = match ours.and_then(|ours| target.is_met(ours, theirs)) {
                Some(true) => format!("{}: met", target.describe(unit)),
                Some(false) => format!("{}: **missed**", target.describe(unit)),
                None => target.describe(unit),
            };
            let cells = all.map(|samples| cell(&samples, unit, rank)).join(" | ");
            lines.push(format!("| {title} | {cells} | {} | {verdict} |", ratio(ours, theirs)));
        }
        for (figure, title) in [(Figure::Memory, "Peak memory"), (Figure::Cpu, "CPU")] {
            let growth = |contestant| {
                let of = |scene| quantile(&samples(scene, reading, contestant, figure), MEDIAN);
                Some(of(Scene::Large)?.value / of(Scene::Small)?.value)
            };
            let Some(ours) = growth(Contestant::Albatross).filter(|_| scene == Scene::Large) else {
                continue;
            };
            let cells = [Some(ours), growth(Contestant::Upstream), growth(Contestant::Advised)]
                .map(|times| times.map_or(UNMEASURED.to_owned(), |times| format!("{times:.1} times")));
            let verdict = if ours <= 10.0 { "met" } else { "**missed**" };
            lines.push(format!(
                "| {title}, large against small | {} |  | ≤ 10: {verdict} |",
                cells.join(" | ")
            ));
        }
        let loads = records.iter().filter(|it| (it.scene, it.reading) == (scene, reading));
        let loads: Vec<_> = loads.map(|record| Sample::exactly(record.load)).collect();
        lines.push(format!("\nLoad average: {}.\n", cell(&loads, "", MEDIAN)));
    }
    lines.join("\n")
}

/// The value that counts, followed by the range and the number of samples if they differ.
fn cell(samples: &[Sample], unit: &str, rank: f64) -> String {
    let [Some(least), Some(value), Some(most)] = [0.0, rank, 1.0].map(|rank| quantile(samples, rank)) else {
        return UNMEASURED.to_owned();
    };
    if least == most {
        return format!("{}{unit}", number(value));
    }
    format!("{}{unit} ({} to {}, n={})", number(value), number(least), number(most), samples.len())
}

fn number(Sample { value, timed_out }: Sample) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 || value >= 100.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{}{value:.decimals$}", if timed_out { "more than " } else { "" })
}

fn ratio(ours: Option<Sample>, theirs: Option<Sample>) -> String {
    match ours.zip(theirs) {
        Some((ours, theirs)) if theirs.value > 0.0 && !ours.timed_out => {
            format!("{}{:.3}", if theirs.timed_out { "under " } else { "" }, ours.value / theirs.value)
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(figure: Figure, ours: &[Sample], theirs: &[Sample]) -> String {
        let record = |contestant, samples: &[Sample]| Record {
            scene: Scene::Large,
            reading: Some(Reading::Strict),
            contestant,
            figure,
            load: 1.0,
            samples: samples.to_vec(),
        };
        let table = render(&[record(Contestant::Albatross, ours), record(Contestant::Upstream, theirs)]);
        table.lines().nth(4).unwrap().splitn(3, "| ").nth(2).unwrap().to_owned()
    }

    #[test]
    fn a_target_with_two_parts_is_missed_by_either() {
        let memory = |ours, theirs| row(Figure::Memory, &[Sample::exactly(ours)], &[Sample::exactly(theirs)]);
        assert_eq!(
            memory(60.0, 600.0),
            "60 MiB | 600 MiB | not measured | 0.100 | ≤ 1/5 and ≤ 64 MiB: met |"
        );
        assert!(memory(65.0, 600.0).contains("missed") && memory(60.0, 200.0).contains("missed"));
    }

    #[test]
    fn the_huge_scene_is_held_against_albatross_in_the_large_one() {
        let record = |scene, value| Record {
            scene,
            reading: Some(Reading::Generous),
            contestant: Contestant::Albatross,
            figure: Figure::Cpu,
            load: 1.0,
            samples: vec![Sample::exactly(value)],
        };
        let table = |huge| render(&[record(Scene::Large, 4.0), record(Scene::Huge, huge)]);
        assert!(table(47.0).contains("| 47 s | 4 s | not measured | 11.750 | ≤ 12 times: met |"));
        assert!(table(49.0).contains("≤ 12 times: **missed**"));
    }

    #[test]
    fn a_wait_that_ran_out_is_a_bound_and_decides_only_what_a_bound_can() {
        let (ours, cut) = ([1.0, 3.0, 2.0].map(Sample::exactly), |value| [Sample { value, timed_out: true }]);
        assert_eq!(
            row(Figure::RestartEdit, &ours, &cut(40.0)),
            "2 s (1 to 3, n=3) | more than 40 s | not measured | under 0.050 | ≤ 1/10: met |"
        );
        assert!(row(Figure::RestartEdit, &ours, &cut(10.0)).ends_with("| ≤ 1/10 |"));
        assert!(row(Figure::RestartEdit, &cut(1.0), &[Sample::exactly(40.0)]).contains("missed"));
    }
}
