//! Streams the records of any number of journals.

use std::{
    borrow::Cow,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
};

use anyhow::{Context, Result};
use cuguard_core::{engine::Status, record::FORMAT};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::ui;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Versioned<'a> {
    #[serde(borrow)]
    pub version: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
pub struct Finding<'a> {
    #[serde(borrow)]
    pub rule: Cow<'a, str>,
    #[serde(borrow)]
    pub message: Cow<'a, str>,
    #[serde(borrow)]
    pub advice: Cow<'a, str>,
}

#[derive(Deserialize)]
pub struct CacheUse<'a> {
    pub state: &'a str,
    #[serde(default)]
    pub saved_ms: f64,
}

/// Only `format` and `event` must be there.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Record<'a> {
    format: u32,
    pub event: &'a str,
    pub time: Option<&'a str>,
    pub host: Option<String>,
    pub pid: u64,
    pub thread: u64,
    pub process: Option<&'a str>,
    pub rank: Option<u64>,
    pub outcome: Option<Status>,
    pub deliberate: bool,
    pub duration_ms: f64,
    pub caller: Option<String>,
    pub program: Option<String>,
    pub source_hash: Option<&'a str>,
    pub nvrtc: Option<Versioned<'a>>,
    pub headers: Option<Versioned<'a>>,
    pub cudart: Option<&'a str>,
    pub driver: Option<&'a str>,
    pub cache: Option<CacheUse<'a>>,
    pub findings: Vec<Finding<'a>>,
    pub library: Option<String>,
    pub reason: Option<String>,
    pub capture: Option<String>,
    /// These can be long, and are seldom needed.
    pub options: Option<&'a RawValue>,
    pub log: Option<&'a RawValue>,
    pub retries: Option<&'a RawValue>,
    #[serde(skip)]
    pub line: &'a [u8],
}

impl<'a> Record<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let record: Self = serde_json::from_slice(line).ok().filter(|_| line.starts_with(b"{"))?;
        let known = record.event == "unguarded"
            || (["compile", "load"].contains(&record.event) && record.outcome.is_some());
        (known && (1..=FORMAT).contains(&record.format)).then_some(Self { line, ..record })
    }

    /// For `--show`.
    pub fn id(&self) -> String {
        blake3::hash(self.line).to_hex()[..10].into()
    }

    pub fn program(&self) -> &str {
        self.program.as_deref().unwrap_or("(unnamed)")
    }

    pub fn host(&self) -> &str {
        self.host.as_deref().unwrap_or("(unknown)")
    }

    pub fn log(&self) -> String {
        self.log.and_then(|log| serde_json::from_str(log.get()).ok()).unwrap_or_default()
    }

    pub fn process_key(&self) -> u64 {
        hash_of((self.host(), self.pid, self.process))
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
    pub fn each(&self, mut visit: impl FnMut(&Record, Position) -> Result<()>) -> Result<u64> {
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
                match Record::parse(&line) {
                    Some(record) => visit(&record, Position(number << OFFSET_BITS | offset))?,
                    None => skipped += u64::from(!line.trim_ascii().is_empty()),
                }
                offset += length as u64;
                line.clear();
            }
        }
        Ok(skipped)
    }

    pub fn at<T>(&self, Position(position): Position, read: impl FnOnce(&Record) -> T) -> Option<T> {
        let mut file = File::open(&self.files[(position >> OFFSET_BITS) as usize]).ok()?;
        file.seek(SeekFrom::Start(position & ((1 << OFFSET_BITS) - 1))).ok()?;
        let mut line = vec![];
        BufReader::new(file).read_until(b'\n', &mut line).ok()?;
        Record::parse(&line).map(|record| read(&record))
    }
}
