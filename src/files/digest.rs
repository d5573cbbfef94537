//! The content of large files. Hashing 100 MB takes longer than a compile, so a process does it once.

use std::{fs::File, os::unix::fs::FileExt, path::Path, sync::Mutex};

use crate::files::{content::content_digest, disk::Stamp};

/// Never waited for: after a fork the holder may be gone.
static KNOWN: Mutex<Vec<(Stamp, blake3::Hash)>> = Mutex::new(vec![]);

pub fn known_digest(stamp: Stamp) -> Option<blake3::Hash> {
    Some(KNOWN.try_lock().ok()?.iter().find(|(of, _)| *of == stamp)?.1)
}

pub fn remember_digest(stamp: Stamp, digest: blake3::Hash) -> blake3::Hash {
    if let Ok(mut known) = KNOWN.try_lock() {
        known.push((stamp, digest));
    }
    digest
}

/// None unless the file still has this stamp afterwards.
pub fn file_digest(path: &Path, stamp: Stamp) -> Option<blake3::Hash> {
    known_digest(stamp).or_else(|| {
        const CHUNK: u64 = 128 << 10;
        let (file, mut chunk, mut hasher) =
            (File::open(path).ok()?, Vec::with_capacity(CHUNK as usize), blake3::Hasher::new());
        // On an image every process comes here, so the bulk goes through the quicker hash.
        for start in (0..stamp.size).step_by(CHUNK as usize) {
            chunk.resize(CHUNK.min(stamp.size - start) as usize, 0);
            file.read_exact_at(&mut chunk, start).ok()?;
            hasher.update(&content_digest(&chunk).to_le_bytes());
        }
        (Stamp::of(path)? == stamp).then(|| remember_digest(stamp, hasher.finalize()))
    })
}
