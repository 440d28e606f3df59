//! The parts of `AdmissionReview` v1 that we read and write.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// The API server keeps about this much of a response's warnings.
const WARNING_BUDGET: usize = 3500;

#[derive(Deserialize)]
pub struct Review {
    pub request: Request,
}

/// Objects stay JSON, so that a patch cannot touch a field that we do not know.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    pub namespace: String,
    pub user_info: UserInfo,
    pub object: Value,
    /// Null in a create.
    pub old_object: Value,
}

impl Request {
    pub fn object<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        T::deserialize(&self.object)
            .map_err(|error| Refusal::new("decode", format!("cannot read the object: {error}")))
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> Option<T> {
        Option::deserialize(&self.old_object).ok().flatten()
    }

    pub fn is_create(&self) -> bool {
        self.old_object.is_null()
    }

    /// Whether this is an update that changes nothing at `pointer`.
    pub fn keeps(&self, pointer: &str) -> bool {
        !self.is_create() && self.object.pointer(pointer) == self.old_object.pointer(pointer)
    }
}

pub type Verdict = Result<Admitted, Refusal>;

#[derive(Debug, Default, PartialEq)]
pub struct Admitted {
    /// JSON Patch operations.
    pub patch: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Admitted {
    /// Sets one field of the spec, and leaves the rest as it is.
    pub fn set(&mut self, field: &str, value: impl Into<Value>) {
        self.patch.push(json!({"op": "add", "path": format!("/spec/{field}"), "value": value.into()}));
    }

    /// Sets `key` in the map at `path` of the object, which need not have that map yet.
    pub fn insert(&mut self, object: &Value, path: &str, key: &str, value: Value) {
        let exists = object.pointer(path).is_some_and(Value::is_object)
            || self.patch.iter().any(|op| op["path"] == path);
        self.patch.push(match exists {
            true => {
                json!({"op": "add", "path": format!("{path}/{}", key.replace('/', "~1")), "value": value})
            }
            false => json!({"op": "add", "path": path, "value": {key: value}}),
        });
    }

    /// The same for the end of a list.
    pub fn append(&mut self, object: &Value, path: &str, value: Value) {
        self.patch.push(match object.pointer(path).is_some_and(Value::is_array) {
            true => json!({"op": "add", "path": format!("{path}/-"), "value": value}),
            false => json!({"op": "add", "path": path, "value": [value]}),
        });
    }
}

#[derive(Debug, PartialEq)]
pub struct Refusal {
    /// The `error_category` label.
    pub category: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(category: &'static str, message: impl Into<String>) -> Self {
        Self { category, message: message.into() }
    }

    /// Refuses with all of the faults together, if there are any.
    pub fn if_any(category: &'static str, faults: Vec<String>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self::new(category, faults.join("\n"))) }
    }
}

pub fn respond(uid: &str, verdict: Verdict) -> Value {
    let response = match verdict {
        Err(Refusal { message, .. }) => {
            json!({"uid": uid, "allowed": false, "status": {"code": 403, "message": message}})
        }
        Ok(Admitted { patch, warnings }) => {
            let mut response = json!({"uid": uid, "allowed": true, "warnings": within_budget(warnings)});
            if !patch.is_empty() {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(Value::from(patch).to_string()).into();
            }
            response
        }
    };
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}

/// Says how many were left out, where the API server would cut them short without a word.
fn within_budget(mut warnings: Vec<String>) -> Vec<String> {
    let mut used = 0;
    let fitting = warnings.iter().take_while(|warning| {
        used += warning.len();
        used <= WARNING_BUDGET
    });
    let kept = fitting.count().max(1);
    if warnings.len() > kept {
        let left_out = warnings.split_off(kept).len();
        warnings.push(format!("and {left_out} more; `albatross render` shows them all"));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_beyond_the_api_servers_limit_are_counted() {
        let warnings = within_budget(vec!["x".repeat(1000); 10]);
        assert_eq!(warnings.len(), 4);
        assert!(warnings[3].starts_with("and 7 more"));
    }
}
