//! A compile saved with all that it read, so that it can be replayed elsewhere.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use serde::{Deserialize, Serialize};

use crate::{
    cuda::version::Version,
    files::{opened::OpenedFiles, trusted},
    model::{
        outcome::{Outcome, Status},
        request::{Header, Request},
    },
    rules::context::Surroundings,
    strings::bytes_as_json,
    toolkit::version::MARKERS,
};

pub const FORMAT: u32 = 1;
const FOLDER: &str = "captures";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Capture {
    pub format: u32,
    pub nvrtc: Option<Version>,
    pub caller: Option<Arc<str>>,
    /// Of the first attempt.
    pub result: i32,
    #[serde(with = "bytes_as_json")]
    pub log: Vec<u8>,
    pub outcome: Status,
    #[serde(with = "bytes_as_json")]
    pub working_directory: Vec<u8>,
    #[serde(flatten)]
    pub request: Request,
    /// Headers from the disk, by the paths that NVRTC used.
    pub files: Vec<Header>,
}

impl Capture {
    pub fn new(
        request: &Request,
        surroundings: &Surroundings,
        outcome: &Outcome,
        opened: &OpenedFiles,
        size_cap: u64,
    ) -> io::Result<Self> {
        let path_text = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
        // A precompiled header is NVRTC's own product, and a replay does without it.
        let precompiled: Vec<_> = ["use-pch", "create-pch"]
            .iter()
            .flat_map(|name| request.options.all(name))
            .map(|option| Path::new(option.value))
            .collect();
        let headers = || {
            opened.found().filter(|(path, _)| {
                path.extension().is_none_or(|ending| ending != "pch")
                    && !precompiled.iter().any(|named| path.ends_with(named))
            })
        };
        let in_memory: usize = request.program.texts().map(<[u8]>::len).sum();
        if in_memory as u64 + headers().map(|(_, file)| file.stamp.size).sum::<u64>() > size_cap {
            return Err(io::Error::other("it is larger than CUGUARD_JOURNAL_SIZE"));
        }
        // With the tree's version marker, a guarded replay sees the same mismatch.
        let tree = outcome.headers.as_ref().and_then(|headers| headers.path.as_ref());
        let marker =
            tree.and_then(|tree| MARKERS.iter().map(|(file, _)| tree.join(file)).find(|file| file.is_file()));
        let mut paths: Vec<PathBuf> = headers().map(|(path, _)| path.to_owned()).chain(marker).collect();
        paths.sort();
        paths.dedup();

        Ok(Self {
            format: FORMAT,
            nvrtc: surroundings.compiler.version,
            caller: surroundings.host.caller.clone(),
            result: outcome.attempts.first.result,
            log: outcome.attempts.first.log.clone(),
            outcome: outcome.status,
            working_directory: path_text(&std::env::current_dir().unwrap_or("/".into())),
            request: request.clone(),
            files: paths
                .iter()
                .filter_map(|path| Some(Header { name: path_text(path), text: fs::read(path).ok()? }))
                .collect(),
        })
    }

    /// Returns its path from the journal's folder. The same compile is saved once.
    pub fn save(&self, journal: &Path, size_cap: u64) -> io::Result<String> {
        static BYTES_SAVED: AtomicU64 = AtomicU64::new(0);
        let bytes = serde_json::to_vec(self)?;
        let name = format!("{FOLDER}/{}.json", &blake3::hash(&bytes).to_hex()[..16]);
        if !journal.join(&name).exists() {
            let with_this = |saved: u64| Some(saved + bytes.len() as u64).filter(|total| *total <= size_cap);
            if BYTES_SAVED.fetch_update(Ordering::Relaxed, Ordering::Relaxed, with_this).is_err() {
                return Err(io::Error::other("this process's captures would pass CUGUARD_JOURNAL_SIZE"));
            }
            trusted::make_folder(&journal.join(FOLDER))?;
            trusted::write_atomically(&journal.join(&name), 0o600, &bytes)?;
        }
        Ok(name)
    }
}
