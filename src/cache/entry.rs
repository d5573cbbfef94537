//! One cached compile, as bytes: a magic line, a checksum, and then parts that each start with their length.

use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use crate::{
    cuda::assembly::Assembly,
    model::{finding::Finding, outcome::Outputs},
};

const MAGIC: &[u8] = b"cuguard cache 1\n";

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub program: String,
    pub duration_ms: f64,
    pub first_result: i32,
    pub findings: Vec<Finding>,
    pub assembly: Option<Assembly>,
    pub surroundings: Option<String>,
    pub inputs: Inputs,
}

pub struct Entry {
    pub summary: Summary,
    pub outputs: Outputs,
    pub first_log: Vec<u8>,
}

impl Entry {
    pub fn encode(&self) -> Option<Vec<u8>> {
        let outputs = &self.outputs;
        let head = serde_json::to_vec(&(&self.summary, outputs.images.keys().collect::<Vec<_>>())).ok()?;
        let mut body = vec![];
        for part in [&head, &self.first_log, &outputs.log]
            .into_iter()
            .chain(outputs.images.values())
            .chain(&outputs.lowered_names)
        {
            body.extend((part.len() as u64).to_le_bytes());
            body.extend(part);
        }
        Some([MAGIC, blake3::hash(&body).as_bytes(), &body].concat())
    }

    /// None for anything damaged.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (checksum, mut body) = bytes.strip_prefix(MAGIC)?.split_first_chunk::<32>()?;
        if blake3::hash(body) != *checksum {
            return None;
        }
        let mut parts = std::iter::from_fn(|| {
            let (length, rest) = body.split_first_chunk()?;
            let (part, rest) = rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
            body = rest;
            Some(part.to_vec())
        });
        let (summary, image_names): (Summary, Vec<String>) = serde_json::from_slice(&parts.next()?).ok()?;
        let (first_log, log) = (parts.next()?, parts.next()?);
        let images =
            image_names.into_iter().map(|name| Some((name, parts.next()?))).collect::<Option<_>>()?;
        Some(Self { summary, first_log, outputs: Outputs { log, images, lowered_names: parts.collect() } })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SUMMARY: &str = r#"{"program": "k.cu", "duration_ms": 1, "first_result": 0, "findings": [], "ptx_as_cubin": false,
        "inputs": {"found": [["a.h", {"digest": "00", "stamp": {"device": 1, "inode": 2, "size": 3, "changed": [4, 5]}}]],
        "distinct_files": 1, "absent": ["b.h"], "absent_beside_source": [], "looks": [[{"Number": "N"}, "c.h", "00"]]}}"#;

    fn entry(outputs: Outputs) -> Entry {
        Entry { summary: serde_json::from_str(SUMMARY).unwrap(), outputs, first_log: b"first".into() }
    }

    #[test]
    fn format_1_stays_readable() {
        let parts = [&format!("[{SUMMARY}, [\"nvrtcGetPTX\"]]"), "first", "last", "ptx", "name\0"];
        let body: Vec<u8> = parts
            .iter()
            .flat_map(|part| [&(part.len() as u64).to_le_bytes(), part.as_bytes()].concat())
            .collect();
        let read =
            Entry::decode(&[b"cuguard cache 1\n", &blake3::hash(&body).as_bytes()[..], &body].concat())
                .unwrap();
        let images = [("nvrtcGetPTX".into(), b"ptx".into())].into();
        assert_eq!(
            read.outputs,
            Outputs { log: b"last".into(), images, lowered_names: vec![b"name\0".into()] }
        );
        assert_eq!(read.first_log, b"first");
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn an_entry_comes_back_whole_or_not_at_all(log: Vec<u8>, image: Vec<u8>, name: Vec<u8>, at: prop::sample::Index, flip in 1u8..) {
            let outputs = Outputs { log, images: [("nvrtcGetPTX".into(), image)].into(), lowered_names: vec![name] };
            let mut bytes = entry(outputs.clone()).encode().unwrap();
            prop_assert_eq!(Entry::decode(&bytes).unwrap().outputs, outputs);
            let at = at.index(bytes.len());
            prop_assert!(Entry::decode(&bytes[..at]).is_none());
            bytes[at] ^= flip;
            prop_assert!(Entry::decode(&bytes).is_none());
        }
    }
}
