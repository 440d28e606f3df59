//! The ACM certificates that discovery may use.

use albatross_model::facts::IssuedCertificate;
use aws_sdk_acm::types as acm;
use futures::future::try_join_all;
use itertools::Itertools;

use super::CloudFacts;
use crate::client::{Call, pages};
use crate::describe::if_found;
use crate::{Error, Service};

const PAGE: i32 = 1000;

impl CloudFacts {
    pub(super) async fn certificates(&self) -> Result<Vec<IssuedCertificate>, Error> {
        let aws = &self.0.aws;
        // Left to itself, ACM lists only RSA 2048.
        let key_types =
            acm::KeyAlgorithm::values().iter().map(|name| acm::KeyAlgorithm::from(*name)).collect();
        let request = &(aws.acm().list_certificates())
            .certificate_statuses(acm::CertificateStatus::Issued)
            .includes(acm::Filters::builder().set_key_types(Some(key_types)).build())
            .max_items(PAGE);
        let summaries = pages(|token| async move {
            let send = || request.clone().set_next_token(token.clone()).send();
            let page = aws.call(Call::new(Service::Acm, "ListCertificates", ""), send).await?;
            Ok((page.certificate_summary_list.unwrap_or_default(), page.next_token))
        });
        let usable =
            try_join_all(summaries.await?.into_iter().map(|summary| self.if_usable(summary))).await?;
        Ok(usable.into_iter().flatten().sorted_by(|a, b| a.arn.cmp(&b.arn)).collect())
    }

    /// Describes a certificate only if the listing leaves out its authority or some of its names.
    async fn if_usable(&self, summary: acm::CertificateSummary) -> Result<Option<IssuedCertificate>, Error> {
        let aws = &self.0.aws;
        let Some(arn) = summary.certificate_arn else { return Ok(None) };
        let authorities = &aws.settings().allowed_certificate_authorities;
        let is_allowed = if authorities.is_empty() {
            Some(true)
        } else {
            self.0.allowed_certificates.lock().get(&arn).copied()
        };
        let has_all_names = summary.has_additional_subject_alternative_names != Some(true);
        match (is_allowed, summary.subject_alternative_name_summaries) {
            (Some(false), _) => return Ok(None),
            (Some(true), Some(names)) if has_all_names => return Ok(Some(IssuedCertificate { arn, names })),
            _ => {}
        }
        let send = || aws.acm().describe_certificate().certificate_arn(&arn).send();
        let reply = if_found(aws.call(Call::new(Service::Acm, "DescribeCertificate", &arn), send).await)?;
        let Some(detail) = reply.and_then(|reply| reply.certificate) else { return Ok(None) };
        let is_allowed = authorities.is_empty()
            || detail.certificate_authority_arn.is_some_and(|it| authorities.contains(&it));
        self.0.allowed_certificates.lock().insert(arn.clone(), is_allowed);
        let names = detail.subject_alternative_names.unwrap_or_default();
        Ok(is_allowed.then_some(IssuedCertificate { arn, names }))
    }
}
