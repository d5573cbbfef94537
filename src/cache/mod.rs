//! An exact cache of successful compiles. It is given the work to do on a miss, and knows nothing of it.

mod entry;
mod header_read;
mod inputs;
mod key;
mod libraries;
mod macros;
mod obstacle;
mod reach;
pub mod store;

use std::path::{Path, PathBuf};

use self::{
    entry::{Entry, Summary},
    inputs::Inputs,
    key::Key,
    reach::{Reach, SourceLocation},
    store::Store,
};
use crate::{
    cache::obstacle::Obstacle,
    model::{
        compiler::{Attempt, LoadedNvrtc, SUCCESS},
        outcome::{Attempts, CacheUse, Outputs, milliseconds},
        request::Request,
    },
    rules::context::Surroundings,
    settings::CacheMode,
};

pub struct Served {
    pub outputs: Outputs,
    pub headers_read: Vec<PathBuf>,
}

pub struct Answer {
    pub attempts: Attempts,
    pub served: Option<Served>,
    pub used: CacheUse,
    pub warning: Option<String>,
}

pub fn get_or_compute<N: LoadedNvrtc>(
    folder: &Path,
    request: &Request,
    nvrtc: &mut N,
    surroundings: &Surroundings,
    work: impl FnOnce(&mut N) -> Attempts,
) -> Answer {
    let lookup = match Lookup::new(folder, request, nvrtc, surroundings) {
        Ok(lookup) => lookup,
        Err(obstacle) => {
            let (reason, warning) = obstacle.reason_and_warning(folder);
            return Answer {
                attempts: work(nvrtc),
                served: None,
                used: CacheUse::Bypass { reason },
                warning,
            };
        }
    };
    if let Some(hit) = lookup.look_up() {
        return hit;
    }
    let writable = surroundings.settings.cache_mode != CacheMode::ReadOnly;
    // Another process may be compiling this, or have finished since the first look.
    let turn = writable.then(|| lookup.store.wait_for_turn(&lookup.key));
    if let Some(hit) = turn.as_ref().and_then(|_| lookup.look_up()) {
        return hit;
    }
    let watched = writable && nvrtc.watch_files();
    surroundings.disk.take_looks();
    let attempts = work(nvrtc);
    let stored = match (writable, watched) {
        (false, _) => Err("the cache is read-only".into()),
        (_, false) => Err("this NVRTC's file calls cannot be watched".into()),
        _ => lookup.save(&attempts, nvrtc),
    };
    drop(turn);
    let (reason, warning) = stored.err().map(|obstacle| obstacle.reason_and_warning(folder)).unzip();
    Answer {
        attempts,
        served: None,
        used: CacheUse::Miss { stored: reason.is_none(), reason },
        warning: warning.flatten(),
    }
}

struct Lookup<'a> {
    store: Store,
    key: Key,
    builtins: Vec<PathBuf>,
    location: SourceLocation,
    request: &'a Request,
    surroundings: &'a Surroundings<'a>,
}

impl<'a> Lookup<'a> {
    fn new(
        folder: &Path,
        request: &'a Request,
        nvrtc: &impl LoadedNvrtc,
        surroundings: &'a Surroundings<'a>,
    ) -> Result<Self, Obstacle> {
        key::check_cacheable(request, nvrtc).map_err(Obstacle::Compile)?;
        let settings = surroundings.settings;
        let store =
            Store::open(folder, settings.cache_mode, settings.cache_size).map_err(Obstacle::Folder)?;
        let (libraries, builtins) = libraries::digest(&store, nvrtc, surroundings.compiler)?;
        let location = SourceLocation::of(&request.program)
            .ok_or("the program's name or the working directory is not UTF-8 text")?;
        Ok(Self {
            key: Key::new(request, libraries, surroundings),
            store,
            builtins,
            location,
            request,
            surroundings,
        })
    }

    fn look_up(&self) -> Option<Answer> {
        let mut files =
            Reach::all().flat_map(|reach| self.store.entries(&self.key.within(reach, &self.location)));
        files.find_map(|file| {
            let Entry { summary, mut outputs, mut first_log } = Entry::decode(&std::fs::read(&file).ok()?)?;
            let same_surroundings =
                summary.surroundings.is_none_or(|stored| stored == key::digest_of(self.surroundings));
            if !same_surroundings || !summary.inputs.still_hold(&self.location) {
                return None;
            }
            self.store.mark_used(&file);
            for log in [&mut first_log, &mut outputs.log] {
                *log = reach::rename_in_log(log, &summary.program, &self.location.name);
            }
            let first = Attempt { result: summary.first_result, log: first_log, ..Attempt::default() };
            let attempts = Attempts {
                repaired: first.result != SUCCESS,
                first,
                findings: summary.findings,
                assembly: summary.assembly,
                ..Attempts::default()
            };
            let served = Served { outputs, headers_read: summary.inputs.into_found() };
            Some(Answer {
                attempts,
                served: Some(served),
                used: CacheUse::Hit { saved_ms: summary.duration_ms },
                warning: None,
            })
        })
    }

    fn save(&self, attempts: &Attempts, nvrtc: &impl LoadedNvrtc) -> Result<(), Obstacle> {
        if attempts.result() != SUCCESS {
            return Err("the compile failed".into());
        }
        if nvrtc.loaded_builtins().is_some_and(|used| !self.builtins.contains(&used)) {
            return Err("NVRTC took its builtins library from an unforeseen place".into());
        }
        if SourceLocation::of(&self.request.program).as_ref() != Some(&self.location) {
            return Err("the working directory changed during the compile".into());
        }
        let outputs = nvrtc.outputs().ok_or("NVRTC did not hand over its outputs")?;
        let opened = nvrtc.opened_files();
        let headers = header_read::read_unchanged(&opened).ok_or("a header changed during the compile")?;
        if headers.iter().any(|header| key::mentions_time(&header.text)) {
            return Err("a header uses the date or time".into());
        }
        let reach = Reach::of(self.request, &headers, &outputs, &attempts.first.log, &self.location);
        let summary = Summary {
            program: self.location.name.clone(),
            duration_ms: milliseconds(
                attempts.first.duration + attempts.retries.iter().map(|retry| retry.attempt.duration).sum(),
            ),
            first_result: attempts.first.result,
            findings: attempts.findings.clone(),
            assembly: attempts.assembly.clone(),
            surroundings: attempts.repaired.then(|| key::digest_of(self.surroundings)),
            inputs: Inputs::new(
                &opened,
                &headers,
                self.surroundings.disk.take_looks(),
                reach,
                &self.location,
            ),
        };
        let bytes = Entry { summary, outputs, first_log: attempts.first.log.clone() }
            .encode()
            .ok_or("a header's path is not UTF-8 text")?;
        self.store.put(&self.key.within(reach, &self.location), &bytes).map_err(Obstacle::Folder)
    }
}
