//! Passes over a group's ALBs that run side by side.

use std::collections::BTreeMap;
use std::sync::Arc;

use albatross_model::facts::{Answer, Query};
use albatross_model::{Facts, Quota, Quotas, StackId};
use albatross_translate::ingress::overflow::{self, Group, History, Placement, Verdicts};

use crate::scene::*;

struct Passes {
    scene: Scene,
    history: History,
    rules_per_alb: usize,
}

impl Passes {
    /// The first ALB is full with `a`, and has judged the edit that gives `a` a wildcard.
    fn after(verdicts: Verdicts) -> Self {
        let mut scene = Scene::new();
        scene.term("alb", "overflow", "true");
        scene.routed("a", &[], &[rule("a.example.com", &["Exact /0 web", "Exact /1 web"])]).deploy();
        let mut passes = Self { scene, history: History::default(), rules_per_alb: 3 };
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
        let read = [(Quota::Rules.name().unwrap().to_owned(), self.rules_per_alb)].into();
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

    /// How many rules an ALB is told that the others have, or are about to have.
    fn rules_beside(&mut self, alb: u16) -> usize {
        self.place().rosters[&alb].rules_elsewhere.values().sum()
    }

    /// The ALBs that are woken while passes are running.
    fn urgent(&mut self) -> Vec<u16> {
        let placement = self.place();
        self.history.urgent(&placement).into_iter().collect()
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

#[test]
fn a_refused_newcomer_that_follows_a_reservation_does_not_make_two_albs_wake_each_other() {
    let mut passes = Passes::after(crowded());
    passes.apply("b", "b.example.org", &[StackId::of_group("edge", 2).finalizer()]);
    passes.apply("c", "c.example.com", &[]);
    assert_eq!(passes.begin(2), ["b", "c"]);
    passes.history.report(2, Verdicts { accepted: [name("b")].into(), ..Verdicts::default() });

    assert_eq!(passes.begin(1), ["a"]);
    assert_eq!(passes.begin(2), ["b"]);
    assert_eq!(passes.urgent(), [0; 0]);
}

#[test]
fn another_try_of_a_refused_newcomer_gives_way_to_one_that_goes_on_to_another_alb() {
    let mut passes = Passes::after(Verdicts { accepted: [name("a")].into(), ..Verdicts::default() });
    passes.rules_per_alb = 100;
    passes.apply("b", "example.org", &[]);
    passes.apply("c", "example.org", &[]);
    assert_eq!(passes.begin(1), ["a", "b", "c"]);
    let verdicts =
        Verdicts { accepted: [name("a")].into(), crowded: [name("c")].into(), ..Verdicts::default() };
    passes.history.report(1, verdicts);

    assert_eq!(passes.begin(1), ["a"]);
    assert_eq!(passes.begin(2), ["c"]);
}

#[test]
fn another_try_of_an_edit_gives_way_to_a_member_that_begins_to_move() {
    let mut passes = Passes::after(Verdicts::default());
    passes.apply("m", "m.example.com", &[StackId::of_group("edge", 3).finalizer()]);
    assert_eq!(passes.begin(3), ["m"]);
    passes.history.report(3, Verdicts { crowded: [name("m")].into(), ..Verdicts::default() });

    assert_eq!(passes.begin(1), [""; 0]);
    assert_eq!(passes.begin(2), ["m"]);
}

#[test]
fn a_member_that_is_refused_where_it_would_move_does_not_make_two_albs_wake_each_other() {
    let mut passes = Passes::after(Verdicts::default());
    passes.apply("b", "b.example.org", &[StackId::of_group("edge", 2).finalizer()]);
    passes.apply("m", "m.example.com", &[StackId::of_group("edge", 3).finalizer()]);
    assert_eq!(passes.begin(3), ["m"]);
    passes.history.report(3, Verdicts { crowded: [name("m")].into(), ..Verdicts::default() });
    assert_eq!(passes.begin(2), ["b", "m"]);
    passes.history.report(2, Verdicts { accepted: [name("b")].into(), ..Verdicts::default() });

    assert_eq!(passes.begin(1), ["a"]);
    assert_eq!(passes.begin(2), ["b"]);
    assert!(!passes.urgent().contains(&1));
}

#[test]
fn another_try_of_a_refused_member_reserves_its_rules_of_the_namespaces_limit() {
    let mut passes = Passes::after(Verdicts::default());
    passes.scene.term("alb", "namespace-rule-limit", "1");
    passes.apply("b", "b.example.org", &[StackId::of_group("edge", 2).finalizer()]);
    passes.apply("c", "c.example.org", &[StackId::of_group("edge", 3).finalizer()]);
    for alb in [2, 3] {
        passes.begin(alb);
        passes.history.report(alb, Verdicts::default());
    }
    assert_eq!(passes.rules_beside(3), 0);

    assert_eq!(passes.begin(2), ["b"]);
    assert_eq!(passes.rules_beside(3), 1);
    passes.history.report(2, Verdicts::default());
    assert_eq!(passes.rules_beside(3), 0);

    passes.begin(2);
    passes.history.report_pause(2);
    assert_eq!(passes.rules_beside(3), 0);
}

#[test]
fn what_a_member_gains_by_moving_counts_on_the_alb_that_it_leaves() {
    let served = |rules| Verdicts {
        accepted: [name("m")].into(),
        rules: [(name("m"), rules)].into(),
        ..Verdicts::default()
    };
    let mut passes = Passes::after(Verdicts::default());
    passes.scene.term("alb", "namespace-rule-limit", "6").term("alb", "allow-replacement", "true");
    let [old, new] = [2, 3].map(|alb| StackId::of_group("edge", alb).finalizer());
    passes.apply("m", "m.example.org", std::slice::from_ref(&old));
    passes.begin(2);
    passes.history.report(2, served(2));
    passes.history.remember(2, BTreeMap::new());

    passes.apply("m", "m.example.org", &[old, new]);
    assert_eq!(passes.begin(3), ["m"]);
    passes.history.report(3, served(5));
    assert_eq!([1, 2, 3].map(|alb| passes.rules_beside(alb)), [5, 3, 0]);
}

#[test]
fn a_member_that_alone_is_past_the_namespaces_limit_reserves_nothing_once_its_alb_has_counted() {
    let mut passes = Passes::after(Verdicts::default());
    passes.scene.term("alb", "namespace-rule-limit", "0");
    passes.apply("b", "b.example.org", &[StackId::of_group("edge", 2).finalizer()]);
    assert_eq!(passes.begin(2), ["b"]);
    assert_eq!(passes.rules_beside(1), 1);

    passes.history.report(2, Verdicts::default());
    assert_eq!(passes.begin(2), ["b"]);
    assert_eq!(passes.rules_beside(1), 0);
}

#[test]
fn a_member_that_is_past_the_limit_only_with_all_its_ports_reserves_only_while_it_is_tried() {
    let mut passes = Passes::after(Verdicts::default());
    passes.scene.term("alb", "namespace-rule-limit", "1");
    passes.apply("b", "b.example.org", &[StackId::of_group("edge", 2).finalizer()]);
    passes.begin(2);
    passes.history.report(2, Verdicts::default());
    let ingress = Arc::make_mut(passes.scene.objects.ingresses.get_mut(&name("b")).unwrap());
    let (key, ports) = BOTH_PORTS;
    let annotations = ingress.metadata.annotations.get_or_insert_default();
    annotations.insert(format!("alb.ingress.kubernetes.io/{key}"), ports.to_owned());
    assert_eq!(passes.rules_beside(1), 0);

    assert_eq!(passes.begin(2), ["b"]);
    assert_eq!(passes.rules_beside(1), 2);
    passes.history.report_pause(2);
    assert_eq!(passes.rules_beside(1), 0);
}

#[test]
fn a_member_whose_move_waits_counts_once_on_the_alb_that_it_moves_to() {
    let cases = [("2", "a=last-good m=absent"), ("3", "a=current m=absent")];
    for ((limit, outcomes), has_arrived) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
        let mut passes = Passes::after(Verdicts::default());
        passes.rules_per_alb = 100;
        passes.scene.term("alb", "namespace-rule-limit", limit).term("alb", "allow-replacement", "true");
        let [new, old] = [1, 2].map(|alb| StackId::of_group("edge", alb).finalizer());
        passes.apply("a", "a.example.com", std::slice::from_ref(&new));
        if has_arrived {
            passes.apply("m", "m.example.org", &[]);
        }
        passes.scene.deploy().assert_clean();
        passes.scene.records.remove("m");

        passes.apply("m", "m.example.org", &[old, new]);
        passes.scene.routed("a", &[], &[rule("a.example.com", &["Exact / web", "Exact /more web"])]);
        let placement = passes.place();
        passes.scene.objects.set_placement("edge", &placement);
        assert_eq!(passes.scene.build().outcomes(), outcomes);
    }
}
