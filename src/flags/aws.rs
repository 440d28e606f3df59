//! The flags that say how to reach AWS.

use std::time::Duration;

use albatross_aws::{Options, Service, Throttle};
use clap::Args;

use super::non_empty;
use super::syntax::{self, Pairs};

/// One use of `--aws-api-throttle`, by service ID.
type Throttles = Pairs<String, Option<Throttle>>;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "AWS")]
pub struct AwsFlags {
    /// The region. Unset: AWS_DEFAULT_REGION, AWS_REGION, then instance metadata
    #[arg(long, value_name = "REGION")]
    aws_region: Option<String>,
    /// The cluster's VPC. Unset: the one with --aws-vpc-tags, then instance metadata
    #[arg(long, value_name = "ID")]
    aws_vpc_id: Option<String>,
    /// Tags that exactly one VPC carries
    #[arg(long, value_name = "MAP", value_parser = syntax::map)]
    aws_vpc_tags: Vec<Pairs>,
    /// Attempts at one call, the first included
    #[arg(long, value_name = "INT", default_value = "10", value_parser = syntax::at_least_one)]
    aws_max_retries: u32,
    /// Endpoints, as SERVICE=URL
    #[arg(long, value_name = "MAP", value_parser = endpoints)]
    aws_api_endpoints: Vec<Pairs>,
    /// Rate limits, as SERVICE:REGEX=RATE:BURST. Naming a service replaces its built-in limits
    #[arg(long, value_name = "LIST", value_parser = throttles)]
    aws_api_throttle: Vec<Throttles>,
    /// How long after a write AWS's reads may still not show it
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = syntax::duration)]
    aws_read_lag: Duration,
}

impl AwsFlags {
    pub fn options(&self) -> Options {
        let endpoints = self.aws_api_endpoints.iter().flatten();
        Options {
            region: non_empty(&self.aws_region),
            vpc_id: non_empty(&self.aws_vpc_id),
            vpc_tags: self.aws_vpc_tags.concat().into_iter().collect(),
            max_attempts: self.aws_max_retries,
            endpoints: endpoints.filter_map(|(id, url)| Some((Service::from_id(id)?, url.clone()))).collect(),
            throttles: self
                .aws_api_throttle
                .iter()
                .flatten()
                .filter_map(|(_, limit)| limit.clone())
                .collect(),
            read_lag: self.aws_read_lag,
            ..Options::default()
        }
    }

    pub(super) fn notices(&self) -> impl Iterator<Item = String> {
        let endpoints = self.aws_api_endpoints.iter().flatten().map(|(id, _)| ("aws-api-endpoints", id));
        let throttles = self.aws_api_throttle.iter().flatten().map(|(id, _)| ("aws-api-throttle", id));
        endpoints.chain(throttles).filter(|(_, id)| Service::from_id(id).is_none()).map(|(flag, id)| {
            let known = Service::ALL.map(Service::id).join(", ");
            format!("--{flag} has no effect for {id:?}: albatross calls only {known}")
        })
    }
}

fn endpoints(text: &str) -> Result<Pairs, String> {
    let endpoints = syntax::map(text)?;
    match endpoints.iter().find(|(_, url)| !url::Url::parse(url).is_ok_and(|url| url.has_host())) {
        Some((id, url)) => Err(format!("{id}: {url:?} is not a URL with a scheme and a host")),
        None => Ok(endpoints),
    }
}

fn throttles(text: &str) -> Result<Throttles, String> {
    text.split(',').filter(|entry| !entry.is_empty()).map(throttle).collect()
}

fn throttle(entry: &str) -> Result<(String, Option<Throttle>), String> {
    let malformed =
        || format!("expected SERVICE:REGEX=RATE:BURST with both numbers above zero, not {entry:?}");
    let (calls, limit) = entry.rsplit_once('=').ok_or_else(malformed)?;
    let ((id, operations), (rate, burst)) =
        calls.split_once(':').zip(limit.split_once(':')).ok_or_else(malformed)?;
    let per_second =
        rate.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or_else(malformed)?;
    let burst = burst.parse().ok().filter(|burst| *burst > 0).ok_or_else(malformed)?;
    let operations = operations.parse().map_err(|_| format!("{operations:?} is not a regular expression"))?;
    Ok((
        id.to_owned(),
        Service::from_id(id).map(|service| Throttle { service, operations, per_second, burst }),
    ))
}
