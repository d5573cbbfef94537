//! One process's file of records, and the markers of its compiles that have not ended.

use std::{fs, io, io::Write, path::PathBuf};

use rustix::fs::MetadataExt;

use crate::{
    files::trusted,
    journal::{folder::JournalFolder, process::random_word},
};

/// A marker's first line is the record of a start, or empty. It is used again, since making a file costs more than the whole guard.
pub const MARKER_ENDING: &str = "running";

/// It keeps no descriptor, since the host may close any and reuse its number.
pub struct Journal {
    folder: JournalFolder,
    stem: String,
    size_cap: u64,
    /// One for each compile that has run at the same time, and whether it is in use.
    markers: Vec<(PathBuf, bool)>,
}

impl Journal {
    pub fn new(folder: JournalFolder, size_cap: u64, stem: String) -> Self {
        Self { folder, stem, size_cap, markers: vec![] }
    }

    pub fn append(&mut self, line: &[u8]) -> io::Result<()> {
        self.append_here(line).or_else(|error| {
            let is_taken = |ending| {
                fs::symlink_metadata(self.path(ending))
                    .is_ok_and(|file| file.uid() != trusted::user_id() || file.nlink() > 1 || !file.is_file())
            };
            if !self.folder.is_shared || !["jsonl", "old.jsonl"].into_iter().any(is_taken) {
                return Err(error);
            }
            // Another user has seen the name, and put something there.
            self.stem = format!("{}-{}", self.stem.rsplit_once('-').unwrap_or_default().0, random_word());
            self.append_here(line)
        })
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.path.join(format!("{}.{ending}", self.stem))
    }

    fn append_here(&self, line: &[u8]) -> io::Result<()> {
        let path = self.path("jsonl");
        let (mut file, mut length) = self.folder.open(&path, true)?;
        // The file and its predecessor share the cap.
        if length > 0 && length + line.len() as u64 > self.size_cap / 2 {
            fs::rename(&path, self.path("old.jsonl"))?;
            (file, length) = self.folder.open(&path, true)?;
        }
        // Half a line would also spoil the next record.
        file.write_all(line).inspect_err(|_| _ = file.set_len(length))
    }

    /// Returns the marker's number.
    pub fn mark(&mut self, line: &[u8]) -> io::Result<usize> {
        let fresh = |journal: &Self| journal.path(&format!("{}.{MARKER_ENDING}", &random_word()[..8]));
        let number = self.markers.iter().position(|(_, busy)| !busy).unwrap_or_else(|| {
            self.markers.push((fresh(self), false));
            self.markers.len() - 1
        });
        if let Err(error) =
            self.folder.open(&self.markers[number].0, false).and_then(|(mut file, _)| file.write_all(line))
        {
            _ = fs::remove_file(&self.markers[number].0);
            self.markers[number].0 = fresh(self);
            return Err(error);
        }
        self.markers[number].1 = true;
        Ok(number)
    }

    pub fn unmark(&mut self, number: usize) {
        if let Some((path, busy)) = self.markers.get_mut(number) {
            *busy = false;
            if self.folder.open(path, false).and_then(|(mut file, _)| file.write_all(b"\n")).is_err() {
                _ = fs::remove_file(path);
            }
        }
    }

    /// At the process's end. A marker in use stays, since its compile will never end.
    pub fn remove_idle_markers(&self) {
        self.markers.iter().filter(|(_, busy)| !busy).for_each(|(path, _)| _ = fs::remove_file(path));
    }
}
