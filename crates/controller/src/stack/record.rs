//! The last version of each Ingress that was applied in full, kept in the controller's namespace.
//!
//! A ConfigMap has `format` in `data`, and in `binaryData` one gzipped JSON value for each Ingress UID.
//! A group is spread over 16 ConfigMaps by the first digit of the UID, so none nears the size limit.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use albatross_build::ingress::Contribution;
use albatross_model::{Settings, StackId, names};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, PostParams};
use kube::core::ObjectMeta;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};

use super::owner::unless_gone;

/// Far above what the API server's own size limit lets an Ingress give.
const LARGEST_ENTRY: u64 = 64 << 20;
const GROUP_SHARDS: u32 = 16;
/// Each takes a connection, and a start loads many records at once.
const READS_AT_ONCE: usize = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Unset for an Ingress that is known to have nothing live.
    pub contribution: Option<Contribution>,
    /// This process has seen it agree with AWS. Another controller may have run since it was stored.
    pub confirmed: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    entries: BTreeMap<String, Entry>,
    unsaved: BTreeSet<u32>,
}

/// A record between passes. As JSON it takes a tenth of the memory.
pub(crate) struct Packed(Box<[u8]>);

impl Packed {
    pub fn of(record: &Record) -> Option<Self> {
        Some(Self(serde_json::to_vec(record).ok()?.as_slice().into()))
    }

    pub fn unpack(self) -> Option<Record> {
        serde_json::from_slice(&self.0).ok()
    }
}

/// Where the record of one stack is.
pub(crate) struct Shelf<'a> {
    api: Api<ConfigMap>,
    cluster: &'a str,
    stack: &'a StackId,
}

impl Record {
    pub fn get(&self, uid: &str) -> Option<&Entry> {
        self.entries.get(uid)
    }

    pub fn last_good(&self, uid: &str) -> Option<&Contribution> {
        self.get(uid)?.contribution.as_ref()
    }

    /// Returns whether that is news.
    pub fn set(&mut self, uid: &str, contribution: Option<&Contribution>) -> bool {
        if let Some(entry) =
            self.entries.get_mut(uid).filter(|entry| entry.contribution.as_ref() == contribution)
        {
            entry.confirmed = true;
            return false;
        }
        self.entries.insert(uid.to_owned(), Entry { contribution: contribution.cloned(), confirmed: true });
        self.unsaved.insert(digit(uid));
        true
    }

    pub fn confirm_all(&mut self) {
        self.entries.values_mut().for_each(|entry| entry.confirmed = true);
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        let dropped = self.entries.extract_if(.., |uid, _| !keep(uid));
        self.unsaved.extend(dropped.map(|(uid, _)| digit(&uid)));
    }
}

fn digit(uid: &str) -> u32 {
    uid.chars().next().and_then(|first| first.to_digit(GROUP_SHARDS)).unwrap_or(0)
}

impl<'a> Shelf<'a> {
    pub fn new(client: &Client, settings: &'a Settings, stack: &'a StackId) -> Self {
        let api = Api::namespaced(client.clone(), &settings.controller_namespace);
        Self { api, cluster: &settings.cluster_name, stack }
    }

    fn shards(&self) -> u32 {
        match self.stack {
            StackId::Group(_) | StackId::Guest(_) => GROUP_SHARDS,
            StackId::Ingress(_) => 1,
            StackId::Service(_) => 0,
        }
    }

    fn name(&self, shard: u32) -> String {
        let hash = |salt: &str| names::hash(&[&salt, &self.cluster, &"/", self.stack]);
        format!("albatross-last-good-{}{}-{shard:x}", hash("a"), hash("b"))
    }

