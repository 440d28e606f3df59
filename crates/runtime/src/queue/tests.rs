use std::sync::atomic::{AtomicU32, Ordering};

use super::Priority::{Fresh, Low};
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn next(schedule: &mut Schedule<u32>, workers: usize, now: Instant) -> Option<u32> {
    schedule.start(workers, now).map(|turn| turn.key)
}

#[test]
fn a_key_added_while_it_runs_waits_and_then_runs_once() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    schedule.add(1, Fresh, now);
    assert_eq!(next(&mut schedule, 4, now), Some(1));
    schedule.add(1, Fresh, now);
    schedule.add(1, Fresh, now);
    assert_eq!(next(&mut schedule, 4, now), None);
    assert_eq!(schedule.finish(&1, &Ok(Outcome::Done), now), None);
    assert_eq!(next(&mut schedule, 4, now), Some(1));
    assert_eq!(schedule.finish(&1, &Ok(Outcome::Done), now + SECOND), Some(now));
    assert_eq!(next(&mut schedule, 4, now + SECOND), None);
}

#[test]
fn low_keys_leave_room_for_a_fresh_one() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    (0..10).for_each(|key| _ = schedule.add(key, Low, now));
    assert_eq!(std::iter::from_fn(|| next(&mut schedule, 4, now)).collect::<Vec<_>>(), [0, 1, 2]);
    schedule.add(9, Fresh, now);
    schedule.add(8, Fresh, now);
    assert_eq!(std::iter::from_fn(|| next(&mut schedule, 4, now)).collect::<Vec<_>>(), [9]);
}

#[test]
fn churn_does_not_starve_a_low_key() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    schedule.add(0, Low, now);
    let mut order = Vec::new();
    for _ in 0..8 {
        schedule.add(1, Fresh, now);
        let key = next(&mut schedule, 1, now).unwrap();
        schedule.finish(&key, &Ok(Outcome::Done), now);
        order.push(key);
    }
    assert_eq!(order, [1, 1, 1, 1, 1, 1, 1, 0]);
}

#[test]
fn failures_back_off_up_to_two_minutes_and_never_below_what_they_ask() {
    let (mut schedule, mut now) = (Schedule::default(), Instant::now());
    schedule.add(1, Fresh, now);
    let mut delays = Vec::new();
    for _ in 0..40 {
        assert_eq!(next(&mut schedule, 1, now), Some(1));
        schedule.finish(&1, &Err(Failure::new("test", "denied").retry_after(SECOND)), now);
        schedule.add(1, Low, now);
        assert_eq!(next(&mut schedule, 1, now), None, "a scan must not cut the backoff short");
        let due = schedule.next_timer().unwrap();
        delays.push((due - now).as_secs());
        now = due;
    }
    assert_eq!(delays[..6], [1, 1, 1, 2, 4, 8]);
    assert_eq!(delays.last(), Some(&120));
}

#[test]
fn a_key_that_is_postponed_between_failures_still_backs_off() {
    let (mut schedule, mut now) = (Schedule::default(), Instant::now());
    schedule.add(1, Fresh, now);
    let mut delays = Vec::new();
    for result in [Err(Failure::new("test", "down")), Ok(Outcome::Postponed(SECOND))].iter().cycle().take(7) {
        assert_eq!(next(&mut schedule, 1, now), Some(1));
        schedule.finish(&1, result, now);
        let due = schedule.next_timer().unwrap();
        delays.push((due - now).as_millis());
        now = due;
    }
    assert_eq!(delays, [250, 1000, 500, 1000, 1000, 1000, 2000]);
}

#[test]
fn a_run_cancels_its_own_requeue_but_not_an_alarm() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    schedule.add_at(1, now + 5 * SECOND);
    schedule.add_at(1, now + 9 * SECOND);
    for result in [Outcome::RequeueAfter(SECOND), Outcome::Done] {
        schedule.add(1, Fresh, now);
        assert_eq!(next(&mut schedule, 1, now), Some(1));
        schedule.finish(&1, &Ok(result), now);
    }
    assert_eq!(schedule.next_timer(), Some(now + 5 * SECOND));
}

#[test]
fn an_alarm_wakes_the_queue_only_if_it_is_the_next() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    let alarms = [(1, 5), (1, 9), (2, 7), (2, 6), (2, 3), (2, 2), (1, 1)];
    let wakes = alarms.map(|(key, seconds)| schedule.add_at(key, now + seconds * SECOND));
    assert_eq!(wakes, [true, false, false, false, true, true, true]);
}

#[test]
fn a_worker_that_never_returns_fails_liveness() {
    let (queue, now) = (Queue::new("stuck"), Instant::now());
    queue.add("shop/web");
    queue.0.schedule.lock().start(1, now);
    assert_eq!(queue.condition(now + SECOND), Condition::Fine);
    let problem = "the stuck reconcile of shop/web has stood still for 600 s";
    assert_eq!(queue.condition(now + STUCK_AFTER), Condition::Dead(problem.to_owned()));
}

#[tokio::test]
async fn a_panic_is_counted_and_the_key_is_retried() {
    let (queue, cancel) = (Queue::new("panicky"), CancellationToken::new());
    let (runs, done) = (Arc::new(AtomicU32::new(0)), cancel.clone());
    queue.add("shop/web");
    let reconcile = move |_, _| {
        let (run, done) = (runs.fetch_add(1, Ordering::SeqCst), done.clone());
        async move {
            assert_ne!(run, 0, "the first run panics");
            done.cancel();
            Ok(Outcome::Done)
        }
    };
    queue.run(2, cancel, reconcile).await;
    let exposition = crate::metrics::render();
    assert!(exposition.contains(r#"controller_runtime_reconcile_panics_total{controller="panicky"} 1"#));
    assert!(
        exposition.contains(r#"controller_runtime_reconcile_total{controller="panicky",result="success"} 1"#)
    );
}

#[tokio::test]
async fn a_long_run_that_keeps_moving_passes_liveness() {
    let (queue, cancel) = (Queue::new("slow"), CancellationToken::new());
    let seen = Arc::new(Mutex::new(None));
    queue.add("shop/web");
    let reconcile = |_, _| {
        let (queue, done, seen) = (queue.clone(), cancel.clone(), seen.clone());
        async move {
            let overdue = Instant::now() + STUCK_AFTER;
            tokio::time::sleep(Duration::from_millis(2)).await;
            *seen.lock() = Some(queue.condition(overdue));
            done.cancel();
            Ok(Outcome::Done)
        }
    };
    queue.run(1, cancel.clone(), reconcile).await;
    assert_eq!(*seen.lock(), Some(Condition::Fine));
}
