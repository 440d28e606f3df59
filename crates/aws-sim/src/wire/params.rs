//! Reads typed requests from a tree whose numbers and booleans may be text, as they are in a form.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value};

pub(crate) struct Params<'a>(pub &'a Value);

impl<'de> IntoDeserializer<'de, Error> for Params<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_text {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.0 {
                Value::String(text) => match text.parse() {
                    Ok(value) => visitor.$visit(value),
                    Err(error) => Err(Error::custom(format!("'{text}': {error}"))),
                },
                _ => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Params<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Params))),
            Value::Object(fields) => visitor
                .visit_map(MapDeserializer::new(fields.iter().map(|(key, it)| (key.as_str(), Params(it))))),
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// A form writes an empty list as an empty value.
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if *self.0 == "" {
            visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<Self>()))
        } else {
            self.deserialize_any(visitor)
        }
    }

    parse_text! {
        deserialize_bool => visit_bool, deserialize_i32 => visit_i64, deserialize_u16 => visit_i64,
        deserialize_u32 => visit_i64, deserialize_u64 => visit_i64
    }

    forward_to_deserialize_any! {
        i8 i16 i64 u8 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}
