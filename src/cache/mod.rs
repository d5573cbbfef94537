//! An exact cache of successful compiles. It wraps the repair loop, which knows nothing of it.

mod entry;
mod inputs;
mod key;
mod libraries;
mod macros;
mod reach;
pub mod store;

use std::path::{Path, PathBuf};

pub use entry::Outputs;
use serde::Serialize;

use self::{
    entry::{Entry, Summary},
    inputs::Inputs,
    key::Key,
    reach::{Place, Reach},
    store::Store,
};
use crate::{
    compiler::{Attempt, SUCCESS},
    pipeline::Nvrtc,
    record::milliseconds,
    request::Request,
    rules::Scene,
    search::{self, Run},
    settings::CacheMode,
};

/// For the journal.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum CacheUse {
    Hit {
        saved_ms: f64,
    },
    Miss {
        stored: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Bypass {
        reason: String,
    },
}

pub struct Served {
    pub outputs: Outputs,
    pub headers_read: Vec<PathBuf>,
}

pub struct Answer {
    pub run: Run,
    pub served: Option<Served>,
    pub used: CacheUse,
    pub warning: Option<String>,
}

/// Why a compile is not cached. Only trouble with the folder is worth a warning.
enum Obstacle {
    Compile(String),
    Folder(std::io::Error),
}

impl From<&str> for Obstacle {
    fn from(reason: &str) -> Self {
        Self::Compile(reason.into())
    }
}

impl Obstacle {
    fn reason_and_warning(self, folder: &Path) -> (String, Option<String>) {
        match self {
            Self::Compile(reason) => (reason, None),
            Self::Folder(error) => (
                error.to_string(),
                Some(format!("the cache in {} cannot be used: {error}", folder.display())),
            ),
        }
    }
}

pub fn compile(folder: &Path, request: &Request, nvrtc: &mut impl Nvrtc, scene: &Scene) -> Answer {
    let job = match Job::new(folder, request, nvrtc, scene) {
        Ok(job) => job,
        Err(obstacle) => {
            let (reason, warning) = obstacle.reason_and_warning(folder);
            return Answer {
                run: search::run(request, nvrtc, scene),
                served: None,
                used: CacheUse::Bypass { reason },
                warning,
            };
        }
    };
    if let Some(hit) = job.look_up() {
        return hit;
    }
    let writable = scene.settings.cache_mode != CacheMode::ReadOnly;
    // Another process may be compiling this, or have finished since the first look.
    let turn = writable.then(|| job.store.wait_for_turn(&job.key));
    if let Some(hit) = turn.as_ref().and_then(|_| job.look_up()) {
        return hit;
    }
    let watched = writable && nvrtc.start_watch();
    scene.disk.take_looks();
    let run = search::run(request, nvrtc, scene);
    let stored = match (writable, watched) {
        (false, _) => Err("the cache is read-only".into()),
        (_, false) => Err("this NVRTC's file calls cannot be watched".into()),
        _ => job.save(&run, nvrtc),
    };
    drop(turn);
    let (reason, warning) = stored.err().map(|obstacle| obstacle.reason_and_warning(folder)).unzip();
    Answer {
        run,
        served: None,
        used: CacheUse::Miss { stored: reason.is_none(), reason },
        warning: warning.flatten(),
    }
}

struct Job<'a> {
    store: Store,
    key: Key,
    builtins: Vec<PathBuf>,
    place: Place,
    request: &'a Request,
    scene: &'a Scene<'a>,
}

impl<'a> Job<'a> {
    fn new(
        folder: &Path,
        request: &'a Request,
        nvrtc: &impl Nvrtc,
        scene: &'a Scene<'a>,
    ) -> Result<Self, Obstacle> {
        key::check_cacheable(request, nvrtc).map_err(Obstacle::Compile)?;
        let settings = scene.settings;
        let store =
            Store::open(folder, settings.cache_mode, settings.cache_size).map_err(Obstacle::Folder)?;
        let (libraries, builtins) = libraries::digest(&store, nvrtc, scene.compiler)?;
        let place = Place::of(&request.program)
            .ok_or("the program's name or the working directory is not UTF-8 text")?;
        Ok(Self { key: Key::new(request, libraries, settings), store, builtins, place, request, scene })
    }

    fn look_up(&self) -> Option<Answer> {
        let mut files =
            Reach::all().flat_map(|reach| self.store.entries(&self.key.within(reach, &self.place)));
        files.find_map(|file| {
            let Entry { summary, mut outputs, mut first_log } = Entry::decode(&std::fs::read(&file).ok()?)?;
            let same_surroundings =
                summary.surroundings.is_none_or(|stored| stored == key::surroundings(self.scene));
            if !same_surroundings || !summary.inputs.still_hold(&self.place) {
                return None;
            }
            self.store.mark_used(&file);
            for log in [&mut first_log, &mut outputs.log] {
                *log = reach::rename_in_log(log, &summary.program, &self.place.name);
            }
            let first = Attempt { result: summary.first_result, log: first_log, ..Attempt::default() };
            let run = Run {
                repaired: first.result != SUCCESS,
                first,
                findings: summary.findings,
                ptx_as_cubin: summary.ptx_as_cubin,
                ..Run::default()
            };
            let served = Served { outputs, headers_read: summary.inputs.into_found() };
            Some(Answer {
                run,
                served: Some(served),
                used: CacheUse::Hit { saved_ms: summary.duration_ms },
                warning: None,
            })
        })
    }

    fn save(&self, run: &Run, nvrtc: &impl Nvrtc) -> Result<(), Obstacle> {
        if run.first.result != SUCCESS && !run.repaired {
            return Err("the compile failed".into());
        }
        if nvrtc.loaded_builtins().is_some_and(|used| !self.builtins.contains(&used)) {
            return Err("NVRTC took its builtins library from an unforeseen place".into());
        }
        if Place::of(&self.request.program).as_ref() != Some(&self.place) {
            return Err("the working directory changed during the compile".into());
        }
        let outputs = nvrtc.outputs().ok_or("NVRTC did not hand over its outputs")?;
        let watch = nvrtc.watch();
        let headers = inputs::read_unchanged(&watch).ok_or("a header changed during the compile")?;
        if headers.iter().any(|header| key::mentions_time(&header.text)) {
            return Err("a header uses the date or time".into());
        }
        let reach = Reach::of(self.request, &headers, &outputs, &run.first.log, &self.place);
        let summary = Summary {
            program: self.place.name.clone(),
            duration_ms: milliseconds(
                run.first.duration + run.retries.iter().map(|retry| retry.attempt.duration).sum(),
            ),
            first_result: run.first.result,
            findings: run.findings.clone(),
            ptx_as_cubin: run.ptx_as_cubin,
            surroundings: run.repaired.then(|| key::surroundings(self.scene)),
            inputs: Inputs::new(&watch, &headers, self.scene.disk.take_looks(), reach, &self.place),
        };
        let bytes = Entry { summary, outputs, first_log: run.first.log.clone() }
            .encode()
            .ok_or("a header's path is not UTF-8 text")?;
        self.store.put(&self.key.within(reach, &self.place), &bytes).map_err(Obstacle::Folder)
    }
}
