//! The content of large files. Hashing 100 MB takes longer than a compile, so a process does it once.

use std::{
    fs::File,
    io::{self, BufReader},
    path::Path,
    sync::Mutex,
};

use crate::files::disk::Stamp;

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
        let mut hasher = blake3::Hasher::new();
        io::copy(&mut BufReader::with_capacity(1 << 18, File::open(path).ok()?), &mut hasher).ok()?;
        (Stamp::of(path)? == stamp).then(|| remember_digest(stamp, hasher.finalize()))
    })
}
