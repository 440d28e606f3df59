//! Finding the security groups that a model names but does not own.

use albatross_model::facts::{Missing, Needs, Query};
use albatross_model::{Facts, Settings};
use itertools::Itertools;

use crate::{Fault, Stop};

/// The IDs of the groups with these IDs or `Name` tags: first those given by ID, then the others.
pub fn listed(facts: &Facts, wanted: &[String]) -> Result<Vec<String>, Stop> {
    let (mut ids, mut needs) = (Vec::new(), Needs::new());
    for item in wanted.iter().sorted_by_key(|item| !item.starts_with("sg-")) {
        let query = match item.starts_with("sg-") {
            true => Query::SecurityGroupWithId(item.clone()),
            false => Query::SecurityGroupsNamed(item.clone()),
        };
        match facts.ids(query) {
            Ok([]) => {
                let cause = format!("no security group has the ID or Name tag {item:?}");
                return Err(
                    Fault::new(cause, "give a group's ID, or its Name tag (not its group name)").into()
                );
            }
            Ok(found) => ids.extend_from_slice(found),
            Err(Missing::Unanswered(query)) => needs.extend([query]),
            Err(refused) => return Err(refused.into()),
        }
    }
    if needs.is_empty() { Ok(ids.into_iter().unique().collect()) } else { Err(Stop::Needs(needs)) }
}

/// The ID of the shared backend group. Asking may create it, so ask only for a model that is sound.
pub fn backend(settings: &Settings, facts: &Facts) -> Result<String, Stop> {
    if let Some(id) = &settings.backend_security_group {
        return Ok(id.clone());
    }
    facts.ids(Query::BackendSecurityGroup)?.first().cloned().ok_or_else(|| {
        Fault::new(
            "the shared backend security group does not exist",
            "name one with --backend-security-group",
        )
        .into()
    })
}
