//! albatross's own annotations, which steer what may happen to a stack.

use albatross_model::Discovery;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::{Annotations, List, OneOf, annotation_table};
use crate::ingress::sharing;
use crate::{Fault, ObjectKind, Problem, Report, Severity};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Retain,
}

/// The load balancers that an Ingress's status lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Address {
    #[default]
    All,
    FrontendNlb,
}

const OWNERS: &str = "Ingress, IngressClass, Service, Gateway, GlobalAccelerator";
const MEMBERS: &str = "Ingress, IngressClass, Service, Gateway, route, GlobalAccelerator";

annotation_table! {
    /// The annotations under `albatross/`.
    TABLE, owns ["albatross/"];
    "albatross/" {
        ALLOW_REPLACEMENT: bool = "allow-replacement", MEMBERS,
            "Consents to a change that is held, such as replacing the load balancer, or deleting it after its last member moved away.",
            default "false";
        PAUSED: bool = "paused", MEMBERS,
            "Stops changes to the load balancer. Its targets keep following the Pods.", default "false";
        DELETION_POLICY: OneOf<DeletionPolicy> = "deletion-policy", OWNERS,
            "With `retain`, the load balancer stays when its owner goes.", default "delete";
        ALLOW_UNAUTHENTICATED_HTTP: bool = "allow-unauthenticated-http", "Ingress, route",
            "HTTP ports forward without the sign-in or the token check that HTTPS ports ask for.",
            default "false";
        IMPORT_TLS: bool = "import-tls", "Ingress, IngressClass",
            "Serves the Secrets of `spec.tls`, by importing them into ACM. It needs `--import-tls-secrets`.",
            otherwise "only where discovery finds no certificate";
        CERTIFICATE_DISCOVERY: OneOf<Discovery> = "certificate-discovery", "Ingress, IngressClass",
            "Which of the certificates in ACM that cover a host it gets.", otherwise "`--certificate-discovery`";
        ADDRESS: OneOf<Address> = "address", "Ingress",
            "With `frontend-nlb`, the status lists only the frontend NLB, so that external-dns publishes that.",
            default "all";
        SHARE_HOSTS_WITH: List = "share-hosts-with", "Ingress",
            "The namespaces that may add rules for its hosts where [hosts have owners](sharing.md#hosts-have-owners). `*` is all.";
        STATUS: String = "status", "Ingress", "Written by the controller: the Ingress's [state](status.md).",
            otherwise "";
    }
}

/// A value that cannot be read counts as the cautious one: no consent, paused, retained, authenticated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Controls {
    pub allow_replacement: bool,
    pub paused: bool,
    pub deletion_policy: DeletionPolicy,
    pub allow_unauthenticated_http: bool,
    pub address: Address,
    /// Warnings only. A build of the object reports these too.
    pub problems: Vec<Problem>,
}

impl Controls {
    pub fn read(kind: ObjectKind, metadata: &ObjectMeta) -> Self {
        let report = Report::default();
        let own = Annotations::new(kind, metadata, &report);
        if kind != ObjectKind::IngressClass {
            let of_classes =
                metadata.annotations.iter().flatten().filter(|(key, _)| sharing::TABLE.row(key).is_some());
            for (key, _) in of_classes {
                own.dismiss(
                    key,
                    Fault::new("it has no effect here", "have an administrator set it on the IngressClass"),
                );
            }
            own.warn_of_unknown(&TABLE);
        }
        let allow_replacement = own.get(&ALLOW_REPLACEMENT).unwrap_or(false);
        let paused = own.get(&PAUSED).unwrap_or(own.has(&PAUSED));
        let cautious =
            if own.has(&DELETION_POLICY) { DeletionPolicy::Retain } else { DeletionPolicy::Delete };
        let deletion_policy = own.get(&DELETION_POLICY).unwrap_or(cautious);
        let allow_unauthenticated_http = own.get(&ALLOW_UNAUTHENTICATED_HTTP).unwrap_or(false);
        let address = own.get(&ADDRESS).unwrap_or_default();
        let mut problems = report.into_problems();
        for problem in problems.iter_mut().filter(|problem| problem.is_refusal()) {
            problem.severity = Severity::Warning;
            problem.cause += ", so the value that changes least is assumed";
        }
        Self { allow_replacement, paused, deletion_policy, allow_unauthenticated_http, address, problems }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: [(&str, &str); 3]) -> Controls {
        let annotations = pairs.map(|(name, value)| (format!("albatross/{name}"), value.to_owned()));
        Controls::read(
            ObjectKind::Service,
            &ObjectMeta { annotations: Some(annotations.into()), ..<_>::default() },
        )
    }

    #[test]
    fn each_control_is_read() {
        assert_eq!(
            read([("allow-replacement", "true"), ("paused", "true"), ("deletion-policy", "retain")]),
            Controls {
                allow_replacement: true,
                paused: true,
                deletion_policy: DeletionPolicy::Retain,
                ..Controls::default()
            }
        );
        let off = read([("allow-replacement", "false"), ("paused", "false"), ("deletion-policy", "delete")]);
        assert_eq!(off, Controls::default());
        assert_eq!(Controls::read(ObjectKind::Ingress, &ObjectMeta::default()), off);
    }

    #[test]
    fn a_mistyped_value_gives_no_consent_pauses_and_retains() {
        let read = read([("allow-replacement", "yes"), ("paused", "yes"), ("deletion-policy", "Keep")]);
        assert_eq!(
            (read.allow_replacement, read.paused, read.deletion_policy),
            (false, true, DeletionPolicy::Retain)
        );
        assert_eq!(
            read.problems.iter().map(|problem| problem.severity).collect::<Vec<_>>(),
            [Severity::Warning; 3]
        );
    }

    #[test]
    fn a_mistyped_key_gets_the_real_one_as_a_hint() {
        let read = read([("pause", "true"), ("allow-replacement", "true"), ("deletion-policy", "delete")]);
        assert_eq!(read.problems[0].fix, "did you mean albatross/paused?");
    }
}
