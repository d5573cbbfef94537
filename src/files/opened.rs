//! The files that NVRTC opened, or tried to, during one attempt.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::File,
    path::Path,
    sync::Mutex,
};

use crate::files::{
    content::{DigestReader, stamp_of},
    disk::{Disk, Stamp},
};

/// A file as it was just before NVRTC read it.
#[derive(Clone, Debug)]
pub struct Opened {
    pub stamp: Stamp,
    /// None if it could not be read.
    pub digest: Option<u128>,
    /// Whether the stamp will show a write during the compile.
    pub was_settled: bool,
}

impl Opened {
    fn new(stamp: Stamp, digest: impl FnOnce() -> Option<u128>) -> Self {
        Self { stamp, was_settled: stamp.is_settled(), digest: digest() }
    }
}

/// For a real compile, whose headers the process has mostly hashed before. A hit never comes here: it reads each one.
fn remembered(path: &Path, stamp: Stamp, read: impl FnOnce() -> Option<u128>) -> Option<u128> {
    const PLACES: usize = 2048;
    // Never waited for: after a fork the holder may be gone.
    static KNOWN: Mutex<Vec<Option<(Stamp, u128)>>> = Mutex::new(vec![]);
    let place = stamp.inode as usize % PLACES;
    let known = KNOWN.try_lock().ok().and_then(|known| *known.get(place)?).filter(|(of, _)| *of == stamp);
    known.map(|(_, digest)| digest).or_else(|| {
        let (is_lasting, digest) = (stamp.vouches_for_content(path), read()?);
        if is_lasting && let Ok(mut known) = KNOWN.try_lock() {
            known.resize(PLACES, None);
            known[place] = Some((stamp, digest));
        }
        Some(digest)
    })
}

/// A file's modification time in seconds, and its size, as debug information holds them.
pub type Dated = (i64, u64);

#[derive(Default)]
pub struct OpenedFiles {
    /// None stands for a path where there was no file. NVRTC asks thousands of times, and bytes compare faster than paths.
    paths: BTreeMap<OsString, Option<Opened>>,
    last_noted: OsString,
    reader: DigestReader,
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
        self.note_first(path, &|_| {
            // A reader of its own, so that no folder stays open while NVRTC runs.
            Some(Opened::new(Stamp::of(path)?, || Some(DigestReader::default().of_path(path)?.0)))
        });
    }

    /// Quicker than `note`, for a file that NVRTC has just opened, or has found not to exist.
    pub fn note_opened(&mut self, path: &Path, file: Option<&File>) {
        self.note_first(path, &|reader| {
            let stamp = stamp_of(file?)?;
            Some(Opened::new(stamp, || remembered(path, stamp, || reader.of_file(file?, stamp.size))))
        });
    }

    fn note_first(&mut self, path: &Path, look: &dyn Fn(&mut DigestReader) -> Option<Opened>) {
        // NVRTC asks for one path several times in a row.
        if self.last_noted != path.as_os_str() {
            path.as_os_str().clone_into(&mut self.last_noted);
            let look = || {
                look(&mut self.reader).inspect(|opened| _ = self.identities.insert(opened.stamp.identity()))
            };
            self.paths.entry(path.into()).or_insert_with(look);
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

    /// Found or not.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.keys().map(Path::new)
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
