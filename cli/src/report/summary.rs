//! Sums records up, in tables that are all bounded.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashSet},
    mem,
};

use cuguard_core::{
    cuda::{compile_log::CompileLog, options::Options, version::Version},
    journal::record::{Event, Text, given},
    model::outcome::{CacheUse, Status, Tier},
    rules::process::jitify::has_reached_marker,
};
use serde::Serialize;

use super::causes;
use crate::{
    journal::{
        markers::Fate,
        read::{Line, Reading, hash_of},
    },
    report::{
        causes::{Cause, Causes, Reason, Sighting},
        filter::Filter,
        kernels::Kernels,
    },
};

const MAX_CALLERS: usize = 1000;
const MAX_UNFINISHED: usize = 1000;
const MAX_HOSTS: usize = 20_000;
const MAX_COUNTED: usize = 900_000;
const MAX_VERSIONS: usize = 10;
const PARTS: [&str; 4] = ["NVRTC", "headers", "runtime", "driver"];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Outcomes {
    pub ok: u64,
    pub repaired: u64,
    pub failed: u64,
    /// Jitify's failures, which are not counted as failed.
    pub deliberate: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Caller {
    pub library: String,
    pub compiles: u64,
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
    /// Among the hits.
    pub remote_hits: u64,
    pub misses: u64,
    pub bypassed: u64,
    pub seconds_saved: f64,
}

/// A compile that began and has no record.
#[derive(Serialize)]
pub struct Unfinished {
    pub state: Fate,
    pub id: String,
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub executable: Option<String>,
    pub user: Option<String>,
    pub job: Option<String>,
    pub started: String,
    pub options: Option<Options>,
    pub capture: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub reading: Reading,
    pub hosts: usize,
    pub processes: usize,
    pub ranks: usize,
    pub compiles: Outcomes,
    pub links: Outcomes,
    pub refused_loads: Outcomes,
    pub unguarded: u64,
    pub died: u64,
    pub by_workers: u64,
    pub seconds: f64,
    pub link_seconds: f64,
    pub seconds_waited: f64,
    pub cache: Cache,
    pub link_cache: Cache,
    pub unfinished: Vec<Unfinished>,
    pub causes: Vec<Cause>,
    pub callers: Vec<Caller>,
    #[serde(flatten)]
    pub kernels: Kernels,
    pub odd_hosts: Vec<OddHost>,
}

/// Counts exactly up to a limit, and beyond it from a sample of the hashes.
#[derive(Default)]
struct Distinct {
    sample: HashSet<u64>,
    halvings: u32,
}

impl Distinct {
    fn add(&mut self, hash: u64) {
        if self.sample.len() >= MAX_COUNTED {
            self.halvings += 1;
            self.sample = mem::take(&mut self.sample)
                .into_iter()
                .filter(|hash| hash.trailing_zeros() >= self.halvings)
                .collect();
        }
        if hash.trailing_zeros() >= self.halvings {
            self.sample.insert(hash);
        }
    }

    fn count(&self) -> usize {
        self.sample.len() << self.halvings
    }
}

/// Jitify's last failure on purpose, while no attempt has followed.
struct Unfollowed {
    program: u64,
    header: String,
    example: String,
    seen: Sighting<'static>,
}

pub struct Tally<'a> {
    filter: &'a Filter,
    summary: Summary,
    /// Hosts, processes and ranks.
    distinct: [Distinct; 3],
    causes: Causes,
    callers: BTreeMap<String, Caller>,
    versions: BTreeMap<String, [BTreeSet<Version>; 4]>,
    /// By thread.
    unfollowed: BTreeMap<u64, Unfollowed>,
}

impl Cache {
    fn add(&mut self, record: &Line, own_seconds: f64) {
        match record.cache {
            Some(CacheUse::Hit { saved_ms, tier }) => {
                (self.hits, self.remote_hits) =
                    (self.hits + 1, self.remote_hits + u64::from(tier == Tier::Remote));
                self.seconds_saved += (saved_ms / 1000.0 - own_seconds).max(0.0);
            }
            Some(CacheUse::Miss { .. }) => self.misses += 1,
            Some(CacheUse::Bypass { .. }) => self.bypassed += 1,
            None => {}
        }
    }
}

