//! The Security Token Service.

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Context, actions, is_made_of, request};
use crate::account::{ACCOUNT_ID, Account, digest};
use crate::error::{Result, require};

actions! {
    malformed: "ValidationError",
    unknown: "InvalidAction",
    "AssumeRole" => assume_role,
    "GetCallerIdentity" => caller_identity,
}

/// All sessions of a role share an access key, so none needs to be remembered.
fn access_key(role_arn: &str) -> String {
    format!("ASIA{:016X}", digest(role_arn))
}

pub(crate) fn role_of(account: &Account, key: &str) -> Option<String> {
    account.roles.keys().find(|arn| access_key(arn) == key).cloned()
}

fn session_arn(role_arn: &str, session: &str) -> String {
    format!(
        "arn:aws:sts::{ACCOUNT_ID}:assumed-role/{}/{session}",
        role_arn.rsplit('/').next().unwrap_or_default()
    )
}

request!(AssumeRole {
    role_arn: String,
    role_session_name: String,
    external_id: Option<String>,
    duration_seconds: Option<u32>,
});

fn assume_role(cx: &mut Context, request: AssumeRole) -> Result<Value> {
    let (arn, session) = (&request.role_arn, &request.role_session_name);
    require!(
        is_made_of(session, 2..=64, "_+=,.@-"),
        "ValidationError",
        "The role session name '{session}' is not valid"
    );
    let seconds = request.duration_seconds.unwrap_or(3600);
    require!(
        (900..=43_200).contains(&seconds),
        "ValidationError",
        "DurationSeconds must be between 900 and 43200"
    );
    require!(
        cx.account
            .roles
            .get(arn)
            .is_some_and(|role| role.external_id.is_none() || role.external_id == request.external_id),
        "AccessDenied",
        "User: {} is not authorized to perform: sts:AssumeRole on resource: {arn}",
        session_arn("controller", "session")
    );
    let key = access_key(arn);
    Ok(json!({
        "AssumedRoleUser": { "Arn": session_arn(arn, session), "AssumedRoleId": format!("{key}:{session}") },
        "Credentials": {
            "AccessKeyId": key,
            "SecretAccessKey": "simulated",
            "SessionToken": "simulated",
            "Expiration": format!("{:.0}", Timestamp::now() + SignedDuration::from_secs(seconds.into())),
        },
    }))
}

fn caller_identity(cx: &mut Context, _: IgnoredAny) -> Result<Value> {
    let arn = session_arn(cx.role.as_deref().unwrap_or("controller"), "session");
    Ok(json!({ "Account": ACCOUNT_ID, "Arn": arn, "UserId": "session" }))
}
