//! For `#[serde(with)]`: bytes are a string where they are UTF-8, and otherwise an array of numbers.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StringOrBytes {
    Utf8(String),
    Bytes(Vec<u8>),
}

/// Bytes, or something that holds them.
pub trait HoldsBytes {
    type Json: Serialize + DeserializeOwned;
    fn to_json(&self) -> Self::Json;
    fn from_json(json: Self::Json) -> Self;
}

impl HoldsBytes for Vec<u8> {
    type Json = StringOrBytes;

    fn to_json(&self) -> StringOrBytes {
        String::from_utf8(self.clone())
            .map_or_else(|error| StringOrBytes::Bytes(error.into_bytes()), StringOrBytes::Utf8)
    }

    fn from_json(json: StringOrBytes) -> Self {
        match json {
            StringOrBytes::Utf8(text) => text.into(),
            StringOrBytes::Bytes(bytes) => bytes,
        }
    }
}

impl HoldsBytes for Option<Vec<u8>> {
    type Json = Option<StringOrBytes>;

    fn to_json(&self) -> Self::Json {
        self.as_ref().map(HoldsBytes::to_json)
    }

    fn from_json(json: Self::Json) -> Self {
        json.map(HoldsBytes::from_json)
    }
}

impl HoldsBytes for Vec<Vec<u8>> {
    type Json = Vec<StringOrBytes>;

    fn to_json(&self) -> Self::Json {
        self.iter().map(HoldsBytes::to_json).collect()
    }

    fn from_json(json: Self::Json) -> Self {
        json.into_iter().map(HoldsBytes::from_json).collect()
    }
}

pub fn serialize<S: Serializer>(value: &impl HoldsBytes, serializer: S) -> Result<S::Ok, S::Error> {
    value.to_json().serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>, T: HoldsBytes>(deserializer: D) -> Result<T, D::Error> {
    T::Json::deserialize(deserializer).map(T::from_json)
}
