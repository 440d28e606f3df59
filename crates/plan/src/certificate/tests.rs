//! The cases that take hours, or that a controller meets only by chance.

use albatross_model::{CertificateStage, Hidden, Issuance, Leaf, ObjectName, StackId, Validation};

use super::*;

const HOUR: i64 = 3600;
const NOW: i64 = 1000 * HOUR;

fn stack() -> StackId {
    StackId::Group("g".into())
}

fn issuance() -> CertificateSpec {
    let (ingress, names) = (ObjectName::new("shop", "web"), vec!["a.org".to_owned()]);
    let tags = Default::default();
    CertificateSpec::Issued(
        Issuance { stack: stack(), ingress, ingress_uid: "1".into(), authority: None, names, tags }.into(),
    )
}

fn import() -> CertificateSpec {
    CertificateSpec::Imported(ObjectName::new("shop", "tls"))
}

fn live(arn: &str, stage: CertificateStage, age: i64) -> LiveCertificate {
    let leaf = Leaf { names: vec!["a.org".to_owned()], not_after: NOW + HOUR, ..Leaf::default() };
    LiveCertificate { arn: arn.to_owned(), leaf, stage, created_at: NOW - age, ..LiveCertificate::default() }
}

fn in_use(live: LiveCertificate) -> LiveCertificate {
    LiveCertificate { users: vec!["alb".to_owned()], ..live }
}

/// The ops, each as its action and any ARN, and the status.
fn outcome(spec: &CertificateSpec, live: &[LiveCertificate]) -> (Vec<String>, CertificateStatus) {
    let leaf = Leaf { not_after: NOW + HOUR, ..Leaf::default() };
    let secret =
        Ok(KeyPair { leaf, certificate: String::new(), chain: String::new(), key: Hidden::default() });
    let (settings, learnt) = (&Settings::default(), &Learnt::default());
    let situation = Situation { settings, vpc_id: "vpc", live, secret: Some(&secret), learnt, now: NOW };
    let demand = Demand { wanted: Some(spec.clone()), is_claimed: true, ..Demand::default() };
    let zones = [HostedZone { id: "Z".into(), name: "a.org".into() }];
    let shown = |op: Op| match &op {
        Op::DeleteCertificate { arn } => format!("delete {arn}"),
        _ => op.action().to_owned(),
    };
    (
        plan(&spec.key(), &demand, situation, Some(&zones)).ops.into_iter().map(shown).collect(),
        status(spec, situation).unwrap(),
    )
}

#[test]
fn of_duplicates_the_one_in_use_serves_and_only_imported_ones_are_deleted() {
    let all = [in_use(live("a", CertificateStage::Issued, HOUR)), live("b", CertificateStage::Issued, 0)];
    for (spec, wanted) in [(import(), vec!["delete b"]), (issuance(), vec![])] {
        let (ops, status) = outcome(&spec, &all);
        assert_eq!(
            (ops, status.serving.unwrap().0),
            (wanted.iter().map(|op| op.to_string()).collect(), "a".to_owned())
        );
    }
}

#[test]
fn the_wait_after_a_failed_request_doubles_up_to_a_day() {
    let failures = |count: i64, age| -> Vec<_> {
        (0..count)
            .map(|nth| live(&nth.to_string(), CertificateStage::Failed("CAA".into()), age + nth))
            .collect()
    };
    for (count, wait) in [(1, 600), (2, 1200), (9, 24 * HOUR)] {
        assert_eq!(outcome(&issuance(), &failures(count, wait - 1)).0, [""; 0]);
        assert_eq!(outcome(&issuance(), &failures(count, wait)).0, ["RequestCertificate"]);
    }
    assert_eq!(outcome(&issuance(), &failures(10, 0)).0, ["delete 9"]);
}

#[test]
fn a_pending_request_is_kept_until_it_times_out_and_names_its_record_when_overdue() {
    let record = Some(ValidationRecord { name: "_x.a.org.".into(), value: "_y.aws.".into() });
    let pending = |age| LiveCertificate {
        unvalidated: vec![Validation { name: "a.org".into(), record: record.clone() }],
        ..live("a", CertificateStage::Pending, age)
    };
    assert_eq!(outcome(&issuance(), &[pending(60)]).1.trouble.unwrap().kind, TroubleKind::Pending);
    let (ops, status) = outcome(&issuance(), &[pending(70 * HOUR)]);
    let trouble = status.trouble.unwrap();
    assert_eq!((ops, trouble.kind), (vec!["ChangeResourceRecordSets".to_owned()], TroubleKind::Failed));
    assert!(trouble.fix.contains("_x.a.org."), "{trouble:?}");
    assert_eq!(
        outcome(&issuance(), &[live("a", CertificateStage::Ended, 73 * HOUR)]).0,
        ["RequestCertificate"]
    );
}

