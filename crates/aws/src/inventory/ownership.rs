//! Keeps a create from taking over someone else's resource.
//!
//! Creating a load balancer or a target group with the name and settings of one that exists succeeds,
//! and hands that one back. Only its tags tell whose it is.

use albatross_model::{StackId, Tags, tags};
use albatross_plan::{Op, Output};
use tokio::time::Instant;

use super::Inventory;
use super::apply::name_claimed_by;
use super::reread::Found;
use crate::client::Call;
use crate::patience::Patience;
use crate::write::subject;
use crate::{Error, ErrorClass};

impl Inventory {
    /// Stops a create whose name is known to be taken, before it can touch the holder.
    pub(super) async fn check_name_is_free(&self, id: &StackId, op: &Op) -> Result<(), Error> {
        let Some(name) = name_claimed_by(op).filter(|name| self.state().is_taken(name)) else {
            return Ok(());
        };
        let call = Call::elb(op.action(), subject(op));
        match self.look_up(&name).await? {
            Some(found) => Err(self.taken(id, &found, call.error(ErrorClass::Stale, "it already exists"))),
            None => Ok(()),
        }
    }

    pub(super) async fn check_is_ours(&self, id: &StackId, op: &Op, made: &Output) -> Result<(), Error> {
        if name_claimed_by(op).is_none() {
            return Ok(());
        }
        let mut patience = Patience::after(Some(Instant::now()), self.lag());
        let tags = loop {
            let read = self.aws().tags_of(std::slice::from_ref(&made.id)).await;
            match read.map_err(|error| Error { may_have_landed: true, ..error })?.remove(&made.id) {
                // Too new for reads to show, so it is the one just made.
                None => return Ok(()),
                Some(tags) if tags.is_empty() && patience.wait().await => {}
                Some(tags) => break tags,
            }
        };
        if self.is_of(id, &tags) {
            return Ok(());
        }
        if StackId::from_tags(&tags, self.cluster()).is_none() {
            self.state().strangers.insert(made.id.as_str().into());
        }
        let error = Call::elb(op.action(), subject(op)).error(ErrorClass::Refused, "");
        Err(self.taken(id, &Found { arn: made.id.clone(), tags, was_unknown: false }, error))
    }

    /// AWS has refused a create as a duplicate. Finds out of what.
    pub(super) async fn explain_duplicate(&self, id: &StackId, op: &Op, error: Error) -> Error {
        let found = match (op, name_claimed_by(op)) {
            (_, Some(name)) => self.look_up(&name).await,
            (Op::CreateSecurityGroup { spec }, _) => {
                let groups = self.aws().security_groups_where(&[("group-name", &spec.name)]).await;
                let group = groups.map(|groups| {
                    groups.into_iter().find(|group| !group.tags.is_empty() || !error.may_have_landed)
                });
                group.map(|group| group.map(|it| Found { arn: it.id, tags: it.tags, was_unknown: true }))
            }
            _ => return error,
        };
        match found {
            Ok(Some(found)) => self.taken(id, &found, error),
            _ => error,
        }
    }

    fn is_of(&self, id: &StackId, tags: &Tags) -> bool {
        StackId::from_tags(tags, self.cluster()).as_ref() == Some(id)
    }

    /// `error` stands if the holder of the name is this stack's, which the next plan will see.
    fn taken(&self, id: &StackId, holder: &Found, error: Error) -> Error {
        let is_ours = self.is_of(id, &holder.tags);
        if is_ours && (holder.was_unknown || self.state().stack(id).doubt.is_none()) {
            return error;
        }
        let owner = match (StackId::from_tags(&holder.tags, self.cluster()), holder.tags.get(tags::CLUSTER)) {
            _ if is_ours => "is this stack's own and is still needed".to_owned(),
            (Some(stack), _) => format!("belongs to {stack}"),
            (None, Some(cluster)) if cluster != self.cluster() => format!("belongs to cluster {cluster}"),
            (None, _) => "is not tagged as this stack's".to_owned(),
        };
        let message = format!(
            "the name is taken by {}, which {owner}, so it is left alone. Choose another name, or delete that one",
            holder.arn
        );
        Error { class: ErrorClass::Refused, message, ..error }
    }
}
