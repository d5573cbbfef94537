//! The cache's folder: entries, turns to compile, and the size cap.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
};
use serde::Serialize;

use super::key::Key;
use crate::{files::trusted, settings::CacheMode};

/// Each format version has a folder of its own.
const VERSION_FOLDER: &str = "v1";
const BLOCK: u64 = 4096;
/// Entries under one key differ in their headers, and a lookup tries each.
const MAX_VARIANTS: usize = 8;
/// A holder that is stopped, or on a host that vanished, never lets go.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// More than NVRTC keeps open for nested includes.
const SPARE_DESCRIPTORS: usize = 16;
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct Store {
    root: PathBuf,
    mode: CacheMode,
    size_cap: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

/// The right to compile one key while others wait.
pub struct Turn(Option<(PathBuf, File)>);

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((path, _)) = &self.0 {
            _ = fs::remove_file(path);
        }
    }
}

struct Stored {
    used: SystemTime,
    path: PathBuf,
    bytes: u64,
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_temporary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The least recently used first.
fn by_age(paths: impl Iterator<Item = PathBuf>) -> Vec<Stored> {
    let describe = |path: PathBuf| {
        let metadata = fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        Some(Stored { used: metadata.modified().ok()?, bytes: metadata.len().next_multiple_of(BLOCK), path })
    };
    let mut stored: Vec<_> = paths.filter_map(describe).collect();
    stored.sort_by_key(|file| file.used);
    stored
}

impl Store {
    /// For looking after a cache: it neither makes nor vets the folder.
    pub fn at(folder: &Path) -> Self {
        Self { root: folder.join(VERSION_FOLDER), mode: CacheMode::Private, size_cap: u64::MAX }
    }

    pub(super) fn open(folder: &Path, mode: CacheMode, size_cap: u64) -> io::Result<Self> {
        let store = Self { mode, size_cap, ..Self::at(folder) };
        for path in [folder, &store.root] {
            let metadata = match fs::metadata(path) {
                Err(_) if mode != CacheMode::ReadOnly => {
                    store.make_folder(path).and_then(|()| fs::metadata(path))?
                }
                metadata => metadata?,
            };
            let trusted = match mode {
                CacheMode::Private => trusted::is_trusted(&metadata),
                CacheMode::ReadOnly => metadata.mode() & 0o002 == 0,
                CacheMode::Shared => true,
            };
            if !trusted {
                return Err(io::Error::other(format!(
                    "{}; set CUGUARD_CACHE_MODE=shared to trust them",
                    trusted::untrusted(path)
                )));
            }
        }
        Ok(store)
    }

    /// In a shared cache the umask decides.
    fn permissions(&self, full: u32) -> u32 {
        if self.mode == CacheMode::Shared { full } else { full & 0o700 }
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(self.permissions(0o777)).create(path)
    }

    fn write(&self, folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.make_folder(folder)?;
        trusted::write_atomically(&folder.join(name), self.permissions(0o666), bytes)
    }

    fn open_to_append(&self, path: &Path) -> io::Result<File> {
        let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK;
        OpenOptions::new()
            .append(true)
            .create(true)
            .mode(self.permissions(0o666))
            .custom_flags(flags.bits() as i32)
            .open(path)
    }

    fn folder_of(&self, key: &Key) -> PathBuf {
        self.root.join("entries").join(key.name())
    }

    pub(super) fn entries(&self, key: &Key) -> impl Iterator<Item = PathBuf> + use<> {
        files_in(&self.folder_of(key)).filter(|path| !is_temporary(path) && path.is_file())
    }

    pub(super) fn mark_used(&self, entry: &Path) {
        use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        if self.mode != CacheMode::ReadOnly {
            _ = utimensat(
                CWD,
                entry,
                &Timestamps { last_access: now, last_modification: now },
                AtFlags::empty(),
            );
        }
    }

