//! What a compile took from the disk, and whether the disk would still give the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    cache::{
        location::{Location, Place},
        searches::Searches,
    },
    files::{
        disk::{Disk, Stamp},
        opened::{Dated, Opened, OpenedFiles, content_digest},
    },
    model::request::Request,
};

pub struct HeaderRead {
    /// As NVRTC spelled it.
    pub path: String,
    pub text: Vec<u8>,
    pub places: Vec<Place>,
    digest: u128,
    identity: (u64, u64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    /// Each header's places, which must all be one path, and the digest of its content.
    found: Vec<(Vec<Place>, u128)>,
    /// `#pragma once` knows a file under any name, so a link and a copy differ. For each header, the first that is the same file.
    same_files: Vec<usize>,
    /// One that ends in `/` stands for all that was looked for under a folder that is not there.
    absent: BTreeSet<Place>,
    dates: Vec<(PathBuf, Option<Dated>)>,
}

/// What one lookup has read, since variants share most of their headers.
pub type Digests = BTreeMap<OsString, Option<(u128, (u64, u64))>>;

const CHANGED: &str = "a header changed during the compile";
const NOT_TEXT: &str = "a header's path is not UTF-8 text";

fn same_files(identities: impl Iterator<Item = (u64, u64)>) -> Vec<usize> {
    let mut first = BTreeMap::new();
    identities.enumerate().map(|(index, identity)| *first.entry(identity).or_insert(index)).collect()
}

fn read_unchanged((path, opened): (&Path, &Opened)) -> Result<HeaderRead, &'static str> {
    let (text, identity) = Disk.content(path).ok_or("a header cannot be read")?;
    let digest = content_digest(&text);
    (Stamp::of(path) == Some(opened.stamp) && Some(digest) == opened.digest).then_some(()).ok_or(CHANGED)?;
    Ok(HeaderRead { path: path.to_str().ok_or(NOT_TEXT)?.into(), text, places: vec![], digest, identity })
}

impl Inputs {
    /// Also returns the headers, and whether every path was of a known search.
    pub fn read(
        request: &Request,
        location: &Location,
        opened: &OpenedFiles,
    ) -> Result<(Self, Vec<HeaderRead>, bool), &'static str> {
        let mut headers = opened.found().map(read_unchanged).collect::<Result<Vec<_>, _>>()?;
        let mut searches = Searches::new(request, location, &headers, opened);
        let places: Option<Vec<_>> = opened.found().map(|(path, _)| searches.forms_of(path)).collect();
        let (mut absent, mut folders) = (BTreeSet::new(), BTreeMap::new());
        for path in opened.absent() {
            for Place(anchor, mut rest) in searches.forms_of(path).ok_or(NOT_TEXT)? {
                let mut is_folder = |end: usize| {
                    *folders
                        .entry(Place(anchor, rest[..end].into()))
                        .or_insert_with_key(|place| Disk.is_folder(&location.path(place)))
                };
                let missing =
                    rest.match_indices('/').map(|(slash, _)| slash + 1).find(|&end| !is_folder(end));
                rest.truncate(missing.unwrap_or(rest.len()));
                absent.insert(Place(anchor, rest));
            }
        }
        let is_explained = !searches.met_unexplained;
        headers.iter_mut().zip(places.ok_or(NOT_TEXT)?).for_each(|(header, places)| header.places = places);
        let inputs = Self {
            found: headers.iter().map(|header| (header.places.clone(), header.digest)).collect(),
            same_files: same_files(headers.iter().map(|header| header.identity)),
            absent,
            dates: opened.dates().map(|(path, dated)| (path.into(), dated)).collect(),
        };
        inputs.rest_holds(location).then_some((inputs, headers, is_explained)).ok_or(CHANGED)
    }

    /// The headers' paths here, if all is as it was. No stamp is trusted: each header is read.
    pub fn still_hold(&self, location: &Location, digests: &mut Digests) -> Option<Vec<PathBuf>> {
        let (mut paths, mut identities) = (vec![], vec![]);
        for (places, digest) in &self.found {
            let (first, others) = places.split_first()?;
            let path = location.path(first);
            let read = || Disk.content(&path).map(|(text, identity)| (content_digest(&text), identity));
            let (now, identity) = (*digests.entry(path.clone().into()).or_insert_with(read))?;
            (now == *digest && others.iter().all(|other| location.path(other) == path)).then_some(())?;
            paths.push(path);
            identities.push(identity);
        }
        (same_files(identities.into_iter()) == self.same_files && self.rest_holds(location)).then_some(paths)
    }

    fn rest_holds(&self, location: &Location) -> bool {
        let is_there = |place: &Place| match place.1.ends_with('/') {
            true => Disk.is_folder(&location.path(place)),
            false => Disk.is_file(&location.path(place)),
        };
        !self.absent.iter().any(is_there) && self.dates.iter().all(|(path, dated)| Disk.dated(path) == *dated)
    }
}