#[test]
fn nothing_is_abandoned_while_a_stack_that_may_need_it_is_unheard_or_has_it_attached() {
    let (other, all) = (StackId::Group("other".into()), [live("a", CertificateStage::Issued, 0)]);
    let mut claims = Claims::default();
    claims.expect([stack(), other.clone()]);
    let abandoned =
        |claims: &Claims| [import(), issuance()].map(|spec| claims.demand(&spec.key(), &all).is_abandoned);
    claims.set(&stack(), Some(Claim::default()));
    assert_eq!(abandoned(&claims), [false, false]);
    claims.set(&stack(), Some(Claim::nothing()));
    assert_eq!(abandoned(&claims), [false, true]);
    claims.set(&other, Some(Claim { attached: ["a".to_owned()].into(), ..Claim::nothing() }));
    assert_eq!(abandoned(&claims), [false, false]);
    claims.set(&other, None);
    assert_eq!(abandoned(&claims), [true, true]);
}

#[test]
fn no_import_is_abandoned_before_it_is_known_which_stacks_there_are() {
    let (other, all) = (StackId::Group("other".into()), [live("a", CertificateStage::Issued, 0)]);
    let mut claims = Claims::default();
    let is_abandoned = |claims: &Claims| claims.demand(&import().key(), &all).is_abandoned;
    claims.set(&stack(), Some(Claim::nothing()));
    assert!(!is_abandoned(&claims));
    claims.expect([stack(), other.clone()]);
    assert!(!is_abandoned(&claims));
    claims.set(&other, None);
    assert!(is_abandoned(&claims));
}

#[test]
fn a_stack_that_cannot_be_built_gives_up_no_import() {
    let all = [live("a", CertificateStage::Issued, 0)];
    let is_abandoned = |claims: &Claims| claims.demand(&import().key(), &all).is_abandoned;
    let undecidable = || Some(Claim { is_undecidable: true, ..Claim::default() });
    let mut claims = Claims::default();
    claims.set(&stack(), undecidable());
    claims.expect([stack()]);
    claims.set(&stack(), undecidable());
    assert!(!is_abandoned(&claims));

    claims.set(&stack(), Some(Claim { named: [import().key()].into(), ..Claim::nothing() }));
    claims.set(&stack(), undecidable());
    assert!(!is_abandoned(&claims));
    claims.set(&stack(), Some(Claim::nothing()));
    assert!(is_abandoned(&claims));
}

#[test]
fn the_advice_on_an_issuance_works() {
    let fix = |spec: &CertificateSpec, live: &LiveCertificate| {
        outcome(spec, std::slice::from_ref(live)).1.trouble.map(|trouble| trouble.fix).unwrap_or_default()
    };
    let edited = |edit: fn(&mut Issuance)| {
        let CertificateSpec::Issued(wanted) = issuance() else { panic!() };
        let mut wanted = Issuance::clone(&wanted);
        edit(&mut wanted);
        CertificateSpec::Issued(wanted.into())
    };
    let issued = live("a", CertificateStage::Issued, HOUR);

    let tagged = edited(|wanted| wanted.tags = [("team".to_owned(), "shop".to_owned())].into());
    assert_eq!(fix(&tagged, &issued), "set team in ACM");
    let tags = [("team".to_owned(), "shop".to_owned())].into();
    assert_eq!(fix(&tagged, &LiveCertificate { tags, ..issued.clone() }), "");

    let private = edited(|wanted| wanted.authority = Some("ca".to_owned()));
    assert_eq!(fix(&private, &issued), "add or remove a host to have a new one issued");
    let wider = edited(|wanted| {
        (wanted.authority, wanted.names) = (Some("ca".to_owned()), vec!["a.org".into(), "b.org".into()])
    });
    assert_eq!(outcome(&wider, &[issued]).0, ["RequestCertificate"]);

    let failed = live("a", CertificateStage::Failed("CAA".into()), 0);
    assert!(fix(&issuance(), &failed).ends_with("or once you delete it in ACM"));
    assert_eq!([outcome(&issuance(), &[failed]).0.len(), outcome(&issuance(), &[]).0.len()], [0, 1]);
}

#[test]
fn a_record_that_no_zone_of_the_account_can_hold_is_left_to_the_user_until_it_is_there() {
    let record = Some(ValidationRecord { name: "_x.a.org.".into(), value: "_y.aws.".into() });
    let validated = live("a", CertificateStage::Issued, HOUR);
    let renewing = LiveCertificate {
        unvalidated: vec![Validation { name: "a.org".into(), record }],
        ..validated.clone()
    };
    let fix = |live: LiveCertificate| {
        let (settings, learnt, live) = (&Settings::default(), &Learnt::default(), &[live]);
        let situation = Situation { settings, vpc_id: "vpc", live, secret: None, learnt, now: NOW };
        let demand = Demand { wanted: Some(issuance()), is_claimed: true, ..Demand::default() };
        plan(&issuance().key(), &demand, situation, Some(&[])).obstacle.map(|obstacle| obstacle.fix)
    };
    assert_eq!(fix(renewing).as_deref(), Some("create the CNAME record _x.a.org. with the value _y.aws."));
    assert_eq!(fix(validated), None);
}
