//! Sums records up. It keeps 24 bytes for each compile, and bounded tables for the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use cuguard_core::{
    cuda::{compile_log::CompileLog, version::Version},
    journal::record::{Event, given},
    model::outcome::{CacheUse, Status},
    rules::process::jitify::has_reached_marker,
};
use serde::Serialize;

use super::read::{Journals, Line, Position, hash_of};

const TOP: usize = 10;
/// Past this many distinct causes or callers, the rest are counted together.
const MAX_GROUPS: usize = 1000;
const OTHERS: &str = "(others)";
const NO_RULE: &str = "no-known-cause";
const PARTS: [&str; 4] = ["NVRTC", "headers", "runtime", "driver"];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Outcomes {
    pub ok: u64,
    pub repaired: u64,
    pub failed: u64,
    /// Jitify's failures, which are not counted as failed.
    pub deliberate: u64,
}

#[derive(Serialize)]
pub struct Cause {
    pub rule: String,
    pub message: String,
    pub advice: String,
    pub count: u64,
    pub example: String,
}

#[derive(Clone, Default, Serialize)]
pub struct Caller {
    pub library: String,
    pub compiles: u64,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct Kernel {
    pub program: String,
    pub example: String,
    pub compiles: usize,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct OddHost {
    pub host: String,
    pub part: &'static str,
    pub has: BTreeSet<Version>,
    pub most_have: BTreeSet<Version>,
}

#[derive(Default, Serialize)]
pub struct Cache {
    pub hits: u64,
    pub misses: u64,
    pub bypassed: u64,
    pub seconds_saved: f64,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub files: usize,
    pub skipped_lines: u64,
    pub hosts: usize,
    pub processes: usize,
    pub ranks: usize,
    pub compiles: Outcomes,
    pub refused_loads: Outcomes,
    pub unguarded: u64,
    pub seconds: f64,
    pub cache: Cache,
    pub causes: Vec<Cause>,
    pub callers: Vec<Caller>,
    pub slowest: Vec<Kernel>,
    pub repeated: Vec<Kernel>,
    pub odd_hosts: Vec<OddHost>,
}

struct Compile {
    kernel: u64,
    position: Position,
    seconds: f32,
}

#[derive(Default)]
pub struct Tally {
    summary: Summary,
    processes: HashSet<u64>,
    ranks: HashSet<u64>,
    causes: BTreeMap<u64, Cause>,
    callers: BTreeMap<String, Caller>,
    hosts: BTreeMap<String, [BTreeSet<Version>; 4]>,
    compiles: Vec<Compile>,
    /// By thread: Jitify's last failure on purpose, and its program, while no attempt has followed.
    unfollowed: BTreeMap<u64, (String, Cause)>,
}

impl Tally {
    pub fn add(&mut self, record: &Line, position: Position) {
        self.processes.insert(record.process_key());
        self.ranks.extend(record.rank.flatten().map(u64::from));
        self.add_versions(record);
        for finding in record.findings() {
            self.add_cause(record, &finding.rule, &finding.message, &finding.advice);
        }
        // A program may only have been probing, so this is a cause and no failure.
        if record.event == Event::Dlopen {
            return;
        }
        let outcomes = if record.event == Event::Load {
            &mut self.summary.refused_loads
        } else {
            &mut self.summary.compiles
        };
        match record.outcome {
            Some(Status::Ok) => outcomes.ok += 1,
            Some(Status::Repaired) => outcomes.repaired += 1,
            Some(Status::Failed) if record.deliberate => outcomes.deliberate += 1,
            Some(Status::Failed) => outcomes.failed += 1,
            None => {
                self.summary.unguarded += 1;
                let message = format!(
                    "{} was not guarded, because {}",
                    record.library.as_deref().unwrap_or("?"),
                    record.reason.as_deref().unwrap_or("?")
                );
                self.add_cause(
                    record,
                    "unguarded",
                    &message,
                    "put the guard first in LD_PRELOAD, and load NVRTC with dlopen",
                );
            }
        }
        if record.event == Event::Compile {
            self.follow_jitify(record);
            self.add_compile(record, position);
        }
    }

    fn follow_jitify(&mut self, record: &Line) {
        let thread = hash_of((record.process_key(), record.thread));
        if let Some((_, cause)) =
            self.unfollowed.remove(&thread).filter(|(program, _)| program != record.program())
        {
            self.count_as_failed(cause);
        }
        if record.deliberate && record.outcome == Some(Status::Failed) {
            let log = CompileLog::parse(record.log());
            if let Some(header) = log.missing_header().filter(|_| !has_reached_marker(&log)) {
                let message = format!("Jitify asked for {header}, and did not try again");
                let cause = Cause {
                    rule: NO_RULE.into(),
                    message,
                    advice: "put that header's folder on the include path".into(),
                    count: 0,
                    example: record.id(),
                };
                self.unfollowed.insert(thread, (record.program().into(), cause));
            }
        }
    }

    fn count_as_failed(&mut self, cause: Cause) {
        self.summary.compiles.deliberate -= 1;
        self.summary.compiles.failed += 1;
        self.causes.entry(hash_of((&cause.rule, &cause.message))).or_insert(cause).count += 1;
    }

    fn add_versions(&mut self, record: &Line) {
        let [nvrtc, headers] = [record.nvrtc.as_ref(), given(&record.headers)].map(|part| part?.version);
        let known = self.hosts.entry(record.host().into()).or_default();
        for (known, version) in
            known.iter_mut().zip([nvrtc, headers, record.cudart.flatten(), record.driver.flatten()])
        {
            known.extend(version.filter(|_| known.len() < TOP));
        }
    }

    fn add_cause(&mut self, record: &Line, rule: &str, message: &str, advice: &str) {
        let is_new = !self.causes.contains_key(&hash_of((rule, message)));
        let message = if is_new && self.causes.len() >= MAX_GROUPS { OTHERS } else { message };
        let new = || Cause {
            rule: rule.into(),
            message: message.into(),
            advice: advice.into(),
            count: 0,
            example: record.id(),
        };
        self.causes.entry(hash_of((rule, message))).or_insert_with(new).count += 1;
    }

    fn add_compile(&mut self, record: &Line, position: Position) {
        if record.outcome == Some(Status::Failed) && !record.deliberate && record.findings().is_empty() {
            let log = record.log();
            let error = log
                .lines()
                .find_map(|line| Some(CompileLog::parse(line).errors.first()?.message))
                .unwrap_or("the log holds no error");
            self.add_cause(
                record,
                NO_RULE,
                &error.chars().take(200).collect::<String>(),
                "read the whole log with --show",
            );
        }
        let seconds = record.duration_ms.unwrap_or_default() / 1000.0;
        self.summary.seconds += seconds;
        let library = given(&record.caller).map_or("(unknown)", |caller| caller);
        let library = if self.callers.len() >= MAX_GROUPS && !self.callers.contains_key(library) {
            OTHERS
        } else {
            library
        };
        let caller = self.callers.entry(library.into()).or_default();
        (caller.compiles, caller.seconds) = (caller.compiles + 1, caller.seconds + seconds);
        let cache = &mut self.summary.cache;
        match record.cache {
            Some(CacheUse::Hit { saved_ms }) => {
                (cache.hits, cache.seconds_saved) =
                    (cache.hits + 1, cache.seconds_saved + (saved_ms / 1000.0 - seconds).max(0.0))
            }
            Some(CacheUse::Miss { .. }) => cache.misses += 1,
            Some(_) => cache.bypassed += 1,
            None => {}
        }
        // A vendor's program has no hash, so it repeats nothing.
        let kernel = given(&record.source_hash).map_or(hash_of(record.text), |source| {
            hash_of((source, given(&record.options).map(|options| &options.0)))
        });
        self.compiles.push(Compile { kernel, position, seconds: seconds as f32 });
    }

    pub fn finish(mut self, journals: &Journals, skipped_lines: u64) -> Summary {
        std::mem::take(&mut self.unfollowed).into_values().for_each(|(_, cause)| self.count_as_failed(cause));
        let kernel = |same: &[Compile]| {
            journals.at(same[0].position, |record| Kernel {
                program: record.program().into(),
                example: record.id(),
                compiles: same.len(),
                seconds: total(same),
            })
        };
        self.compiles
            .sort_unstable_by(|a, b| b.seconds.total_cmp(&a.seconds).then(a.position.cmp(&b.position)));
        let slowest = self.compiles.chunks(1).take(TOP).filter_map(kernel).collect();
        self.compiles.sort_unstable_by_key(|compile| (compile.kernel, compile.position));
        let mut repeats: Vec<_> =
            self.compiles.chunk_by(|a, b| a.kernel == b.kernel).filter(|same| same.len() > 1).collect();
        repeats.sort_by(|a, b| total(b).total_cmp(&total(a)));
        let mut causes: Vec<_> = self.causes.into_values().collect();
        causes.sort_by(|a, b| (b.count, &a.rule, &a.message).cmp(&(a.count, &b.rule, &b.message)));
        let mut callers: Vec<_> =
            self.callers.into_iter().map(|(library, caller)| Caller { library, ..caller }).collect();
        callers.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Summary {
            files: journals.len(),
            skipped_lines,
            hosts: self.hosts.len(),
            processes: self.processes.len(),
            ranks: self.ranks.len(),
            causes,
            callers,
            slowest,
            repeated: repeats.into_iter().take(TOP).filter_map(kernel).collect(),
            odd_hosts: odd_hosts(&self.hosts),
            ..self.summary
        }
    }
}

fn total(compiles: &[Compile]) -> f64 {
    compiles.iter().map(|compile| f64::from(compile.seconds)).sum()
}

/// A host that never used some part is no odd one for that.
fn odd_hosts(hosts: &BTreeMap<String, [BTreeSet<Version>; 4]>) -> Vec<OddHost> {
    let mut odd = vec![];
    for (index, part) in PARTS.into_iter().enumerate() {
        let using = || {
            hosts
                .iter()
                .map(|(host, parts)| (host, &parts[index]))
                .filter(|(_, versions)| !versions.is_empty())
        };
        let mut counts = BTreeMap::new();
        using().for_each(|(_, versions)| *counts.entry(versions).or_insert(0) += 1);
        let Some((usual, _)) = counts.into_iter().max_by_key(|(_, count)| *count) else { continue };
        odd.extend(using().filter(|(_, has)| *has != usual).map(|(host, has)| OddHost {
            host: host.clone(),
            part,
            has: has.clone(),
            most_have: usual.clone(),
        }));
    }
    odd
}
