//! Which buckets a call draws on.

use tokio::time::Instant;

use super::bucket::Bucket;
use crate::{SCAN_TIME_PER_CALL, Service, Throttle};

/// The operations that one of AWS's documented buckets counts.
#[derive(Clone, Copy, Debug)]
enum Operations {
    Named(&'static [&'static str]),
    /// Writes that no bucket earlier in the table counts.
    OtherWrites,
    Reads,
    All,
}

/// Service, operations, calls a second and burst. The most specific come first. AWS gives two limits
/// for ELBv2's reads; the lower equals the account's, and [`Bucket`] finds out if the higher holds.
const DOCUMENTED: [(Service, Operations, f64, f64); 22] = {
    use Operations::{All, Named, OtherWrites, Reads};
    use Service::{Acm, Ec2, Elb, GlobalAccelerator, Route53, WafRegional, Wafv2};
    const ASSOCIATE: Operations = Named(&["AssociateWebACL", "DisassociateWebACL"]);
    const LOOK_UP: Operations = Named(&["GetWebACLForResource"]);
    [
        (Elb, Named(&["CreateLoadBalancer", "SetSubnets"]), 0.2, 10.0),
        (Elb, Named(&["RegisterTargets", "DeregisterTargets"]), 4.0, 20.0),
        (Elb, Named(&["DescribeTrustStores"]), 10.0, 40.0),
        (Elb, OtherWrites, 3.0, 20.0),
        (Elb, All, 10.0, 40.0),
        (Ec2, Named(&["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress"]), 5.0, 50.0),
        (Ec2, Named(&["CreateTags", "DeleteTags"]), 10.0, 100.0),
        (Ec2, OtherWrites, 5.0, 50.0),
        (Ec2, Reads, 20.0, 100.0),
        (Acm, Named(&["ListCertificates"]), 8.0, 8.0),
        (Acm, Named(&["DescribeCertificate"]), 10.0, 10.0),
        (Acm, Named(&["GetCertificate"]), 10.0, 10.0),
        (Acm, Named(&["ListTagsForCertificate"]), 10.0, 10.0),
        (Acm, Named(&["ImportCertificate"]), 1.0, 1.0),
        (Acm, Named(&["RequestCertificate"]), 5.0, 5.0),
        (Acm, Named(&["DeleteCertificate"]), 10.0, 10.0),
        (Route53, All, 5.0, 5.0),
        (Wafv2, ASSOCIATE, 0.5, 1.0),
        (Wafv2, LOOK_UP, 1.0, 1.0),
        (WafRegional, ASSOCIATE, 0.5, 1.0),
        (WafRegional, LOOK_UP, 1.0, 1.0),
        // AWS documents no limit for it, so this is a start from which throttling teaches.
        (GlobalAccelerator, All, 10.0, 40.0),
    ]
};

/// How many calls may go at once under the drift scan's budget.
const SCAN_BURST: f64 = 10.0;

/// AWS's documented buckets, followed by the user's, and then by the drift scan's budget.
#[derive(Debug)]
pub(super) struct Limits {
    pub given: Vec<Throttle>,
    pub keeps_scan_budget: bool,
}

impl Limits {
    pub fn buckets(&self, now: Instant) -> Vec<Bucket> {
        let documented = DOCUMENTED.iter().map(|&(_, _, rate, burst)| Bucket::documented(rate, burst, now));
        let given = self.given.iter().map(|limit| Bucket::fixed(limit.per_second, limit.burst.into(), now));
        let budget = Bucket::fixed(SCAN_TIME_PER_CALL.as_secs_f64().recip(), SCAN_BURST, now);
        documented.chain(given).chain([budget]).collect()
    }

    /// The indexes, among [`Self::buckets`], of those that count this call.
    pub fn of(&self, service: Service, action: &str, is_write: bool) -> Vec<usize> {
        let mut found = self.of_service(service, action, is_write);
        found.extend(self.keeps_scan_budget.then_some(DOCUMENTED.len() + self.given.len()));
        found
    }

    fn of_service(&self, service: Service, action: &str, is_write: bool) -> Vec<usize> {
        if self.given.iter().any(|limit| limit.service == service) {
            let counts = |limit: &Throttle| limit.service == service && limit.operations.is_match(action);
            let given = (DOCUMENTED.len()..).zip(&self.given);
            return given.filter(|(_, limit)| counts(limit)).map(|(index, _)| index).collect();
        }
        let mut found = Vec::new();
        for (index, (_, operations, ..)) in DOCUMENTED.iter().enumerate().filter(|(_, row)| row.0 == service)
        {
            let counts = match operations {
                Operations::Named(names) => names.contains(&action),
                Operations::OtherWrites => is_write && found.is_empty(),
                Operations::Reads => !is_write,
                Operations::All => true,
            };
            if counts {
                found.push(index);
            }
        }
        found
    }
}
