//! What a compile took from the disk, and whether the disk would still give the same.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::reach::{Reach, SourceLocation};
use crate::{
    cache::header_read::{Found, HeaderRead, content_digest},
    files::{
        disk::{Disk, Look, Stamp},
        opened::OpenedFiles,
    },
};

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

impl Inputs {
    /// A path does not show which search produced it, so it is kept in every form that it could have had.
    pub fn new(
        opened: &OpenedFiles,
        headers: &[HeaderRead],
        looks: Vec<Look>,
        reach: Reach,
        location: &SourceLocation,
    ) -> Self {
        let from_cwd =
            opened.absent().filter(|_| !reach.cwd).filter_map(|path| path.strip_prefix(&location.cwd).ok());
        let from_source =
            opened.absent().filter(|_| !reach.folder).filter_map(|path| location.beside_source(path));
        Self {
            found: headers.iter().map(|header| (header.path.clone(), header.found.clone())).collect(),
            distinct_files: headers.iter().map(|header| header.identity).collect::<BTreeSet<_>>().len(),
            absent: opened.absent().chain(from_cwd).map(Path::to_owned).collect(),
            absent_beside_source: from_source.map(Path::to_owned).collect(),
            looks,
        }
    }

    pub fn still_hold(&self, location: &SourceLocation) -> bool {
        let identities: Option<BTreeSet<_>> = self
            .found
            .iter()
            .map(|(path, found)| {
                let stamp = Stamp::of(path)?;
                let same = found.stamp == Some(stamp)
                    || fs::read(path).is_ok_and(|text| content_digest(&text) == found.digest);
                same.then_some((stamp.device, stamp.inode))
            })
            .collect();
        identities.is_some_and(|identities| identities.len() == self.distinct_files)
            && !self.absent.iter().any(|path| path.is_file())
            && !self.absent_beside_source.iter().any(|path| Path::new(location.folder()).join(path).is_file())
            && Disk::still_answers(&self.looks)
    }

    pub fn into_found(self) -> Vec<PathBuf> {
        self.found.into_iter().map(|(path, _)| path).collect()
    }
}
