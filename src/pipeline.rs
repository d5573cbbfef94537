//! A call of `nvrtcCompileProgram`: the engine, with the cache and the capture around it.

use std::path::PathBuf;

use crate::{
    cache::{self, CacheUse, Outputs},
    capture::Capture,
    compile_log::CompileLog,
    compiler::{Attempt, Compiler, SUCCESS},
    console,
    disk::Stamp,
    engine::{Outcome, Prepared, Status},
    request::Request,
    rules::{Context, Scene},
    search::{self, Run},
    settings::{Capture as Wanted, Mode},
    watch::Watch,
};

/// What a real NVRTC in this process offers, beyond attempts.
pub trait Nvrtc: Compiler {
    /// Start to note the files that it opens. Returns whether it can.
    fn start_watch(&mut self) -> bool;
    fn watch(&self) -> Watch;
    /// Those of the last attempt, which succeeded.
    fn outputs(&self) -> Option<Outputs>;
    /// The library's file, unless another has taken its place since it was loaded.
    fn loaded_stamp(&self) -> Option<Stamp>;
    /// The builtins library that it will use, where that is loaded already.
    fn loaded_builtins(&self) -> Option<PathBuf>;
    fn has_flow_callback(&self) -> bool;
    /// Whether the caller has compiled this program before.
    fn is_recompile(&self) -> bool;
}

pub struct Compiled {
    pub outcome: Outcome,
    /// The name expressions that NVRTC was given, in the caller's order.
    pub name_expressions: Vec<Vec<u8>>,
    /// What the caller is to read, where that is not what its program now holds.
    pub log: Option<Vec<u8>>,
    /// From the cache. NVRTC has then compiled nothing.
    pub served: Option<Outputs>,
    pub cache: Option<CacheUse>,
    pub capture: Option<String>,
    pub warnings: Vec<String>,
}

pub fn compile(request: &Request, nvrtc: &mut impl Nvrtc, scene: &Scene) -> Compiled {
    let settings = scene.settings;
    let mut warnings = vec![];
    let prepared = Prepared::new(request, nvrtc, scene);
    let watched = settings.capture.is_some() && nvrtc.start_watch();
    let (run, served, cache) = match &settings.cache {
        Some(folder) => {
            let answer = cache::compile(folder, &prepared.request, nvrtc, scene);
            warnings.extend(answer.warning);
            (answer.run, answer.served, Some(answer.used))
        }
        None => (search::run(&prepared.request, nvrtc, scene), None, None),
    };
    let name_expressions = prepared.request.name_expressions.clone();
    let outcome = prepared.conclude(run);

    let wanted =
        settings.capture == Some(Wanted::All) || (outcome.status != Status::Ok && !outcome.run.deliberate);
    let capture =
        settings.journal.as_ref().filter(|_| settings.capture.is_some() && wanted).and_then(|journal| {
            let mut watch = nvrtc.watch();
            served.iter().flat_map(|served| &served.headers_read).for_each(|path| watch.note(path));
            if !watched {
                warnings.push(
                    "this NVRTC's file calls cannot be watched, so captures lack the headers from the disk"
                        .into(),
                );
            }
            let saved =
                Capture::new(request, scene.compiler, &outcome, &watch).save(journal, settings.journal_size);
            saved
                .map_err(|error| {
                    warnings.push(format!("a capture was not saved in {}: {error}", journal.display()))
                })
                .ok()
        });
    let served = served.map(|served| served.outputs);
    let log = failure_log(request, &outcome, scene).or_else(|| Some(served.as_ref()?.log.clone()));
    Compiled { outcome, name_expressions, log, served, cache, capture, warnings }
}

/// The first attempt's own words, and then the diagnosis.
fn failure_log(request: &Request, outcome: &Outcome, scene: &Scene) -> Option<Vec<u8>> {
    if outcome.status != Status::Failed || scene.settings.mode == Mode::Observe {
        return None;
    }
    let (log, diagnosis) =
        (&outcome.run.first.log, console::diagnosis(&request.program.display_name(), outcome));
    let gap = if log.is_empty() || diagnosis.is_empty() { "" } else { "\n" };
    (!diagnosis.is_empty() || !outcome.run.retries.is_empty())
        .then(|| [log, gap.as_bytes(), diagnosis.as_bytes()].concat())
}

/// For a compile that was passed on unread. With a scene, the rules get to see its log.
pub fn forwarded(first: Attempt, scene: Option<&Scene>) -> Compiled {
    let findings = match scene.filter(|_| first.result != SUCCESS) {
        None => vec![],
        Some(scene) => search::explain(
            &Context::new(scene, &Request::default()),
            &CompileLog::parse(&String::from_utf8_lossy(&first.log)),
        ),
    };
    let outcome = Outcome::of_forwarded(Run { first, findings, ..Run::default() });
    Compiled {
        outcome,
        name_expressions: vec![],
        log: None,
        served: None,
        cache: None,
        capture: None,
        warnings: vec![],
    }
}
