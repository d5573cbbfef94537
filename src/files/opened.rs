//! The files that NVRTC opened, or tried to, during a compile.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use crate::files::disk::Stamp;

/// File systems keep time in steps, so a file this new can change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_secs(2);

pub fn is_settled(stamp: &Stamp) -> bool {
    let changed = Duration::new(stamp.changed.0.max(0) as u64, stamp.changed.1 as u32);
    SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| changed + SETTLING_TIME < now)
}

/// A file as it was just before NVRTC opened it.
#[derive(Clone, Debug)]
pub struct Opened {
    pub stamp: Stamp,
    /// Only for a file whose stamp cannot vouch for it yet.
    pub unsettled_digest: Option<blake3::Hash>,
}

#[derive(Clone, Debug, Default)]
pub struct OpenedFiles {
    /// None stands for a path where there was no file. NVRTC asks thousands of times, and bytes compare faster than paths.
    paths: BTreeMap<OsString, Option<Opened>>,
    /// The device and inode of each file.
    identities: BTreeSet<(u64, u64)>,
}

impl OpenedFiles {
    pub fn note(&mut self, path: &Path) {
        if !self.paths.contains_key(path.as_os_str()) {
            let stamp = Stamp::of(path);
            let digest =
                |stamp| (!is_settled(&stamp)).then(|| blake3::hash(&fs::read(path).unwrap_or_default()));
            self.identities.extend(stamp.map(|stamp| (stamp.device, stamp.inode)));
            self.paths
                .insert(path.into(), stamp.map(|stamp| Opened { stamp, unsettled_digest: digest(stamp) }));
        }
    }

    /// NVRTC skips, without opening it, another name of a header that it need read only once.
    pub fn note_if_alias(&mut self, path: &Path, identity: (u64, u64)) {
        if self.identities.contains(&identity) {
            self.note(path);
        }
    }

    pub fn found(&self) -> impl Iterator<Item = (&Path, &Opened)> {
        self.paths.iter().filter_map(|(path, opened)| Some((Path::new(path), opened.as_ref()?)))
    }

    pub fn absent(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(|(_, opened)| opened.is_none()).map(|(path, _)| Path::new(path))
    }
}
