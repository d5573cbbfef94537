//! A call of `nvrtcCompileProgram`: the repair loop, with the cache and the capture around it.

use crate::{
    cache,
    cuda::compile_log::CompileLog,
    journal::{capture::Capture, console},
    model::{
        compiler::{Attempt, LoadedNvrtc, SUCCESS},
        outcome::{Attempts, CacheUse, Outcome, Outputs, Status},
        request::Request,
    },
    repair::{
        cubin,
        preflight::{Preflight, outcome_of},
        retry_loop,
    },
    rules::{
        context::{Context, Surroundings},
        policy::Policy,
    },
    settings::{CaptureMode, Mode},
};

pub struct CallResult {
    pub outcome: Outcome,
    /// The name expressions that NVRTC was given, in the caller's order.
    pub name_expressions: Vec<Vec<u8>>,
    /// What the caller is to read, where that is not what its program now holds.
    pub log: Option<Vec<u8>>,
    /// From the cache. NVRTC has then compiled nothing.
    pub served: Option<Outputs>,
    /// What the cubin calls give, or why they fail, where NVRTC made no cubin.
    pub cubin: Option<Result<Vec<u8>, String>>,
    pub cache: Option<CacheUse>,
    pub capture: Option<String>,
    pub warnings: Vec<String>,
}

pub fn compile<N: LoadedNvrtc>(request: &Request, nvrtc: &mut N, surroundings: &Surroundings) -> CallResult {
    let settings = surroundings.settings;
    let mut warnings = vec![];
    let preflight = Preflight::new(request, nvrtc, surroundings);
    let watched = settings.capture.is_some() && nvrtc.watch_files();
    let work = |nvrtc: &mut N| retry_loop::attempt_and_repair(&preflight.request, nvrtc, surroundings);
    let (attempts, served, cache) = match &settings.cache {
        Some(folder) => {
            let answer = cache::get_or_compute(folder, &preflight.request, nvrtc, surroundings, work);
            warnings.extend(answer.warning);
            (answer.attempts, answer.served, Some(answer.used))
        }
        None => (work(nvrtc), None, None),
    };
    let name_expressions = preflight.request.name_expressions.clone();
    let mut outcome = preflight.conclude(attempts, settings);

    let wanted = settings.capture == Some(CaptureMode::All)
        || (outcome.status != Status::Ok && !outcome.attempts.deliberate);
    let capture =
        settings.journal.as_ref().filter(|_| settings.capture.is_some() && wanted).and_then(|journal| {
            let mut opened = nvrtc.opened_files();
            served.iter().flat_map(|served| &served.headers_read).for_each(|path| opened.note(path));
            if !watched {
                warnings.push(
                    "this NVRTC's file calls cannot be watched, so captures lack the headers from the disk"
                        .into(),
                );
            }
            let saved = Capture::new(request, surroundings, &outcome, &opened, settings.journal_size)
                .and_then(|capture| capture.save(journal, settings.journal_size));
            saved
                .map_err(|error| {
                    warnings.push(format!("a capture was not saved in {}: {error}", journal.display()))
                })
                .ok()
        });
    let served = served.map(|served| served.outputs);
    let mut log = failure_log(request, &outcome, surroundings).or_else(|| Some(served.as_ref()?.log.clone()));
    let cubin = outcome.attempts.assembly.as_ref().map(|assembly| {
        let ptx = served
            .as_ref()
            .and_then(|served| served.images.get("nvrtcGetPTX").cloned())
            .unwrap_or_else(|| nvrtc.ptx());
        cubin::for_caller(nvrtc, ptx, assembly, &mut outcome.findings)
    });
    if let Some(Err(reason)) = &cubin {
        let last = outcome.attempts.retries.last().map(|retry| retry.attempt.log.clone());
        log = Some([log.or(last).unwrap_or_default(), format!("cuguard: {reason}\n").into()].concat());
    }
    CallResult { outcome, name_expressions, log, served, cubin, cache, capture, warnings }
}

/// The first attempt's own words, and then the diagnosis.
fn failure_log(request: &Request, outcome: &Outcome, surroundings: &Surroundings) -> Option<Vec<u8>> {
    if outcome.status != Status::Failed || surroundings.settings.mode == Mode::Observe {
        return None;
    }
    let (log, diagnosis) =
        (&outcome.attempts.first.log, console::diagnosis(&request.program.display_name(), outcome));
    let gap = if log.is_empty() || diagnosis.is_empty() { "" } else { "\n" };
    (!diagnosis.is_empty() || !outcome.attempts.retries.is_empty())
        .then(|| [log, gap.as_bytes(), diagnosis.as_bytes()].concat())
}

/// For a compile that was passed on unread. With surroundings, the rules get to see its log.
pub fn forwarded(first: Attempt, policy: &Policy, surroundings: Option<&Surroundings>) -> CallResult {
    let findings = match surroundings.filter(|_| first.result != SUCCESS) {
        None => vec![],
        Some(surroundings) => retry_loop::explain(
            &Context::new(surroundings, &Request::default()),
            &CompileLog::parse(&String::from_utf8_lossy(&first.log)),
        ),
    };
    let outcome = outcome_of(Attempts { first, findings, ..Attempts::default() }, policy);
    CallResult {
        outcome,
        name_expressions: vec![],
        log: None,
        served: None,
        cubin: None,
        cache: None,
        capture: None,
        warnings: vec![],
    }
}
