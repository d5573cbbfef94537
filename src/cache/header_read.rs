//! A header as NVRTC read it.

use std::{fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::files::{disk::Stamp, opened::OpenedFiles};

pub struct HeaderRead {
    pub path: PathBuf,
    pub text: Vec<u8>,
    pub found: Found,
    pub identity: (u64, u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Found {
    pub digest: String,
    /// Spares reading the file while it has not changed.
    pub stamp: Option<Stamp>,
}

pub fn content_digest(text: &[u8]) -> String {
    blake3::hash(text).to_hex()[..40].to_owned()
}

/// None if anything is no longer as NVRTC saw it.
pub fn read_unchanged(opened: &OpenedFiles) -> Option<Vec<HeaderRead>> {
    if opened.absent().any(|path| path.is_file()) {
        return None;
    }
    let headers = opened.found().map(|(path, opened)| {
        let text = fs::read(path).ok()?;
        let unchanged = Stamp::of(path)? == opened.stamp
            && opened.unsettled_digest.is_none_or(|before| before == blake3::hash(&text));
        let found = Found {
            digest: content_digest(&text),
            stamp: opened.unsettled_digest.is_none().then_some(opened.stamp),
        };
        unchanged.then(|| HeaderRead {
            path: path.into(),
            text,
            found,
            identity: (opened.stamp.device, opened.stamp.inode),
        })
    });
    headers.collect()
}
