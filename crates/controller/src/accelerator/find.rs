//! Finds an object's accelerator: by the ARN in its status, and else by its tags.

use std::collections::BTreeSet;

use albatross_api::accelerator::GlobalAccelerator;
use albatross_aws::{Aws, Error};
use albatross_model::accelerator::{Home, LiveAccelerator};
use albatross_model::{ObjectName, tags};
use futures::future::try_join_all;

pub fn home(aws: &Aws) -> Home<'_> {
    Home { cluster: &aws.settings().cluster_name, region: aws.region() }
}

#[derive(Default)]
pub(super) struct Search {
    /// With its listeners.
    pub live: Option<LiveAccelerator>,
    /// The status names an accelerator whose tags are not this object's.
    pub is_anothers: bool,
}

/// The cluster's accelerators, each with its tags and the object that it was made for.
pub async fn of_cluster(aws: &Aws) -> Result<Vec<(ObjectName, LiveAccelerator)>, Error> {
    with_owners(aws, aws.accelerators().await?).await
}

async fn with_owners(
    aws: &Aws,
    all: Vec<LiveAccelerator>,
) -> Result<Vec<(ObjectName, LiveAccelerator)>, Error> {
    let tagged = try_join_all(all.into_iter().map(|one| aws.with_accelerator_tags(one))).await?;
    Ok(tagged.into_iter().flatten().filter_map(|one| Some((home(aws).owner(&one.spec.tags)?, one))).collect())
}

/// `known` is the ARN that it was last seen with.
pub(super) async fn find(
    aws: &Aws,
    object: &GlobalAccelerator,
    known: Option<&str>,
) -> Result<Search, Error> {
    let (name, mut all, mut search) =
        (ObjectName::of(&object.metadata), aws.accelerators().await?, Search::default());
    if let Some(arn) = known {
        let listed = all.extract_if(.., |one| one.arn == arn).next();
        let named = if listed.is_some() { listed } else { aws.accelerator(arn).await? };
        if let Some(named) = named {
            let tagged = aws.with_accelerator_tags(named).await?;
            search.is_anothers =
                tagged.as_ref().is_some_and(|one| home(aws).owner(&one.spec.tags).as_ref() != Some(&name));
            search.live = tagged.filter(|_| !search.is_anothers);
        }
    }
    let is_deleting = object.metadata.deletion_timestamp.is_some();
    if search.live.is_none() {
        let mut own = with_owners(aws, all).await?;
        own.retain(|(owner, one)| {
            *owner == name && !(is_deleting && one.spec.tags.contains_key(tags::RETAINED))
        });
        search.live = own.into_iter().map(|(_, one)| one).min_by_key(|one| !one.is_enabled);
    }
    if let Some(live) = search.live.take() {
        search.live = Some(aws.with_accelerator_listeners(live).await?);
    }
    Ok(search)
}

/// Whether it seems to be that of a cluster with the same name: all its endpoints are among the `foreign` load balancers.
pub fn serves_another_vpc(live: &LiveAccelerator, foreign: &BTreeSet<String>) -> bool {
    live.spec.endpoint_ids().next().is_some() && live.spec.endpoint_ids().all(|id| foreign.contains(id))
}
