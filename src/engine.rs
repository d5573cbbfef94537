//! One compile from request to outcome: the checks that come first, the attempts, and the verdict.

use serde::{Deserialize, Serialize};

use crate::{
    compiler::{COMPILATION_FAILED, Compiler, SUCCESS},
    finding::{Finding, Kind},
    request::Request,
    rules::{self, Context, Scene},
    search::{self, Run},
    settings::Mode,
    toolkit::version::HeadersInUse,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Repaired,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    /// What the caller gets.
    pub result: i32,
    pub findings: Vec<Finding>,
    pub headers: Option<HeadersInUse>,
    pub run: Run,
}

/// A request that is ready for its first attempt.
pub struct Prepared {
    pub request: Request,
    findings: Vec<Finding>,
    headers: Option<HeadersInUse>,
}

pub fn guard(request: &Request, compiler: &mut dyn Compiler, scene: &Scene) -> Outcome {
    let prepared = Prepared::new(request, compiler, scene);
    let run = search::run(&prepared.request, compiler, scene);
    prepared.conclude(run)
}

impl Prepared {
    pub fn new(original: &Request, compiler: &mut dyn Compiler, scene: &Scene) -> Self {
        let settings = scene.settings;
        let context = Context::new(scene, original);
        let mut request = Request { c_locale: settings.shields_locale(), ..original.clone() };
        let findings = rules::before(&context).into_iter().map(|lead| {
            // The C locale, which needs no edit, hides no failure, so strict mode has it too.
            let allowed = lead.repair.as_ref().filter(|repair| {
                settings.mode == Mode::Repair || (repair.edits.is_empty() && request.c_locale)
            });
            match allowed.map(|repair| repair.apply(&request, compiler, settings)) {
                Some(Ok(next)) => {
                    request = next;
                    lead.repaired()
                }
                _ => lead.finding,
            }
        });
        Self { findings: findings.collect(), request, headers: context.headers_in_use().cloned() }
    }

    pub fn conclude(self, mut run: Run) -> Outcome {
        let mut findings = self.findings;
        let refused = findings.iter().any(|finding| finding.kind == Kind::Cause);
        // What a rule says with the log in hand replaces what it said before, except a refusal.
        findings.retain(|early| {
            early.kind == Kind::Cause || run.findings.iter().all(|late| late.rule != early.rule)
        });
        for late in std::mem::take(&mut run.findings) {
            if !findings.iter().any(|known| *known == late || (refused && known.rule == late.rule)) {
                findings.push(late);
            }
        }
        let result = match run.first.result {
            SUCCESS if refused => COMPILATION_FAILED,
            _ if run.repaired => SUCCESS,
            result => result,
        };
        let status = match result {
            SUCCESS if findings.iter().any(|finding| finding.kind == Kind::Repaired) => Status::Repaired,
            SUCCESS => Status::Ok,
            _ => Status::Failed,
        };
        Outcome { status, result, findings, headers: self.headers, run }
    }
}

impl Outcome {
    /// For a compile that was only forwarded.
    pub fn of_forwarded(run: Run) -> Self {
        Prepared { request: Request::default(), findings: vec![], headers: None }.conclude(run)
    }

    /// The findings that explain a failure.
    pub fn causes(&self) -> impl Iterator<Item = &Finding> {
        let explained = self.status == Status::Failed && !self.run.deliberate;
        // Mangled guards that were left as they are make errors anywhere.
        self.findings.iter().filter(move |finding| {
            explained
                && (finding.kind == Kind::Cause
                    || (finding.kind == Kind::Warning && finding.rule != rules::header_mismatch::RULE.name))
        })
    }
}
