//! From a call and its outcome to its record.

use std::{borrow::Cow, path::Path, time::Duration};

use crate::{
    cuda::version::Version,
    journal::record::{Event, Record, RetryRecord, Versioned},
    model::{
        compiler::{CompilerInfo, Host},
        finding::Finding,
        outcome::{CacheUse, Outcome, Status, milliseconds},
        request::Request,
    },
    settings::Mode,
};

/// What is known about a call, apart from its outcome.
pub struct Call<'a> {
    pub duration: Duration,
    pub mode: Mode,

    pub compiler: &'a CompilerInfo,
    pub host: &'a Host,
    /// The request, or why it was forwarded unread.
    pub request: Result<&'a Request, &'a str>,
    pub cache: Option<&'a CacheUse>,
    pub capture: Option<&'a str>,
}

impl<'a> Record<'a> {
    fn of_outcome(event: Event, outcome: &'a Outcome, driver: Option<Version>) -> Self {
        Self {
            event,
            outcome: Some(outcome.status),
            result: Some(outcome.result),
            driver: Some(driver),
            findings: Some(Cow::Borrowed(&outcome.findings)),
            ..Self::default()
        }
    }

    pub fn of_load(function: &'a str, driver: Option<Version>, outcome: &'a Outcome) -> Self {
        Self {
            function: Some(function.into()),
            first_result: Some(outcome.attempts.first.result),
            ..Self::of_outcome(Event::Load, outcome, driver)
        }
    }

    pub fn of_dlopen(finding: &'a Finding) -> Self {
        let outcome = if finding.repair.is_some() { Status::Repaired } else { Status::Failed };
        Self {
            event: Event::Dlopen,
            outcome: Some(outcome),
            findings: Some(std::slice::from_ref(finding).into()),
            ..Self::default()
        }
    }

    pub fn of_unguarded(library: &'a str, reason: &'a str) -> Self {
        Self {
            event: Event::Unguarded,
            library: Some(library.into()),
            reason: Some(reason.into()),
            ..Self::default()
        }
    }

    pub fn of_compile(call: &Call<'a>, outcome: &'a Outcome) -> Self {
        let versioned =
            |version, path: Option<&'a Path>| Versioned { version, path: path.map(Path::to_string_lossy) };
        let (request, attempts) = (call.request.ok(), &outcome.attempts);
        let retries = attempts.retries.iter().map(|retry| RetryRecord {
            changes: Cow::Borrowed(&retry.changes),
            options: Cow::Borrowed(&retry.options),
            result: retry.attempt.result,
            duration_ms: milliseconds(retry.attempt.duration),
            log: String::from_utf8_lossy(&retry.attempt.log),
        });
        Self {
            duration_ms: Some(milliseconds(call.duration)),
            first_attempt_ms: Some(milliseconds(attempts.first.duration)),
            mode: Some(call.mode),
            caller: Some(call.host.caller.as_deref().map(Cow::from)),
            nvrtc: Some(versioned(call.compiler.version, call.compiler.path.as_deref())),
            headers: Some(
                outcome
                    .headers
                    .as_ref()
                    .map(|headers| versioned(Some(headers.version), headers.path.as_deref())),
            ),
            cudart: Some(call.host.cudart),
            program: Some(request.map(|request| request.program.display_name())),
            source_hash: Some(request.map(|request| request.program.hash().to_hex()[..32].to_owned().into())),
            options: Some(request.map(|request| Cow::Borrowed(&request.options))),
            forwarded: call.request.err().map(Cow::from),
            deliberate: attempts.deliberate,
            cache: call.cache.cloned(),
            capture: call.capture.map(Cow::from),
            log: Some(String::from_utf8_lossy(&attempts.first.log)),
            retries: Some(retries.collect()),
            ..Self::of_outcome(Event::Compile, outcome, call.host.driver)
        }
    }
}
