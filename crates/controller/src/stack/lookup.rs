//! Answers a builder's queries until it can finish. Nothing is written.

use std::collections::BTreeSet;

use albatross_aws::CloudFacts;
use albatross_model::facts::{Answer, Needs, Query};
use albatross_model::{Facts, ObjectName, StackId};
use futures::future::try_join_all;

use super::secrets::Secrets;
use super::{Stage, Trouble};

/// Stands for the shared backend security group until there is one.
pub const FUTURE_BACKEND_GROUP: &str = "(the new backend security group)";

pub(crate) struct Lookup<'a> {
    stack: &'a StackId,
    cloud: &'a CloudFacts,
    secrets: &'a Secrets,
    facts: Facts,
}

impl<'a> Lookup<'a> {
    pub fn new(stack: &'a StackId, vpc_id: &str, cloud: &'a CloudFacts, secrets: &'a Secrets) -> Self {
        Self { stack, cloud, secrets, facts: Facts::new(vpc_id) }
    }

    pub async fn finish<T>(&mut self, build: impl Fn(&Facts) -> Result<T, Needs>) -> Result<T, Trouble> {
        loop {
            let needs = match build(&self.facts) {
                Ok(built) => return Ok(built),
                Err(needs) => needs,
            };
            let answers = try_join_all(needs.iter().map(|query| self.answer(query))).await?;
            for (query, answer) in needs.into_iter().zip(answers) {
                self.facts.insert(query, answer);
            }
        }
    }

    async fn answer(&self, query: &Query) -> Result<Answer, Trouble> {
        let answer = match query {
            Query::Secret(name) => return self.secrets.answer(self.stack, name).await,
            Query::BackendSecurityGroup => (self.cloud.find_backend_security_group().await)
                .map(|id| Answer::Ids(vec![id.unwrap_or_else(|| FUTURE_BACKEND_GROUP.to_owned())])),
            _ => self.cloud.answer(query).await,
        };
        answer.map_err(|error| Trouble::aws(Stage::Build, &error))
    }

    /// The ID that builds have been given for the shared backend group, if any asked.
    pub fn backend_group(&self) -> Option<&str> {
        self.facts.ids(Query::BackendSecurityGroup).ok()?.first().map(String::as_str)
    }

    pub fn set_backend_group(&mut self, answer: Answer) {
        self.facts.insert(Query::BackendSecurityGroup, answer);
    }

    pub fn queries(&self) -> BTreeSet<Query> {
        self.facts.queries().cloned().collect()
    }

    /// The Secrets that builds have asked for.
    pub fn secrets(&self) -> BTreeSet<ObjectName> {
        let named = |query: &Query| if let Query::Secret(name) = query { Some(name.clone()) } else { None };
        self.facts.queries().filter_map(named).collect()
    }
}