    /// An entry that cannot be read counts as missing, which makes the controller keep what is live.
    pub async fn load(&self) -> kube::Result<Record> {
        let read = |shard| async move { self.api.get_opt(&self.name(shard)).await };
        let mut record = Record::default();
        let maps =
            stream::iter(0..self.shards()).map(read).buffered(READS_AT_ONCE).try_collect::<Vec<_>>().await;
        for map in unless_forbidden(maps)?.into_iter().flatten() {
            let format = map.data.as_ref().and_then(|data| data.get("format")?.parse().ok());
            for (uid, ByteString(bytes)) in map.binary_data.unwrap_or_default() {
                match decode(format, &bytes) {
                    Ok(contribution) => {
                        drop(record.entries.insert(uid, Entry { contribution, confirmed: false }))
                    }
                    Err(error) => {
                        tracing::warn!(configMap = map.metadata.name, uid, %error, "ignoring an unreadable record");
                        record.unsaved.insert(digit(&uid));
                    }
                }
            }
        }
        Ok(record)
    }

    pub async fn save(&self, record: &mut Record) -> kube::Result<()> {
        let shard_of = |digit: u32| digit.checked_rem(self.shards());
        for shard in record.unsaved.iter().filter_map(|digit| shard_of(*digit)).collect::<BTreeSet<_>>() {
            let entries = record.entries.iter().filter(|(uid, _)| shard_of(digit(uid)) == Some(shard));
            let encoded = entries.map(|(uid, entry)| Ok((uid.clone(), encode(entry.contribution.as_ref())?)));
            let encoded =
                encoded.collect::<io::Result<_>>().map_err(|error| kube::Error::Service(error.into()))?;
            unless_forbidden(self.write(&self.name(shard), encoded).await)?;
        }
        record.unsaved.clear();
        Ok(())
    }

    async fn write(&self, name: &str, entries: BTreeMap<String, ByteString>) -> kube::Result<()> {
        if entries.is_empty() {
            return unless_gone(self.api.delete(name, &DeleteParams::default()).await.map(drop));
        }
        let data = [("format", Contribution::FORMAT.to_string()), ("stack", self.stack.to_string())];
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(name.to_owned()),
                labels: Some([("albatross/record".to_owned(), "last-good".to_owned())].into()),
                ..ObjectMeta::default()
            },
            data: Some(data.map(|(key, value)| (key.to_owned(), value)).into()),
            binary_data: Some(entries),
            immutable: None,
        };
        match self.api.replace(name, &PostParams::default(), &map).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {
                self.api.create(&PostParams::default(), &map).await.map(drop)
            }
            replaced => replaced.map(drop),
        }
    }
}

/// Without a record, what is live is kept instead. So RBAC or a quota that denies it stops nothing.
fn unless_forbidden<T: Default>(result: kube::Result<T>) -> kube::Result<T> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 403 => {
            tracing::warn!(error = status.message, "last good versions will not survive a restart");
            Ok(T::default())
        }
        other => other,
    }
}

fn encode(contribution: Option<&Contribution>) -> io::Result<ByteString> {
    let mut bytes = Vec::new();
    GzEncoder::new(serde_json::to_vec(&contribution)?.as_slice(), Compression::fast())
        .read_to_end(&mut bytes)?;
    Ok(ByteString(bytes))
}

fn decode(format: Option<u32>, bytes: &[u8]) -> io::Result<Option<Contribution>> {
    if format != Some(Contribution::FORMAT) {
        return Err(io::Error::other(format!("this version reads only format {}", Contribution::FORMAT)));
    }
    Ok(serde_json::from_reader(io::BufReader::new(GzDecoder::new(bytes).take(LARGEST_ENTRY)))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_loses_neither_entries_nor_what_is_unsaved() {
        let contribution = serde_json::from_str(r#"{"ingress": "shop/web", "ports": {"80": {}}}"#).unwrap();
        let mut record = Record::default();
        record.set("a1", Some(&contribution));
        record.set("b2", None);
        let unpacked = Packed::of(&record).and_then(Packed::unpack).unwrap();
        assert_eq!((unpacked.entries, unpacked.unsaved), (record.entries, BTreeSet::from([10, 11])));
    }
}
