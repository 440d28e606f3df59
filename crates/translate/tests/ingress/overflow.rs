//! Passes over a group's ALBs that run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_model::facts::{Answer, Query};
use albatross_model::{Facts, Quota, Quotas, StackId};
use albatross_translate::ingress::overflow::{self, Group, History, Placement, Verdicts};

use crate::scene::*;

/// A group whose first ALB is full with `a`, and has turned down the edit that gives `a` a wildcard.
struct Passes {
    scene: Scene,
    history: History,
}

impl Passes {
    fn after(verdicts: Verdicts) -> Self {
        let mut scene = Scene::new();
        scene.term("alb", "overflow", "true");
        scene.routed("a", &[], &[rule("a.example.com", &["Exact /0 web", "Exact /1 web"])]).deploy();
        let mut passes = Self { scene, history: History::default() };
        passes.apply("a", "*.example.com", &[StackId::of_group("edge", 1).finalizer()]);
        assert_eq!(passes.begin(1), ["a"]);
        passes.history.report(1, verdicts);
        passes
    }

    fn apply(&mut self, member: &str, host: &str, finalizers: &[String]) {
        let mut ingress =
            self.scene.routed(member, &[], &[rule(host, &["Exact / web"])]).ingresses[member].clone();
        ingress.metadata.finalizers = Some(finalizers.to_vec());
        self.scene.objects.ingresses.insert(name(member), Arc::new(ingress));
    }

    fn place(&mut self) -> Placement {
        let Scene { settings, objects, live, .. } = &self.scene;
        let (live, mut facts) = (&BTreeMap::from([(1, live.clone())]), Facts::new("vpc-1"));
        let read = [(Quota::Rules.name().unwrap().to_owned(), 2)].into();
        facts.insert(Query::Quotas, Answer::Quotas(Quotas { read, ..Quotas::default() }));
        let group = Group { name: "edge", settings, objects, live, targets: &|_, _| 0 };
        overflow::place(group, &facts, &mut self.history).unwrap()
    }

    /// Starts a pass, and returns the members that it may deploy.
    fn begin(&mut self, alb: u16) -> Vec<String> {
        self.history.begin(alb);
        let placement = self.place();
        self.history.take(alb, &placement);
        let admitted = placement.rosters.get(&alb).into_iter().flat_map(|roster| roster.admitted(alb));
        admitted.map(|(member, _)| member.name.clone()).collect()
    }

    /// The ALBs that are woken once no pass is running.
    fn woken(&mut self) -> Vec<u16> {
        let placement = self.place();
        self.history.newly_outdated(&placement).into_iter().collect()
    }
}

fn crowded() -> Verdicts {
    Verdicts { crowded: [name("a")].into(), ..Verdicts::default() }
}

#[test]
fn another_try_of_an_edit_does_not_take_back_the_host_that_its_pass_gave_a_newcomer() {
    for verdicts in [crowded(), Verdicts::default()] {
        let mut passes = Passes::after(verdicts);
        passes.apply("c", "c.example.com", &[]);
        assert_eq!(passes.begin(1), [""; 0]);
        assert_eq!(passes.begin(2), ["c"]);
    }
}

#[test]
fn an_alb_whose_pass_found_its_newcomer_tied_to_another_is_woken_again() {
    let mut passes = Passes::after(crowded());
    passes.apply("c", "c.example.com", &[]);
    assert!(passes.woken().contains(&2));

    let newcomer = passes.scene.objects.ingresses.remove(&name("c")).unwrap();
    assert_eq!(passes.begin(1), ["a"]);
    passes.scene.objects.ingresses.insert(name("c"), newcomer);
    assert_eq!(passes.begin(2), [""; 0]);
    passes.history.report(1, crowded());
    assert!(passes.woken().contains(&2));
}