    pub(super) fn put(&self, key: &Key, bytes: &[u8]) -> io::Result<()> {
        let older = by_age(self.entries(key));
        for surplus in &older[..older.len().saturating_sub(MAX_VARIANTS - 1)] {
            _ = fs::remove_file(&surplus.path);
        }
        self.write(&self.folder_of(key), &blake3::hash(bytes).to_hex()[..32], bytes)?;
        // The tally's length counts blocks, so that no store has to walk the folder or take a lock.
        let mut tally = self.open_to_append(&self.root.join("tally"))?;
        tally.write_all(&vec![0; bytes.len().div_ceil(BLOCK as usize)])?;
        if tally.metadata()?.len() * BLOCK > self.size_cap {
            self.prune(self.size_cap / 10 * 8)?;
        }
        Ok(())
    }

    /// Waits while another process compiles `key`. A POSIX lock ends with its process, even if that has forked.
    pub(super) fn wait_for_turn(&self, key: &Key) -> Turn {
        let folder = self.root.join("locks");
        let path = folder.join(key.name());
        let opened = self
            .open_to_append(&path)
            .or_else(|_| self.make_folder(&folder).and_then(|()| self.open_to_append(&path)));
        let Ok(file) = opened else { return Turn(None) };
        // The lock's descriptor must not be one that NVRTC needs.
        if !(0..SPARE_DESCRIPTORS).map(|_| file.try_clone()).collect::<Vec<_>>().iter().all(Result::is_ok) {
            return Turn(None);
        }
        let started = Instant::now();
        let mut waited = false;
        while let Err(error) = fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            if ![Errno::AGAIN, Errno::ACCESS].contains(&error) || started.elapsed() > LONGEST_WAIT {
                break;
            }
            waited = true;
            std::thread::sleep(
                (started.elapsed() / 16).clamp(Duration::from_millis(1), Duration::from_millis(50)),
            );
        }
        // If the holder stored nothing, its waiters compile side by side, not in a queue.
        Turn((!waited).then_some((path, file)))
    }

    pub(super) fn library_digest(&self, label: &str) -> Option<blake3::Hash> {
        let text = fs::read(self.root.join("libraries").join(label)).ok()?;
        let (digest, check) = text.split_first_chunk::<32>()?;
        (blake3::hash(digest) == *check).then(|| (*digest).into())
    }

    pub(super) fn remember_library(&self, label: &str, digest: blake3::Hash) {
        if self.mode != CacheMode::ReadOnly {
            _ = self.write(
                &self.root.join("libraries"),
                label,
                &[*digest.as_bytes(), blake3::hash(digest.as_bytes()).into()].concat(),
            );
        }
    }

    fn all_files(&self) -> impl Iterator<Item = PathBuf> {
        files_in(&self.root.join("entries"))
            .filter(|folder| !folder.is_symlink())
            .flat_map(|folder| files_in(&folder))
    }

    pub fn usage(&self) -> Usage {
        let stored = by_age(self.all_files().filter(|path| !is_temporary(path)));
        Usage { entries: stored.len() as u64, bytes: stored.iter().map(|file| file.bytes).sum() }
    }

    /// Removes the least recently used entries until the rest fit, and returns what went.
    pub fn prune(&self, size: u64) -> io::Result<Usage> {
        let (temporary, entries): (Vec<_>, Vec<_>) = self.all_files().partition(|path| is_temporary(path));
        let entries = by_age(entries.into_iter());
        let mut left: u64 = entries.iter().map(|file| file.bytes).sum();
        let mut removed = Usage::default();
        for file in &entries {
            if left <= size {
                break;
            }
            match fs::remove_file(&file.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => _ = file.path.parent().map(fs::remove_dir),
            }
            left -= file.bytes;
            removed = Usage { entries: removed.entries + 1, bytes: removed.bytes + file.bytes };
        }
        let leftovers = temporary
            .into_iter()
            .chain(["locks", "libraries"].iter().flat_map(|name| files_in(&self.root.join(name))));
        for file in by_age(leftovers)
            .iter()
            .filter(|file| size == 0 || file.used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
        {
            _ = fs::remove_file(&file.path);
        }
        if self.root.is_dir() {
            self.open_to_append(&self.root.join("tally"))?.set_len(left / BLOCK)?;
        }
        Ok(removed)
    }
}
