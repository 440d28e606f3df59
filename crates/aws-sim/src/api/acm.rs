//! Certificate Manager.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};
use x509_parser::extensions::GeneralName;

use super::{Context, actions, page, request};
use crate::account::{Account, Certificate};
use crate::error::{ApiError, Result, require};
use crate::scene::CertificateSpec;

actions! {
    malformed: "ValidationException",
    unknown: "UnknownOperationException",
    "ImportCertificate" => import,
    "ListCertificates" => list,
    "DescribeCertificate" => describe,
    "ListTagsForCertificate" => list_tags,
    "DeleteCertificate" => delete,
}

/// A summary lists no more names than this.
const SUMMARY_NAMES: usize = 100;

request!(Import { certificate: String });

fn import(cx: &mut Context, request: Import) -> Result<Value> {
    let domains = STANDARD.decode(request.certificate).ok().and_then(|pem| domains_in(&pem));
    let domains =
        domains.ok_or_else(|| ApiError::new("ValidationException", "The certificate could not be parsed"))?;
    let spec = CertificateSpec { domains, ..CertificateSpec::new(&[]) };
    Ok(json!({ "CertificateArn": cx.account.add_certificate(Certificate { spec, imported: true }) }))
}

fn domains_in(pem: &[u8]) -> Option<Vec<String>> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem).ok()?;
    let certificate = pem.parse_x509().ok()?;
    let subject = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
    let alternatives =
        certificate.subject_alternative_name().ok()?.into_iter().flat_map(|it| &it.value.general_names);
    let alternatives = alternatives.filter_map(|name| match name {
        GeneralName::DNSName(name) if subject != Some(name) => Some(*name),
        _ => None,
    });
    Some(subject.into_iter().chain(alternatives).map(str::to_owned).collect())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Includes {
    key_types: Option<Vec<String>>,
}

request!(List {
    #[serde(default)]
    certificate_statuses: Vec<String>,
    includes: Option<Includes>,
    next_token: Option<String>,
    max_items: Option<usize>,
});

fn list(cx: &mut Context, request: List) -> Result<Value> {
    let size = request.max_items.unwrap_or(1000);
    require!(
        (1..=1000).contains(&size),
        "ValidationException",
        "MaxItems '{size}' must be between 1 and 1000"
    );
    let key_types = request.includes.and_then(|it| it.key_types).unwrap_or_else(|| vec!["RSA_2048".into()]);
    let statuses = request.certificate_statuses;
    let found = cx.account.certificates.iter().filter(|(_, Certificate { spec, .. })| {
        key_types.contains(&spec.key_algorithm) && (statuses.is_empty() || statuses.contains(&spec.status))
    });
    let (found, next) = page(found.map(|it| (it.0, it)), request.next_token.as_deref(), size);
    let summaries = found.into_iter().map(|(arn, certificate)| {
        let domains = &certificate.spec.domains;
        let mut summary = render(arn, certificate);
        summary["SubjectAlternativeNameSummaries"] = domains.iter().take(SUMMARY_NAMES).cloned().collect();
        summary["HasAdditionalSubjectAlternativeNames"] = (domains.len() > SUMMARY_NAMES).into();
        summary
    });
    Ok(json!({ "CertificateSummaryList": summaries.collect::<Value>(), "NextToken": next }))
}

request!(ByArn { certificate_arn: String });

fn find<'a>(account: &'a Account, arn: &str) -> Result<&'a Certificate> {
    let missing = || ApiError::new("ResourceNotFoundException", format!("Could not find certificate {arn}."));
    account.certificates.get(arn).ok_or_else(missing)
}

fn users<'a>(account: &'a Account, arn: &String) -> Vec<&'a String> {
    let users = account.load_balancers.values().filter(|balancer| {
        balancer
            .listeners
            .iter()
            .any(|it| it.certificates.contains(arn) || it.default_certificate.as_ref() == Some(arn))
    });
    users.map(|balancer| &balancer.arn).collect()
}

fn describe(cx: &mut Context, ByArn { certificate_arn: arn }: ByArn) -> Result<Value> {
    let certificate = find(cx.account, &arn)?;
    let mut detail = render(&arn, certificate);
    detail["SubjectAlternativeNames"] = json!(certificate.spec.domains);
    detail["CertificateAuthorityArn"] = json!(certificate.spec.authority_arn);
    detail["InUseBy"] = json!(users(cx.account, &arn));
    Ok(json!({ "Certificate": detail }))
}

fn list_tags(cx: &mut Context, request: ByArn) -> Result<Value> {
    let tags = find(cx.account, &request.certificate_arn)?.spec.tags.iter();
    Ok(json!({ "Tags": tags.map(|(key, value)| json!({ "Key": key, "Value": value })).collect::<Value>() }))
}

fn delete(cx: &mut Context, ByArn { certificate_arn: arn }: ByArn) -> Result<Value> {
    find(cx.account, &arn)?;
    require!(users(cx.account, &arn).is_empty(), "ResourceInUseException", "Certificate {arn} is in use.");
    cx.account.certificates.remove(&arn);
    Ok(json!({}))
}

fn render(arn: &str, Certificate { spec, imported }: &Certificate) -> Value {
    json!({
        "CertificateArn": arn,
        "DomainName": spec.domains.first(),
        "Status": spec.status,
        "KeyAlgorithm": spec.key_algorithm,
        "Type": match (imported, &spec.authority_arn) {
            (true, _) => "IMPORTED",
            (false, Some(_)) => "PRIVATE",
            (false, None) => "AMAZON_ISSUED",
        },
    })
}
