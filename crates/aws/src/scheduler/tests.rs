use super::*;

const SECOND: Duration = Duration::from_secs(1);

/// How many calls a bucket lets through, one every 10 ms at most, over `span`.
fn drain(bucket: &mut Bucket, now: &mut Instant, span: Duration) -> usize {
    let end = *now + span;
    let mut passed = 0;
    while *now < end {
        *now += Duration::from_millis(10);
        bucket.refill(*now);
        if bucket.has_token(CallPriority::Change) {
            bucket.take();
            passed += 1;
        }
    }
    passed
}

#[test]
fn a_bucket_stays_within_the_documented_limit() {
    let mut now = Instant::now();
    let mut bucket = Bucket::documented(10.0, 40.0, now);
    assert!((130..=140).contains(&drain(&mut bucket, &mut now, 10 * SECOND)));
}

#[test]
fn throttling_by_others_slows_a_bucket_and_time_restores_it() {
    let mut now = Instant::now();
    let mut bucket = Bucket::documented(10.0, 40.0, now);
    for _ in 0..5 {
        bucket.throttled(now);
    }
    assert!((50..70).contains(&drain(&mut bucket, &mut now, 10 * SECOND)), "one episode slows it once");
    drain(&mut bucket, &mut now, 100 * SECOND);
    assert!(drain(&mut bucket, &mut now, 10 * SECOND) >= 99);
}

#[test]
fn probes_that_pass_raise_the_limit_and_one_that_fails_ends_probing() {
    let mut now = Instant::now();
    let mut bucket = Bucket::documented(10.0, 40.0, now);
    drain(&mut bucket, &mut now, SECOND);
    for _ in 0..18 {
        assert!(bucket.may_probe(now));
        bucket.start_probe();
        assert!(!bucket.may_probe(now), "one at a time");
        bucket.end_probe(true);
    }
    bucket.start_probe();
    bucket.throttled(now);
    bucket.end_probe(false);
    assert!(!bucket.may_probe(now + 60 * SECOND));
    assert!((470..=500).contains(&drain(&mut bucket, &mut now, 10 * SECOND)), "what was proven stays");
}

#[test]
fn background_work_leaves_tokens_for_a_change() {
    let mut bucket = Bucket::documented(10.0, 40.0, Instant::now());
    while bucket.has_token(CallPriority::Verify) {
        bucket.take();
    }
    for _ in 0..4 {
        assert!(bucket.has_token(CallPriority::Change));
        bucket.take();
    }
}

#[test]
fn after_throttling_targets_go_first_but_not_before_aws_has_a_token() {
    let now = Instant::now();
    let mut bucket = Bucket::documented(10.0, 40.0, now);
    bucket.start_probe();
    bucket.throttled(now);
    let [targets, change] = [CallPriority::Targets, CallPriority::Change].map(|it| bucket.shortfall(it));
    assert!((0.2..0.3).contains(&targets) && (0.4..0.5).contains(&change), "{targets} {change}");
    bucket.refill(now + SECOND);
    while bucket.has_token(CallPriority::Change) {
        bucket.take();
    }
    assert!(!bucket.has_token(CallPriority::Targets));
}

#[test]
fn a_users_limit_replaces_those_of_its_service_only() {
    let operations = regex::Regex::new("^Describe").unwrap();
    let given = vec![crate::Throttle { service: Service::Elb, operations, per_second: 1.0, burst: 1 }];
    let limits = Limits { given, keeps_scan_budget: false };
    let own = limits.buckets(Instant::now()).len() - 2;
    assert_eq!(limits.of(Service::Elb, "DescribeRules", false), [own]);
    assert!(limits.of(Service::Elb, "CreateRule", true).is_empty());
    assert_eq!(limits.of(Service::Ec2, "DescribeSubnets", false).len(), 1);
    assert!(!limits.buckets(Instant::now())[own].may_probe(Instant::now()));
}
