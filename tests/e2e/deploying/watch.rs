//! Routes probe requests after every single AWS write.

use std::sync::{Arc, Mutex};

use aws_sim::{Outcome, Probe, Route};

use super::resource_id;
use crate::harness::World;

/// Where a request ends, and whether it must authenticate on the way.
#[derive(Clone, Debug, PartialEq)]
struct Place {
    end: String,
    authentication: Option<String>,
}

fn place(route: Route) -> Place {
    let end = match route.outcome {
        Outcome::Forward { groups, .. } => {
            let describe = |group: &aws_sim::Share| {
                let state = if group.serves() { "answers" } else { "fails" };
                format!("{} {state}", resource_id(&group.tags).unwrap_or(&group.name))
            };
            groups.iter().map(describe).collect::<Vec<_>>().join(", ")
        }
        Outcome::NoListener | Outcome::Blocked => CLOSED.to_owned(),
        other => format!("{other:?}"),
    };
    Place { end, authentication: route.authentication }
}

const CLOSED: &str = "closed";

/// Each write, and where each probe went after it.
type Seen = Vec<(String, Vec<Place>)>;

pub struct Watch {
    probes: Vec<Probe>,
    before: Vec<Place>,
    seen: Arc<Mutex<Seen>>,
}

impl Watch {
    /// Starts before a change.
    pub fn start(world: &World, probes: Vec<Probe>) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let (log, sent) = (seen.clone(), probes.clone());
        world.aws.on_write(move |call, view| {
            let places = sent.iter().map(|probe| place(view.route(probe))).collect();
            log.lock().unwrap().push((call.to_string(), places));
        });
        Self { before: probes.iter().map(|probe| place(world.aws.route(probe))).collect(), probes, seen }
    }

    /// Once the change is over, asserts that each probe always went as before it or as after it. One that
    /// had no backend before may find the new one not yet answering. Returns how many were routed.
    #[track_caller]
    pub fn finish(self, world: &World) -> usize {
        world.aws.on_write(|_, _| {});
        let seen = self.seen.lock().unwrap();
        for (index, (probe, before)) in self.probes.iter().zip(&self.before).enumerate() {
            let after = place(world.aws.route(probe));
            let starting = Place { end: after.end.replace(" answers", " fails"), ..after.clone() };
            for (write, places) in seen.iter() {
                let now = &places[index];
                assert!(
                    now == before || *now == after || (*now == starting && !before.end.ends_with(" answers")),
                    "{}:{}{} went from {before:?} to {now:?} on its way to {after:?}, after {write}",
                    probe.host,
                    probe.port,
                    probe.path,
                );
            }
        }
        seen.len() * self.probes.len()
    }
}
