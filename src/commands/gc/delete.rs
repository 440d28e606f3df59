//! Deletes in dependency order, and waits for AWS to release what was in use.

use std::io;
use std::time::{Duration, Instant};

use albatross_aws::{Aws, Error, ErrorClass, Survey};
use albatross_model::Source;
use albatross_plan::Op;
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;

use super::select::{Item, Kind, State, describe_rule, resource_with};
use crate::terminal::{self, printable};

const PAUSE: Duration = Duration::from_secs(2);

/// Leaves every item that was found either deleted or blocked, and shows each as that is settled.
pub async fn all(
    aws: &Aws,
    survey: &Survey,
    items: &mut [Item],
    timeout: Duration,
    show: impl Fn(&Item) -> io::Result<()>,
) -> io::Result<()> {
    let mut first_round_ended: Option<Instant> = None;
    loop {
        let is_last_round = first_round_ended.is_some_and(|at| at.elapsed() >= timeout);
        for index in (0..items.len()).filter(|index| items[*index].state == State::Found).collect_vec() {
            let item = &items[index];
            let Some(delete) = &item.delete else { continue };
            let deleted = aws.write(delete).or_else(|error| aws.look_behind(error, None).map(Err));
            let blocker = match deleted.await {
                Err(error) if is_gone(&error) => None,
                Err(error) if error.class == ErrorClass::InUse => {
                    match lasting_blocker(survey, items, item) {
                        Some(blocker) => Some(blocker),
                        None if is_last_round => Some(present_blocker(aws, item, &error).await),
                        None => {
                            if first_round_ended.is_none() {
                                let blocker = present_blocker(aws, item, &error).await;
                                terminal::diagnose(&printable(&format!(
                                    "waiting for {} {}: {blocker}",
                                    item.kind, item.name
                                )));
                            }
                            continue;
                        }
                    }
                }
                outcome => outcome.err().map(|error| error.to_string()),
            };
            let item = &mut items[index];
            item.state = if blocker.is_some() { State::Blocked } else { State::Deleted };
            item.because = blocker;
            show(item)?;
        }
        if items.iter().all(|item| item.state != State::Found) {
            return Ok(());
        }
        first_round_ended.get_or_insert_with(Instant::now);
        tokio::time::sleep(PAUSE.min(timeout)).await;
    }
}

fn is_gone(error: &Error) -> bool {
    error.class == ErrorClass::NotFound || error.code == "InvalidPermission.NotFound"
}

/// What holds an item that no waiting will remove.
fn lasting_blocker(survey: &Survey, items: &[Item], item: &Item) -> Option<String> {
    let users = resource_with(survey, &item.id).map(|one| one.users.as_slice()).unwrap_or_default();
    if let Some(user) = items.iter().find(|one| one.state == State::Blocked && users.contains(&one.id)) {
        return Some(format!("load balancer {} could not be deleted, and uses it", user.name));
    }
    let going = || items.iter().filter(|one| matches!(one.state, State::Found | State::Deleted));
    let naming = survey.rules.iter().filter(|rule| rule.permission.source == Source::Group(item.id.clone()));
    let lasting = naming.filter(|rule| {
        !going().any(|one| match &one.delete {
            Some(Op::RevokeIngress { id, permissions }) => {
                *id == rule.group && permissions.contains(&rule.permission)
            }
            _ => one.id == rule.group,
        })
    });
    let rules = lasting.map(describe_rule).join(", ");
    (!rules.is_empty())
        .then(|| format!("a rule that gc leaves alone names it: {rules}. Revoke that, and run gc again"))
}

async fn present_blocker(aws: &Aws, item: &Item, refusal: &Error) -> String {
    let interfaces = match item.kind {
        Kind::SecurityGroup => aws.interfaces_with(&item.id).await.unwrap_or_default(),
        _ => Vec::new(),
    };
    if interfaces.is_empty() {
        format!("AWS says that it is in use ({})", refusal.code)
    } else {
        format!("it is attached to {}", interfaces.join(", "))
    }
}
