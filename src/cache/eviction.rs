//! Counts the files of both formats, and keeps them under the cap.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    io,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::Serialize;

use super::folder::BLOCK;
use crate::cache::{folder::CacheFolder, format_1};

/// A compile looks at no more files than this of each format. In a larger cache they are a random sample.
const SAMPLE: usize = 512;
const SHARDS: usize = 256;
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    /// Results of compiles and links.
    pub entries: u64,
    pub bytes: u64,
}

struct Stored {
    used: SystemTime,
    path: PathBuf,
    bytes: u64,
}

impl Usage {
    fn of<'a>(files: impl IntoIterator<Item = &'a Stored>) -> Self {
        files.into_iter().fold(Self::default(), |usage, file| Self {
            entries: usage.entries
                + u64::from(
                    file.path.extension().is_none_or(|ending| ending == "object" || ending == "link"),
                ),
            bytes: usage.bytes + file.bytes,
        })
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    (!folder.is_symlink())
        .then(|| fs::read_dir(folder).ok())
        .flatten()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The least recently used first.
fn by_age(paths: impl IntoIterator<Item = PathBuf>) -> Vec<Stored> {
    let describe = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some(Stored { used: metadata.modified().ok()?, bytes: metadata.len().next_multiple_of(BLOCK), path })
    };
    let mut stored: Vec<_> = paths.into_iter().filter_map(describe).collect();
    stored.sort_unstable_by_key(|file| file.used);
    stored
}

/// Removes the first files until they add up to `bytes`, and returns those that went and those that are left.
fn remove_first(files: &[Stored], bytes: u64) -> io::Result<(&[Stored], &[Stored])> {
    let (mut freed, mut count) = (0, 0);
    while let Some(file) = files.get(count).filter(|_| freed < bytes) {
        match fs::remove_file(&file.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            // Format 1 has a folder for each key.
            _ if file.path.extension().is_none() => _ = file.path.parent().map(fs::remove_dir),
            _ => {}
        }
        (freed, count) = (freed + file.bytes, count + 1);
    }
    Ok(files.split_at(count))
}

impl CacheFolder {
    fn versions(&self) -> [PathBuf; 2] {
        [self.top.join(format_1::VERSION_FOLDER), self.root()]
    }

    fn files_of_format_1(&self) -> impl Iterator<Item = PathBuf> + use<> {
        files_in(&self.versions()[0].join("entries")).flat_map(|folder| files_in(&folder))
    }

    fn files_from_shard(&self, first: usize) -> impl Iterator<Item = PathBuf> {
        (first..first + SHARDS)
            .flat_map(|shard| files_in(&self.root().join(format!("{:02x}", shard % SHARDS))))
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.files_of_format_1().chain(self.files_from_shard(0)).filter(|path| !is_temporary(path))
    }

    pub fn usage(&self) -> Usage {
        Usage::of(&by_age(self.files()))
    }

    pub(super) fn size_after_eviction(&self) -> u64 {
        self.size_cap / 10 * 8
    }

    fn tallies(&self) -> [u64; 2] {
        self.versions()
            .map(|version| fs::metadata(version.join("tally")).map_or(0, |tally| tally.len() * BLOCK))
    }

    fn bytes_by_format(&self, files: &[Stored]) -> [u64; 2] {
        self.versions()
            .map(|version| Usage::of(files.iter().filter(|file| file.path.starts_with(&version))).bytes)
    }

    fn set_tallies(&self, bytes: [u64; 2]) -> io::Result<()> {
        let mut versions = self.versions().into_iter().zip(bytes).filter(|(version, _)| version.is_dir());
        versions.try_for_each(|(version, bytes)| {
            self.open_to_append(&version.join("tally"))?.set_len(bytes / BLOCK)
        })
    }

    /// Its work is bounded, whatever the cache holds. It frees more than was `added`, so the cache shrinks to its cap.
    pub(super) fn make_room(&self, added: u64) -> io::Result<()> {
        let mut tallies = self.tallies();
        if tallies.iter().sum::<u64>() <= self.size_cap {
            return Ok(());
        }
        let first_shard = RandomState::new().hash_one(SystemTime::now()) as usize % SHARDS;
        let samples: [Vec<_>; 2] = [
            self.files_of_format_1().take(SAMPLE).collect(),
            self.files_from_shard(first_shard).take(SAMPLE).collect(),
        ];
        let is_whole = samples.each_ref().map(|sample| sample.len() < SAMPLE);
        // A file that is being written is the newest, and one that was abandoned goes in its turn.
        let files = by_age(samples.into_iter().flatten());
        for (format, bytes) in
            self.bytes_by_format(&files).into_iter().enumerate().filter(|(format, _)| is_whole[*format])
        {
            tallies[format] = bytes;
        }
        let excess = tallies.iter().sum::<u64>().saturating_sub(self.size_after_eviction());
        let at_most =
            if is_whole == [true; 2] { excess } else { (Usage::of(&files).bytes / 4).max(2 * added) };
        let newest = files.len().saturating_sub(1);
        let freed = self.bytes_by_format(remove_first(&files[..newest], excess.min(at_most))?.0);
        self.set_tallies([0, 1].map(|format| tallies[format].saturating_sub(freed[format])))
    }

    /// Removes the least recently used files until the rest fit, and returns what went.
    pub fn prune(&self, size: u64) -> io::Result<Usage> {
        let (mut leftovers, files): (Vec<_>, Vec<_>) =
            self.files_of_format_1().chain(self.files_from_shard(0)).partition(|path| is_temporary(path));
        let files = by_age(files);
        let (removed, left) = remove_first(&files, Usage::of(&files).bytes.saturating_sub(size))?;
        for version in self.versions() {
            leftovers.extend(["locks", "libraries"].iter().flat_map(|name| files_in(&version.join(name))));
        }
        for file in by_age(leftovers)
            .iter()
            .filter(|file| size == 0 || file.used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        {
            _ = fs::remove_file(&file.path);
        }
        self.set_tallies(self.bytes_by_format(left))?;
        Ok(Usage::of(removed))
    }
}
