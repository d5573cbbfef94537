//! The files that NVRTC opened, or tried to, during one attempt.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{File, Metadata},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::files::{
    disk::{Disk, MAX_FILE_BYTES, Stamp},
    in_memory,
};

/// Of a header's content. Every hit computes it for every header, so it is the fastest hash that is wide enough.
pub fn content_digest(text: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(text)
}

/// The same digest, through a buffer that stays in the processor's cache. It leaves the file's position alone.
fn digest_in_pieces(file: &File, size: u64) -> Option<u128> {
    const PIECE: u64 = 64 << 10;
    // One byte more than the file has, so that a short read shows its end.
    let mut buffer = vec![0; PIECE.min(size + 1) as usize];
    let (mut hasher, mut done) = (twox_hash::XxHash3_128::new(), 0);
    while done.max(size) < MAX_FILE_BYTES {
        let length = file.read_at(&mut buffer, done).ok()?;
        hasher.write(&buffer[..length]);
        done += length as u64;
        if length == 0 || (done == size && length < buffer.len()) {
            return Some(hasher.finish_128());
        }
    }
    None
}

/// Of a regular file's content, and its stamp just before.
pub fn read_digest(path: &Path) -> Option<(u128, Stamp)> {
    let stamp = Stamp::of(path)?;
    let digest = match in_memory::look_up(path) {
        None => digest_in_pieces(&File::open(path).ok()?, stamp.size)?,
        Some(_) => content_digest(&Disk.content(path)?.0),
    };
    Some((digest, stamp))
}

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
        self.note_first(path, &|| Some(Opened::new(Stamp::of(path)?, || Some(read_digest(path)?.0))));
    }

    /// Quicker than `note`, for a file that NVRTC has just opened, or has found not to exist.
    pub fn note_opened(&mut self, path: &Path, file: Option<&File>) {
        self.note_first(path, &|| {
            let stamp = Stamp::new(&file?.metadata().ok().filter(Metadata::is_file)?);
            Some(Opened::new(stamp, || digest_in_pieces(file?, stamp.size)))
        });
    }

    fn note_first(&mut self, path: &Path, look: &dyn Fn() -> Option<Opened>) {
        self.paths
            .entry(path.into())
            .or_insert_with(|| look().inspect(|opened| _ = self.identities.insert(opened.stamp.identity())));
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

#[test]
fn a_digest_in_pieces_is_that_of_the_whole_even_if_the_size_has_changed() {
    use std::io::Write;
    for length in [0, 1, 240, 241, 65_535, 65_536, 65_537, 200_000] {
        let (text, mut file): (Vec<_>, _) =
            ((0..length).map(|at| (at % 251) as u8).collect(), tempfile::tempfile().unwrap());
        file.write_all(&text).unwrap();
        for believed in [length, length / 2, length + 7] {
            assert_eq!(
                digest_in_pieces(&file, believed),
                Some(content_digest(&text)),
                "{length} as {believed}"
            );
        }
    }
}
