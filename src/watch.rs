//! The files that NVRTC opened, or tried to, during a compile.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use crate::disk::Stamp;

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

/// None stands for a path where there was no file.
#[derive(Clone, Debug, Default)]
pub struct Watch(pub BTreeMap<PathBuf, Option<Opened>>);

impl Watch {
    pub fn note(&mut self, path: &Path) {
        if !self.0.contains_key(path) {
            let digest =
                |stamp| (!is_settled(&stamp)).then(|| blake3::hash(&fs::read(path).unwrap_or_default()));
            self.0.insert(
                path.into(),
                Stamp::of(path).map(|stamp| Opened { stamp, unsettled_digest: digest(stamp) }),
            );
        }
    }

    pub fn found(&self) -> impl Iterator<Item = (&PathBuf, &Opened)> {
        self.0.iter().filter_map(|(path, opened)| Some((path, opened.as_ref()?)))
    }

    pub fn absent(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().filter(|(_, opened)| opened.is_none()).map(|(path, _)| path)
    }
}
