//! The files that NVRTC opened, or tried to, during one attempt.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::Path,
};

use crate::files::disk::{Disk, Stamp};

/// Of a header's content. Every hit computes it for every header, so it is the fastest hash that is wide enough.
pub fn content_digest(text: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(text)
}

/// A file as it was just before NVRTC opened it.
#[derive(Clone, Debug)]
pub struct Opened {
    pub stamp: Stamp,
    /// None if it could not be read.
    pub digest: Option<u128>,
}

/// A file's modification time in seconds, and its size, as debug information holds them.
pub type Dated = (i64, u64);

#[derive(Clone, Debug, Default)]
pub struct OpenedFiles {
    /// None stands for a path where there was no file. NVRTC asks thousands of times, and bytes compare faster than paths.
    paths: BTreeMap<OsString, Option<Opened>>,
    /// The device and inode of each file.
    identities: BTreeSet<(u64, u64)>,
    /// What each `stat` answered, where that is wanted.
    dates: Option<BTreeMap<OsString, Option<Dated>>>,
}

impl OpenedFiles {
    pub fn new(with_dates: bool) -> Self {
        Self { dates: with_dates.then(BTreeMap::new), ..Self::default() }
    }

    pub fn note(&mut self, path: &Path) {
        if !self.paths.contains_key(path.as_os_str()) {
            let stamp = Stamp::of(path);
            let digest = || Disk.content(path).map(|(text, _)| content_digest(&text));
            self.identities.extend(stamp.map(|stamp| (stamp.device, stamp.inode)));
            self.paths.insert(path.into(), stamp.map(|stamp| Opened { stamp, digest: digest() }));
        }
    }

    /// NVRTC skips, without opening it, another name of a header that it need read only once.
    pub fn note_status(&mut self, path: &Path, status: Option<((u64, u64), Dated)>) {
        if status.is_some_and(|(identity, _)| self.identities.contains(&identity)) {
            self.note(path);
        }
        if let Some(dates) = &mut self.dates {
            dates.insert(path.into(), status.map(|(_, dated)| dated));
        }
    }

    pub fn found(&self) -> impl Iterator<Item = (&Path, &Opened)> {
        self.paths.iter().filter_map(|(path, opened)| Some((Path::new(path), opened.as_ref()?)))
    }

    pub fn absent(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|(_, opened)| opened.is_none()).map(|(path, _)| Path::new(path))
    }

    /// Without folders, and without the places where a header was only looked for.
    pub fn dates(&self) -> impl Iterator<Item = (&Path, Option<Dated>)> {
        let dates =
            self.dates.iter().flatten().filter(|(path, _)| !matches!(self.paths.get(*path), Some(None)));
        dates.map(|(path, dated)| (Path::new(path), *dated)).filter(|(path, _)| !Disk.is_folder(path))
    }
}