impl<'a> Tally<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        Self {
            filter,
            summary: Summary::default(),
            distinct: Default::default(),
            causes: Causes::default(),
            callers: BTreeMap::new(),
            versions: BTreeMap::new(),
            unfollowed: BTreeMap::new(),
        }
    }

    /// Returns whether the filter admits it.
    pub fn add(&mut self, record: &Line, fate: Option<Fate>) -> bool {
        let reasons = causes::of(record, fate);
        let is_admitted = self.filter.admits(record, &reasons);
        self.follow_jitify(record, is_admitted);
        if !is_admitted {
            return false;
        }
        let hashes =
            [Some(hash_of(record.host())), Some(record.process_key()), record.rank.flatten().map(hash_of)];
        self.distinct
            .iter_mut()
            .zip(hashes)
            .for_each(|(distinct, hash)| hash.into_iter().for_each(|hash| distinct.add(hash)));
        self.add_versions(record);
        let seen = Sighting {
            host: record.host().into(),
            job: record.job.as_deref().map(Cow::from),
            time: Cow::from(&*record.time),
        };
        for reason in reasons.iter().filter(|reason| self.filter.admits_rule(reason.rule)) {
            self.causes.add(reason, &seen, || record.id());
        }
        let outcomes = match record.event {
            Event::Compile => &mut self.summary.compiles,
            Event::Link => &mut self.summary.links,
            Event::Load => &mut self.summary.refused_loads,
            // A program whose `dlopen` fails may only have been probing, so that is a cause and no failure.
            _ => {
                self.summary.unguarded += u64::from(record.event == Event::Unguarded);
                fate.inspect(|&fate| self.add_unfinished(record, fate));
                return true;
            }
        };
        match record.outcome {
            Some(Status::Ok) => outcomes.ok += 1,
            Some(Status::Repaired) => outcomes.repaired += 1,
            _ if record.deliberate => outcomes.deliberate += 1,
            _ => outcomes.failed += 1,
        }
        self.add_time(record);
        true
    }

    fn add_unfinished(&mut self, record: &Line, state: Fate) {
        self.summary.died += u64::from(state.is_failure(record));
        let owned = |text: &Option<Text>| text.as_deref().map(String::from);
        let list = &mut self.summary.unfinished;
        let at = list.partition_point(|other| (other.state, &*other.started) <= (state, &*record.time));
        list.insert(
            at,
            Unfinished {
                state,
                id: record.id(),
                program: record.program().into(),
                host: record.host().into(),
                pid: record.pid,
                executable: owned(&record.executable),
                user: owned(&record.user),
                job: owned(&record.job),
                started: record.time.to_string(),
                options: given(&record.options).map(|options| options.clone().into_owned()),
                capture: owned(&record.capture),
            },
        );
        list.truncate(MAX_UNFINISHED);
    }

    /// An attempt that the filter leaves out has still followed.
    fn follow_jitify(&mut self, record: &Line, is_admitted: bool) {
        if record.event != Event::Compile || (self.unfollowed.is_empty() && !record.deliberate) {
            return;
        }
        let (thread, program) = (hash_of((record.process_key(), record.thread)), hash_of(record.program()));
        if let Some(earlier) = self.unfollowed.remove(&thread).filter(|earlier| earlier.program != program) {
            self.count_as_failed(earlier);
        }
        if is_admitted && record.deliberate && record.outcome == Some(Status::Failed) {
            let log = CompileLog::parse(record.log());
            if let Some(header) = log.missing_header().filter(|_| !has_reached_marker(&log)) {
                if let Some((_, oldest)) =
                    (self.unfollowed.len() >= MAX_HOSTS).then(|| self.unfollowed.pop_first()).flatten()
                {
                    self.count_as_failed(oldest);
                }
                let seen = Sighting {
                    host: record.host().to_owned().into(),
                    job: record.job.as_deref().map(|job| job.to_owned().into()),
                    time: record.time.to_string().into(),
                };
                self.unfollowed.insert(
                    thread,
                    Unfollowed { program, header: causes::shortened(header), example: record.id(), seen },
                );
            }
        }
    }

    fn count_as_failed(&mut self, Unfollowed { header, example, seen, .. }: Unfollowed) {
        self.summary.compiles.deliberate -= 1;
        self.summary.compiles.failed += 1;
        let message = format!("Jitify asked for {header}, and did not try again").into();
        self.causes.add(
            &Reason {
                rule: causes::NO_RULE,
                message,
                advice: "put that header's folder on the include path",
            },
            &seen,
            || example,
        );
    }

    fn add_versions(&mut self, record: &Line) {
        if self.versions.len() < MAX_HOSTS && !self.versions.contains_key(record.host()) {
            self.versions.insert(record.host().into(), Default::default());
        }
        let [nvrtc, headers] = [record.nvrtc.as_ref(), given(&record.headers)].map(|part| part?.version);
        let known = self.versions.get_mut(record.host()).into_iter().flatten();
        for (known, version) in known.zip([nvrtc, headers, record.cudart.flatten(), record.driver.flatten()])
        {
            known.extend(version.filter(|_| known.len() < MAX_VERSIONS));
        }
    }

    /// A wait for another thread or process is neither time in the compiler nor time saved.
    fn add_time(&mut self, record: &Line) {
        let waited = record.waited_ms.unwrap_or_default() / 1000.0;
        let own = (record.duration_ms.unwrap_or_default() / 1000.0 - waited).max(0.0);
        let is_hit = matches!(record.cache, Some(CacheUse::Hit { .. }));
        self.summary.seconds_waited += waited;
        if record.event == Event::Link {
            self.summary.link_seconds += own;
            return self.summary.link_cache.add(record, own);
        }
        if record.event != Event::Compile {
            return;
        }
        let attempts =
            record.retries.iter().flatten().map(|retry| retry.duration_ms).chain(record.first_attempt_ms);
        let seconds = if is_hit { attempts.fold(0.0, |sum, ms| sum + ms / 1000.0) } else { own };
        self.summary.seconds += seconds;
        self.summary.by_workers += u64::from(record.worker);
        self.summary.cache.add(record, (own - seconds).max(0.0));
        let library = given(&record.caller).map_or("(unknown)", |caller| caller);
        let library = if self.callers.len() >= MAX_CALLERS && !self.callers.contains_key(library) {
            causes::OTHERS
        } else {
            library
        };
        let caller = self.callers.entry(library.into()).or_default();
        (caller.compiles, caller.seconds) = (caller.compiles + 1, caller.seconds + seconds);
        if !is_hit {
            self.summary.kernels.add(record, seconds);
        }
    }

    pub fn finish(mut self, reading: Reading) -> Summary {
        mem::take(&mut self.unfollowed).into_values().for_each(|unfollowed| self.count_as_failed(unfollowed));
        let mut callers: Vec<_> =
            self.callers.into_iter().map(|(library, caller)| Caller { library, ..caller }).collect();
        callers.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let [hosts, processes, ranks] = self.distinct.each_ref().map(Distinct::count);
        Summary {
            reading,
            hosts,
            processes,
            ranks,
            causes: self.causes.finish(),
            callers,
            odd_hosts: odd_hosts(&self.versions),
            ..self.summary
        }
    }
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
