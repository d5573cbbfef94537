//! The only way that rules look at files. It can remember what it was asked, so that a stored
//! decision can be checked against the disk of a later day.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::Debug,
    fs::{self, File, Metadata},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};

use crate::{cuda::defines::defined_number, strings::matching::fits};

/// NVIDIA's headers state their version and their owner within this many bytes.
const HEAD_BYTES: u64 = 32 << 10;
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_REMEMBERED_NUMBERS: usize = 256;

/// Changes whenever a file does. No call can set the change time back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub changed: (i64, i64),
}

impl Stamp {
    pub fn new(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// None for anything but a regular file, so that nothing ever waits on a pipe.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().filter(Metadata::is_file).map(|metadata| Self::new(&metadata))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Question {
    IsFile,
    Number(String),
    Head,
    Text,
    List,
    RealPath,
    OpenToAll,
}

/// A question about a path, and a digest of the answer that it got.
pub type Look = (Question, PathBuf, String);

#[derive(Default)]
pub struct Disk {
    looks: Option<RefCell<BTreeMap<(Question, PathBuf), String>>>,
}

impl Disk {
    pub fn remembering() -> Self {
        Self { looks: Some(RefCell::default()) }
    }

    /// What was asked since the last call.
    pub fn take_looks(&self) -> Vec<Look> {
        let looks = self.looks.as_ref().map(RefCell::take).unwrap_or_default();
        looks.into_iter().map(|((question, path), answer)| (question, path, answer)).collect()
    }

    pub fn still_answers(looks: &[Look]) -> bool {
        let disk = Self::remembering();
        for (question, path, _) in looks {
            match question {
                Question::IsFile => _ = disk.is_file(path),
                Question::Number(name) => _ = disk.number(path, name),
                Question::Head => _ = disk.head(path),
                Question::Text => _ = disk.text(path),
                Question::List => _ = disk.list(path),
                Question::RealPath => _ = disk.real_path(path),
                Question::OpenToAll => _ = disk.is_open_to_all(path),
            }
        }
        disk.take_looks() == looks
    }

    fn note<T: Debug>(&self, question: impl FnOnce() -> Question, path: &Path, answer: T) -> T {
        if let Some(looks) = &self.looks {
            let digest = blake3::hash(format!("{answer:?}").as_bytes()).to_hex()[..16].to_owned();
            looks.borrow_mut().entry((question(), path.into())).or_insert(digest);
        }
        answer
    }

    pub fn is_file(&self, path: &Path) -> bool {
        self.note(|| Question::IsFile, path, path.is_file())
    }

    /// The value of `#define NAME` near the top of a header. Each compile asks, so answers are kept.
    pub fn number(&self, path: &Path, name: &str) -> Option<u32> {
        type Known = Vec<(Stamp, String, Option<u32>)>;
        static KNOWN: Mutex<Known> = Mutex::new(vec![]);
        let answer = Stamp::of(path).and_then(|stamp| {
            // Never wait: after a fork the holder may be gone, and reading the file is only slower.
            let mut known = KNOWN.try_lock().ok();
            let mut earlier = known.iter().flat_map(|known| known.iter());
            if let Some((.., number)) = earlier.find(|(of, called, _)| *of == stamp && called == name) {
                return *number;
            }
            let number = defined_number(read(path, HEAD_BYTES)?.as_bytes(), name);
            if let Some(known) = &mut known {
                if known.len() == MAX_REMEMBERED_NUMBERS {
                    known.clear();
                }
                known.push((stamp, name.into(), number));
            }
            number
        });
        self.note(|| Question::Number(name.into()), path, answer)
    }

    pub fn head(&self, path: &Path) -> Option<String> {
        self.note(|| Question::Head, path, read(path, HEAD_BYTES))
    }

    pub fn text(&self, path: &Path) -> Option<String> {
        self.note(|| Question::Text, path, read(path, MAX_FILE_BYTES))
    }

    /// The sorted names in a folder that fit these patterns.
    pub fn list_fitting(&self, path: &Path, patterns: &str) -> Vec<String> {
        self.list(path).into_iter().filter(|name| fits(patterns, name)).collect()
    }

    pub fn list(&self, path: &Path) -> Vec<String> {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        self.note(|| Question::List, path, names)
    }

    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        self.note(|| Question::RealPath, path, path.canonicalize().ok())
    }

    /// Whether any user may add files there, as in `/tmp`.
    pub fn is_open_to_all(&self, path: &Path) -> bool {
        self.note(
            || Question::OpenToAll,
            path,
            fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o1002 == 0o1002),
        )
    }
}

fn read(path: &Path, limit: u64) -> Option<String> {
    let mut bytes = Vec::with_capacity(Stamp::of(path)?.size.min(limit) as usize);
    File::open(path).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
