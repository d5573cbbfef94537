//! What a compile took from the disk, and whether the disk would still give the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    cache::{
        header_read::HeaderRead,
        location::{Location, Place},
        searches::Searches,
        survey::Survey,
    },
    files::{
        content::DigestReader,
        disk::Disk,
        opened::{Dated, Opened, OpenedFiles},
    },
    model::request::Request,
};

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

/// What `Inputs::read` learns besides.
pub struct Reading {
    pub headers: Vec<HeaderRead>,
    pub survey: Arc<Survey>,
    /// Whether every path was of a known search.
    pub is_explained: bool,
}

fn header_read((path, opened): (&Path, &Opened)) -> Result<HeaderRead, &'static str> {
    HeaderRead::new(path.to_str().ok_or(NOT_TEXT)?, opened).ok_or("a header cannot be read")
}

/// The length of the outermost folder on the way to this one that is not there.
fn first_missing(
    folder: &Place,
    location: &Location,
    is_folder: &mut BTreeMap<OsString, bool>,
) -> Option<usize> {
    folder.1.match_indices('/').map(|(slash, _)| slash + 1).find(|&end| {
        let way = location.path(&Place(folder.0, folder.1[..end].into()));
        !*is_folder.entry(way.into()).or_insert_with_key(|way| Disk.is_folder(Path::new(way)))
    })
}

impl Inputs {
    pub fn read(
        request: &Request,
        location: &Location,
        opened: &OpenedFiles,
    ) -> Result<(Self, Reading), &'static str> {
        let mut headers = opened.found().map(header_read).collect::<Result<Vec<_>, _>>()?;
        let survey = Survey::of(&request.program, &headers).ok_or(CHANGED)?;
        let mut searches = Searches::new(request, location, &headers, &survey, opened);
        let places: Option<Vec<_>> = opened.found().map(|(path, _)| searches.forms_of(path)).collect();
        let (mut absent, mut folders) = (BTreeSet::new(), BTreeMap::new());
        let (mut last_folder, mut missing) = (Place(None, String::new()), None);
        for path in opened.absent() {
            for Place(anchor, mut rest) in searches.forms_of(path).ok_or(NOT_TEXT)? {
                // The paths are sorted, so most are in the folder of the one before.
                let folder = &rest[..rest.rfind('/').map_or(0, |slash| slash + 1)];
                if (anchor, folder) != (last_folder.0, &last_folder.1) {
                    last_folder = Place(anchor, folder.into());
                    missing = first_missing(&last_folder, location, &mut folders);
                }
                rest.truncate(missing.unwrap_or(rest.len()));
                absent.insert(Place(anchor, rest));
            }
        }
        let is_explained = !searches.met_unexplained;
        headers.iter_mut().zip(places.ok_or(NOT_TEXT)?).for_each(|(header, places)| header.places = places);
        let inputs = Self {
            found: headers.iter().map(|header| (header.places.clone(), header.digest)).collect(),
            same_files: same_files(headers.iter().map(|header| header.stamp.identity())),
            absent,
            dates: opened.dates().map(|(path, dated)| (path.into(), dated)).collect(),
        };
        let mut reader = DigestReader::default();
        let holds =
            headers.iter().all(|header| header.is_unchanged(&mut reader)) && inputs.rest_holds(location);
        holds.then_some((inputs, Reading { headers, survey, is_explained })).ok_or(CHANGED)
    }

    /// The headers' paths here, if all is as it was. No stamp is trusted: each header is read.
    pub fn still_hold(&self, location: &Location, digests: &mut Digests) -> Option<Vec<PathBuf>> {
        let (mut paths, mut identities, mut reader) = (vec![], vec![], DigestReader::default());
        for (places, digest) in &self.found {
            let (first, others) = places.split_first()?;
            let path = location.path(first);
            let read = || reader.of_path(&path).map(|(digest, stamp)| (digest, stamp.identity()));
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
