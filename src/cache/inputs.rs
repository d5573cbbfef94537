//! What a compile took from the disk, and whether the disk would still give the same.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::reach::{Place, Reach};
use crate::{
    disk::{Disk, Look, Stamp},
    watch::Watch,
};

pub struct HeaderRead {
    pub path: PathBuf,
    pub text: Vec<u8>,
    found: Found,
    identity: (u64, u64),
}

#[derive(Clone, Serialize, Deserialize)]
struct Found {
    digest: String,
    /// Spares reading the file while it has not changed.
    stamp: Option<Stamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Inputs {
    found: Vec<(PathBuf, Found)>,
    /// `#pragma once` knows a file under any name, so a link and a copy differ.
    distinct_files: usize,
    absent: BTreeSet<PathBuf>,
    /// From the folder in the program's name, whichever that is.
    absent_beside_source: BTreeSet<PathBuf>,
    /// What the rules asked.
    looks: Vec<Look>,
}

fn digest(text: &[u8]) -> String {
    blake3::hash(text).to_hex()[..40].to_owned()
}

/// None if anything is no longer as NVRTC saw it.
pub fn read_unchanged(watch: &Watch) -> Option<Vec<HeaderRead>> {
    if watch.absent().any(|path| path.is_file()) {
        return None;
    }
    let headers = watch.found().map(|(path, opened)| {
        let text = fs::read(path).ok()?;
        let unchanged = Stamp::of(path)? == opened.stamp
            && opened.unsettled_digest.is_none_or(|before| before == blake3::hash(&text));
        let found =
            Found { digest: digest(&text), stamp: opened.unsettled_digest.is_none().then_some(opened.stamp) };
        unchanged.then(|| HeaderRead {
            path: path.into(),
            text,
            found,
            identity: (opened.stamp.device, opened.stamp.inode),
        })
    });
    headers.collect()
}

impl Inputs {
    /// A path does not show which search produced it, so it is kept in every form that it could have had.
    pub fn new(watch: &Watch, headers: &[HeaderRead], looks: Vec<Look>, reach: Reach, place: &Place) -> Self {
        let from_cwd =
            watch.absent().filter(|_| !reach.cwd).filter_map(|path| path.strip_prefix(&place.cwd).ok());
        let from_source =
            watch.absent().filter(|_| !reach.folder).filter_map(|path| place.beside_source(path));
        Self {
            found: headers.iter().map(|header| (header.path.clone(), header.found.clone())).collect(),
            distinct_files: headers.iter().map(|header| header.identity).collect::<BTreeSet<_>>().len(),
            absent: watch.absent().chain(from_cwd).map(Path::to_owned).collect(),
            absent_beside_source: from_source.map(Path::to_owned).collect(),
            looks,
        }
    }

    pub fn still_hold(&self, place: &Place) -> bool {
        let identities: Option<BTreeSet<_>> = self
            .found
            .iter()
            .map(|(path, found)| {
                let stamp = Stamp::of(path)?;
                let same = found.stamp == Some(stamp)
                    || fs::read(path).is_ok_and(|text| digest(&text) == found.digest);
                same.then_some((stamp.device, stamp.inode))
            })
            .collect();
        identities.is_some_and(|identities| identities.len() == self.distinct_files)
            && !self.absent.iter().any(|path| path.is_file())
            && !self.absent_beside_source.iter().any(|path| Path::new(place.folder()).join(path).is_file())
            && Disk::still_answers(&self.looks)
    }

    pub fn into_found(self) -> Vec<PathBuf> {
        self.found.into_iter().map(|(path, _)| path).collect()
    }
}
