//! Resets a cluster by editing etcd, which takes milliseconds and which no finalizer can hold up.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::loopback::http_client;
use crate::wait::{PATIENCE, wait_for};

/// What the API server keeps up to date by itself.
const SELF_MANAGED: [&str; 7] = [
    "/registry/configmaps/kube-system/extension-apiserver-authentication",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/flowschemas/",
    "/registry/leases/kube-system/apiserver-",
    "/registry/masterleases/",
    "/registry/peerserverleases/",
    "/registry/prioritylevelconfigurations/",
];

/// Keys and values are in base64, as etcd's JSON gateway has them.
#[derive(Deserialize)]
struct Entry {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
struct Range {
    #[serde(default)]
    kvs: Vec<Entry>,
}

/// Every object of a cluster at one moment.
pub(super) struct Snapshot {
    etcd_url: String,
    entries: BTreeMap<String, String>,
}

impl Snapshot {
    pub(super) async fn take(etcd_url: &str) -> Result<Self> {
        let http = http_client().build()?;
        // The API server makes these just after it reports ready.
        let late = ["default", "kube-system", "kube-public", "kube-node-lease"]
            .map(|namespace| format!("/registry/namespaces/{namespace}"))
            .into_iter()
            .chain(["/registry/services/specs/default/kubernetes".to_owned()]);
        let entries = wait_for("the API server's own objects", PATIENCE, async || {
            let entries = read(&http, etcd_url).await?;
            ensure!(
                late.clone().all(|key| entries.contains_key(&BASE64_STANDARD.encode(key))),
                "not all yet"
            );
            Ok(entries)
        })
        .await?;
        Ok(Self { etcd_url: etcd_url.to_owned(), entries })
    }

    /// Repeats until nothing differs, because the controller manager may have writes in flight.
    pub(super) async fn restore(&self) -> Result<()> {
        let http = http_client().build()?;
        wait_for("the cluster to be wiped", PATIENCE, async || {
            let repairs = self.repairs(&read(&http, &self.etcd_url).await?);
            if !repairs.is_empty() {
                self.transact(&http, &repairs).await?;
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            ensure!(repairs.is_empty(), "{} objects differ", repairs.len());
            Ok(())
        })
        .await
    }

    pub(super) async fn store(&self, objects: impl Iterator<Item = (String, Option<Value>)>) -> Result<()> {
        let request = |(path, object): (String, Option<Value>)| {
            let key = BASE64_STANDARD.encode(format!("/registry/{path}"));
            match object.map(|object| BASE64_STANDARD.encode(object.to_string())) {
                Some(value) => json!({"request_put": {"key": key, "value": value}}),
                None => json!({"request_delete_range": {"key": key}}),
            }
        };
        // One at a time, as a watch that resumes would miss the rest of a shared resource version.
        let http = http_client().build()?;
        for request in objects.map(request) {
            self.transact(&http, &[request]).await?;
        }
        Ok(())
    }

    async fn transact(&self, http: &reqwest::Client, requests: &[Value]) -> Result<()> {
        let request = http.post(format!("{}/v3/kv/txn", self.etcd_url));
        request.json(&json!({"success": requests})).send().await?.error_for_status()?;
        Ok(())
    }

    fn repairs(&self, now: &BTreeMap<String, String>) -> Vec<Value> {
        let added = now.keys().filter(|key| !self.entries.contains_key(*key));
        let changed = self.entries.iter().filter(|(key, value)| now.get(*key) != Some(value));
        added
            .map(|key| json!({"request_delete_range": {"key": key}}))
            .chain(changed.map(|(key, value)| json!({"request_put": {"key": key, "value": value}})))
            .collect()
    }
}

async fn read(http: &reqwest::Client, etcd_url: &str) -> Result<BTreeMap<String, String>> {
    let all = json!({"key": BASE64_STANDARD.encode("/registry/"), "range_end": BASE64_STANDARD.encode("/registry0")});
    let reply = http.post(format!("{etcd_url}/v3/kv/range")).json(&all).send().await?;
    let range: Range = reply.error_for_status()?.json().await?;
    let self_managed = |entry: &Entry| {
        let key = BASE64_STANDARD.decode(&entry.key).unwrap_or_default();
        SELF_MANAGED.iter().any(|prefix| key.starts_with(prefix.as_bytes()))
    };
    Ok(range
        .kvs
        .into_iter()
        .filter(|entry| !self_managed(entry))
        .map(|entry| (entry.key, entry.value))
        .collect())
}
