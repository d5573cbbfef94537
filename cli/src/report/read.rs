//! Streams the records of any number of journals.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::{Context, Result};
use cuguard_core::{
    journal::record::{self, Event, Record, given},
    model::finding::Finding,
};

use crate::ui;

/// A record, and the text that it was read from.
pub struct Line<'a> {
    record: Record<'a>,
    pub text: &'a [u8],
}

impl<'a> std::ops::Deref for Line<'a> {
    type Target = Record<'a>;

    fn deref(&self) -> &Record<'a> {
        &self.record
    }
}

impl<'a> Line<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        let record: Record = serde_json::from_slice(text).ok().filter(|_| text.starts_with(b"{"))?;
        let known =
            record.event == Event::Unguarded || (record.event != Event::Unknown && record.outcome.is_some());
        (known && (1..=record::FORMAT).contains(&record.format)).then_some(Self { record, text })
    }

    pub fn findings(&self) -> &[Finding] {
        self.findings.as_deref().unwrap_or_default()
    }

    /// For `--show`.
    pub fn id(&self) -> String {
        blake3::hash(self.text).to_hex()[..10].into()
    }

    pub fn program(&self) -> &str {
        given(&self.program).map_or("(unnamed)", |name| name)
    }

    pub fn host(&self) -> &str {
        self.host.as_deref().unwrap_or("(unknown)")
    }

    pub fn log(&self) -> &str {
        self.log.as_deref().unwrap_or_default()
    }

    pub fn process_key(&self) -> u64 {
        hash_of((self.host(), self.pid, &self.process))
    }
}

pub fn hash_of(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(
        &std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(),
        value,
    )
}

/// A file's number and an offset in it, packed so that a million of them are small.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(u64);

const OFFSET_BITS: u32 = 40;

pub struct Journals {
    files: Vec<PathBuf>,
}

impl Journals {
    pub fn under(paths: &[PathBuf]) -> Result<Self> {
        let mut files = vec![];
        for entry in paths.iter().flat_map(walkdir::WalkDir::new) {
            let entry = entry?;
            if entry.path().is_file()
                && (entry.depth() == 0 || entry.path().extension().is_some_and(|ending| ending == "jsonl"))
            {
                files.push(entry.path().canonicalize()?);
            }
        }
        files.sort();
        files.dedup();
        Ok(Self { files })
    }

    pub fn len(&self) -> usize {
        self.files.len()
    }

    /// Returns how many lines were cut, foreign or of a newer format.
    pub fn each(&self, mut visit: impl FnMut(&Line, Position) -> Result<()>) -> Result<u64> {
        let progress = ui::bytes_bar(
            self.files.iter().filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum(),
        );
        let (mut skipped, mut line) = (0, vec![]);
        for (number, path) in (0u64..).zip(&self.files) {
            let file = match File::open(path) {
                // A live journal has rotated.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
                opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let (mut reader, mut offset) = (BufReader::with_capacity(1 << 18, progress.wrap_read(file)), 0);
            while let length @ 1.. = reader.read_until(b'\n', &mut line)? {
                match Line::parse(&line) {
                    Some(record) => visit(&record, Position(number << OFFSET_BITS | offset))?,
                    None => skipped += u64::from(!line.trim_ascii().is_empty()),
                }
                offset += length as u64;
                line.clear();
            }
        }
        Ok(skipped)
    }

    pub fn at<T>(&self, Position(position): Position, read: impl FnOnce(&Line) -> T) -> Option<T> {
        let mut file = File::open(&self.files[(position >> OFFSET_BITS) as usize]).ok()?;
        file.seek(SeekFrom::Start(position & ((1 << OFFSET_BITS) - 1))).ok()?;
        let mut line = vec![];
        BufReader::new(file).read_until(b'\n', &mut line).ok()?;
        Line::parse(&line).map(|record| read(&record))
    }
}
