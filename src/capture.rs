//! A compile saved with all that it read, so that it can be replayed elsewhere.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use serde::{Deserialize, Serialize};

use crate::{
    compiler::CompilerInfo,
    engine::{Outcome, Status},
    options::Options,
    private,
    request::Request,
    toolkit::version::MARKERS,
    version::Version,
    watch::Watch,
};

pub const FORMAT: u32 = 1;
const FOLDER: &str = "captures";

/// A string where it is UTF-8, and otherwise an array of bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    Utf8(String),
    Bytes(Vec<u8>),
}

impl From<Vec<u8>> for Text {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Utf8)
    }
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Utf8(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Named {
    pub name: Text,
    pub text: Text,
}

/// What NVRTC is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub name: Option<Text>,
    pub source: Text,
    pub headers: Vec<Named>,
    pub name_expressions: Vec<Text>,
    pub options: Options,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    pub format: u32,
    pub nvrtc: Option<Version>,
    /// Of the first attempt.
    pub result: i32,
    pub log: Text,
    pub outcome: Status,
    pub working_directory: Text,
    #[serde(flatten)]
    pub job: Job,
    /// Headers from the disk, by the paths that NVRTC used.
    pub files: Vec<Named>,
}

impl Capture {
    pub fn new(request: &Request, compiler: &CompilerInfo, outcome: &Outcome, watch: &Watch) -> Self {
        let text = |bytes: &[u8]| Text::from(bytes.to_vec());
        let path_text = |path: &Path| text(path.as_os_str().as_encoded_bytes());
        // With the tree's version marker, a guarded replay sees the same mismatch.
        let tree = outcome.headers.as_ref().and_then(|headers| headers.path.as_ref());
        let marker =
            tree.and_then(|tree| MARKERS.iter().map(|(file, _)| tree.join(file)).find(|file| file.is_file()));
        let mut paths: Vec<PathBuf> = watch.found().map(|(path, _)| path.to_owned()).chain(marker).collect();
        paths.sort();
        paths.dedup();
        let program = &request.program;
        Self {
            format: FORMAT,
            nvrtc: compiler.version,
            result: outcome.run.first.result,
            log: text(&outcome.run.first.log),
            outcome: outcome.status,
            working_directory: path_text(&std::env::current_dir().unwrap_or("/".into())),
            job: Job {
                name: program.name.as_deref().map(text),
                source: text(&program.source),
                headers: program
                    .headers
                    .iter()
                    .map(|header| Named { name: text(&header.name), text: text(&header.text) })
                    .collect(),
                name_expressions: request.name_expressions.iter().map(|name| text(name)).collect(),
                options: request.options.clone(),
            },
            files: paths
                .iter()
                .filter_map(|path| Some(Named { name: path_text(path), text: fs::read(path).ok()?.into() }))
                .collect(),
        }
    }

    /// Returns its path from the journal's folder. The same compile is saved once.
    pub fn save(&self, journal: &Path, size_cap: u64) -> io::Result<String> {
        static BYTES_SAVED: AtomicU64 = AtomicU64::new(0);
        let bytes = serde_json::to_vec(self)?;
        let name = format!("{FOLDER}/{}.json", &blake3::hash(&bytes).to_hex()[..16]);
        if !journal.join(&name).exists() {
            if BYTES_SAVED.fetch_add(bytes.len() as u64, Ordering::Relaxed) > size_cap {
                return Err(io::Error::other("this process's captures have reached CUGUARD_JOURNAL_SIZE"));
            }
            private::make_folder(&journal.join(FOLDER))?;
            private::write_atomically(&journal.join(&name), 0o600, &bytes)?;
        }
        Ok(name)
    }
}
