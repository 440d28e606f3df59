//! A YAML or JSON value that remembers where each of its parts was written.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use serde_saphyr::{Location, Spanned};

#[derive(Clone, Debug)]
pub struct Node {
    /// A scalar's text, or where a list or mapping begins. For an alias, that of the anchored value.
    pub span: Range<usize>,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(Json),
    List(Vec<Node>),
    /// In the order written, with repeated keys.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

/// One step of a path into a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl Step {
    /// Reads a path such as `spec.rules[0].host`.
    pub fn path(text: &str) -> Vec<Self> {
        let parts = text.split(['.', '[', ']']).filter(|part| !part.is_empty());
        parts.map(|part| part.parse().map_or_else(|_| Self::Key(part.to_owned()), Self::Index)).collect()
    }
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// The last entry with this key, which is the one that Kubernetes keeps.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.node)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        if let Value::Scalar(scalar) = &self.get(key)?.value { scalar.as_str() } else { None }
    }

    /// Where the path leads, or as near as it was written: the key, and a scalar that follows it.
    pub fn locate(&self, path: &[Step]) -> Range<usize> {
        let mut node = self;
        let mut found = self.span.clone();
        for step in path {
            let next = match step {
                Step::Key(key) => node.entry(key).map(|entry| (&entry.node, &entry.key_span)),
                Step::Index(index) => node.items().get(*index).map(|item| (item, &item.span)),
            };
            let Some((next, label)) = next else { break };
            let is_written = matches!(&next.value, Value::Scalar(scalar) if !scalar.is_null());
            found = label.start..if is_written { next.span.end.max(label.end) } else { label.end };
            node = next;
        }
        found
    }

    /// The value as kubectl would send it. A field that is null counts as absent.
    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Scalar(scalar) => scalar.clone(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => {
                let mut fields: serde_json::Map<_, _> =
                    entries.iter().map(|entry| (entry.key.clone(), entry.node.to_json())).collect();
                fields.retain(|_, value| !value.is_null());
                Json::Object(fields)
            }
        }
    }

    /// From its first character to the end of its last scalar.
    pub fn extent(&self) -> Range<usize> {
        let children = self.items().iter().chain(self.entries().iter().map(|entry| &entry.node));
        children
            .map(Self::extent)
            .fold(self.span.clone(), |all, one| all.start.min(one.start)..all.end.max(one.end))
    }

    /// Moves every span on by `offset`, and returns the number of nodes and of bytes of text.
    pub(super) fn shift_and_weigh(&mut self, offset: usize) -> (usize, usize) {
        let shift = |span: &mut Range<usize>| *span = span.start + offset..span.end + offset;
        let add = |all: (usize, usize), one: (usize, usize)| (all.0 + one.0, all.1 + one.1);
        shift(&mut self.span);
        match &mut self.value {
            Value::Scalar(scalar) => (1, scalar.as_str().map_or(0, str::len)),
            Value::List(items) => items.iter_mut().map(|item| item.shift_and_weigh(offset)).fold((1, 0), add),
            Value::Map(entries) => entries.iter_mut().fold((1, 0), |all, entry| {
                shift(&mut entry.key_span);
                add(add(all, (1, entry.key.len())), entry.node.shift_and_weigh(offset))
            }),
        }
    }
}

fn byte_span(location: Location) -> Range<usize> {
    let start = location.span().byte_offset().unwrap_or_default() as usize;
    start..start + location.span().byte_len().unwrap_or_default() as usize
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<Value>::deserialize(from)?;
        Ok(Self { span: byte_span(spanned.defined), value: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ValueVisitor)
    }
}

struct ValueVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),+) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::Scalar(value.into()))
        }
    )+};
}

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a scalar, a list or a mapping")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    /// kubectl sends `80.0` as `80`.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = value as i32;
        Ok(Value::Scalar(if f64::from(whole) == value { whole.into() } else { value.into() }))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Scalar(Json::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, node)) = map.next_entry::<Spanned<String>, Node>()? {
            entries.push(Entry { key_span: byte_span(key.defined), key: key.value, node });
        }
        Ok(Value::Map(entries))
    }
}
