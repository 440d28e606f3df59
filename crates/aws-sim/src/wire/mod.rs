//! AWS's protocols: query, EC2 query, JSON 1.1 and REST-XML. Inside, parameters and replies are JSON trees.

mod params;
mod query;
mod rest;
mod xml;

use std::time::Instant;

use bytes::Bytes;
use http::{Response, StatusCode};
use http_body_util::Full;
use serde_json::{Value, json};

pub(crate) use self::params::Params;
use crate::error::{ApiError, Result, refuse};
use crate::ledger::{Call, Service, is_write};

const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

/// Reads a request, and the region that it is signed for. The signature is not checked.
pub(crate) fn decode(head: &http::request::Parts, body: &[u8]) -> Result<(Call, Option<String>)> {
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (service, action, params) = match header("x-amz-target") {
        Some(target) => decode_json(target, body)?,
        None if head.uri.path().starts_with(rest::PREFIX) => rest::decode(head, body)?,
        None => query::decode(body)?,
    };
    let credential = header("authorization").and_then(|value| value.split_once("Credential="));
    let mut scope = credential.unwrap_or_default().1.split('/').map(str::to_owned);
    let access_key = scope.next().unwrap_or_default();
    let write = is_write(&action);
    let call = Call {
        at: Instant::now(),
        service,
        action,
        write,
        params,
        error: None,
        error_message: None,
        access_key,
        role: None,
    };
    Ok((call, scope.nth(1)))
}

fn decode_json(target: &str, body: &[u8]) -> Result<(Service, String, Value)> {
    let (prefix, action) = target.split_once('.').unwrap_or_default();
    let service = match prefix {
        "CertificateManager" => Service::Acm,
        "AWSWAF_20190729" => Service::Wafv2,
        "AWSWAF_Regional_20161128" => Service::WafRegional,
        "AWSShield_20160616" => Service::Shield,
        "GlobalAccelerator_V20180706" => Service::GlobalAccelerator,
        _ => refuse!("UnknownOperationException", "aws-sim does not simulate {target}"),
    };
    let params = serde_json::from_slice(body)
        .map_err(|error| ApiError::new("SerializationException", error.to_string()))?;
    Ok((service, action.to_owned(), params))
}

/// Writes the reply to a call.
pub(crate) fn encode(service: Service, action: &str, result: Result<Value>) -> Response<Full<Bytes>> {
    let is_creation = action == "CreateHostedZone";
    let status = result.as_ref().map_or_else(ApiError::status, |_| if is_creation { 201 } else { 200 });
    let (content_type, body) = match (service, result) {
        (Service::Elb | Service::Sts, Ok(reply)) => {
            // The result comes first, as from AWS: the Rust SDK looks for it nowhere else.
            let result = xml::document(&format!("{action}Result"), &reply, "member");
            let metadata = xml::document("ResponseMetadata", &json!({ "RequestId": REQUEST_ID }), "");
            ("text/xml", format!("<{action}Response>{result}{metadata}</{action}Response>"))
        }
        (Service::Route53, Ok(reply)) => {
            ("text/xml", xml::document(&format!("{action}Response"), &reply, xml::SINGULAR))
        }
        (Service::Elb | Service::Sts | Service::Route53, Err(ApiError { code, message })) => {
            let blame = if status < 500 { "Sender" } else { "Receiver" };
            let error = json!({ "Type": blame, "Code": code, "Message": message });
            (
                "text/xml",
                xml::document("ErrorResponse", &json!({ "Error": error, "RequestId": REQUEST_ID }), ""),
            )
        }
        (Service::Ec2, Ok(reply)) => {
            ("text/xml", xml::document(&format!("{action}Response"), &reply, "item"))
        }
        (Service::Ec2, Err(ApiError { code, message })) => {
            let reply = json!({ "Errors": [{ "Code": code, "Message": message }], "RequestID": REQUEST_ID });
            ("text/xml", xml::document("Response", &reply, "Error"))
        }
        (_, result) => {
            let reply =
                result.unwrap_or_else(|error| json!({ "__type": error.code, "message": error.message }));
            ("application/x-amz-json-1.1", reply.to_string())
        }
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    for (name, value) in [("content-type", content_type), ("x-amzn-requestid", REQUEST_ID)] {
        response.headers_mut().insert(name, http::HeaderValue::from_static(value));
    }
    response
}
