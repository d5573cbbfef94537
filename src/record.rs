//! The lines of the journal. Fields are only ever added; `docs/journal.md` describes them.

use std::{borrow::Cow, path::Path, time::Duration};

use serde::Serialize;

use crate::{
    cache::CacheUse,
    compiler::{CompilerInfo, Host},
    engine::{Outcome, Status},
    finding::Finding,
    options::Options,
    request::Request,
    settings::Mode,
    version::Version,
};

pub const FORMAT: u32 = 1;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Compile(Box<Compile<'a>>),
    /// The driver refused an image.
    Load {
        function: &'a str,
        outcome: Status,
        result: i32,
        first_result: i32,
        driver: Option<Version>,
        findings: &'a [Finding],
    },
    /// An NVRTC is loaded that the guard cannot see into.
    Unguarded {
        library: &'a str,
        reason: &'a str,
    },
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: Option<Version>,
    path: Option<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Retry<'a> {
    changes: &'a [String],
    options: &'a Options,
    result: i32,
    duration_ms: f64,
    log: Cow<'a, str>,
}

/// What is known about a call, apart from its outcome.
pub struct Call<'a> {
    pub duration: Duration,
    pub mode: Mode,
    pub caller: Option<&'a str>,
    pub compiler: &'a CompilerInfo,
    pub host: &'a Host,
    /// The request, or why it was forwarded unread.
    pub request: Result<&'a Request, &'a str>,
    pub cache: Option<&'a CacheUse>,
    pub capture: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Compile<'a> {
    outcome: Status,
    result: i32,
    duration_ms: f64,
    first_attempt_ms: f64,
    mode: Mode,
    caller: Option<&'a str>,
    nvrtc: Versioned<'a>,
    headers: Option<Versioned<'a>>,
    cudart: Option<Version>,
    driver: Option<Version>,
    program: Option<Cow<'a, str>>,
    source_hash: Option<String>,
    options: Option<&'a Options>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forwarded: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    deliberate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<&'a CacheUse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capture: Option<&'a str>,
    findings: &'a [Finding],
    log: Cow<'a, str>,
    retries: Vec<Retry<'a>>,
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

impl<'a> Event<'a> {
    pub fn compile(call: &Call<'a>, outcome: &'a Outcome) -> Self {
        let versioned =
            |version, path: Option<&'a Path>| Versioned { version, path: path.map(Path::to_string_lossy) };
        let request = call.request.ok();
        let retries = outcome.run.retries.iter().map(|retry| Retry {
            changes: &retry.changes,
            options: &retry.options,
            result: retry.attempt.result,
            duration_ms: milliseconds(retry.attempt.duration),
            log: String::from_utf8_lossy(&retry.attempt.log),
        });
        Self::Compile(Box::new(Compile {
            outcome: outcome.status,
            result: outcome.result,
            duration_ms: milliseconds(call.duration),
            first_attempt_ms: milliseconds(outcome.run.first.duration),
            mode: call.mode,
            caller: call.caller,
            nvrtc: versioned(call.compiler.version, call.compiler.path.as_deref()),
            headers: outcome
                .headers
                .as_ref()
                .map(|headers| versioned(Some(headers.version), headers.path.as_deref())),
            cudart: call.host.cudart,
            driver: call.host.driver,
            program: request.map(|request| request.program.display_name()),
            source_hash: request.map(|request| request.program.hash().to_hex()[..32].to_owned()),
            options: request.map(|request| &request.options),
            forwarded: call.request.err(),
            deliberate: outcome.run.deliberate,
            cache: call.cache,
            capture: call.capture,
            findings: &outcome.findings,
            log: String::from_utf8_lossy(&outcome.run.first.log),
            retries: retries.collect(),
        }))
    }
}
