//! Quotas, and bounds on the ports and on the length of annotations. Most values are copied for each port, so
//! without these a small Service could take much memory.

use albatross_model::{Model, Quota};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Service;

use super::keys::{ACTIONS, SOURCE_RANGES, SSL_CERT, TAGS};
use super::{Builder, TABLE, annotations_of, ports_of};
use crate::annotations::Annotations;
use crate::{Fault, quotas};

const MAX_LISTENERS: usize = 50;
const KIB: usize = 1024;

/// Each is well above the longest value that AWS accepts.
fn limit(row_key: &str) -> usize {
    if row_key == SOURCE_RANGES.as_str() {
        128 * KIB
    } else if [SSL_CERT.as_str(), TAGS.as_str(), ACTIONS.as_str()].contains(&row_key) {
        32 * KIB
    } else {
        4 * KIB
    }
}

/// Refuses too many ports, and each known annotation that is too long to be worth parsing. Returns whether
/// all fits.
pub(super) fn check(service: &Service, own: &Annotations) -> bool {
    let listeners = ports_of(service).iter().map(|port| port.port).unique().count();
    let mut all_fit = listeners <= MAX_LISTENERS;
    if !all_fit {
        let cause = format!("it has {listeners} ports, and an NLB has at most {MAX_LISTENERS} listeners");
        own.report.refuse(own.object.at("spec.ports"), Fault::new(cause, "split the Service"));
    }
    for (key, value) in annotations_of(service) {
        if let Some(limit) = TABLE.row(key).map(|row| limit(row.key)).filter(|limit| value.len() > *limit) {
            let cause = format!("it has {} bytes, which is more than AWS can take", value.len());
            own.report
                .refuse(own.place_of(key), Fault::new(cause, format!("shorten it to {limit} or fewer")));
            all_fit = false;
        }
    }
    all_fit
}

impl Builder<'_> {
    pub(super) fn check_quotas(&self, model: &Model) {
        for (quota, wanted) in quotas::demands(model) {
            let place = || match quota {
                Quota::Certificates(_) => self.own.place(&SSL_CERT),
                Quota::InboundRules => self.own.object.at("spec.loadBalancerSourceRanges"),
                Quota::Listeners(_) | Quota::Rules | Quota::TargetGroups | Quota::Targets => {
                    self.own.object.at("spec.ports")
                }
            };
            match self
                .own
                .report
                .take(quotas::exceeded(self.facts, self.live, quota, wanted), place)
                .flatten()
            {
                Some(bound) if bound.is_assumed => self.own.report.warn(place(), bound.fault),
                Some(bound) => self.own.report.refuse(place(), bound.fault),
                None => {}
            }
        }
    }
}
