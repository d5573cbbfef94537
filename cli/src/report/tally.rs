//! Sums records up, in tables that are all bounded.

use std::{borrow::Cow, collections::BTreeMap, mem};

use cuguard_core::{
    journal::record::{Event, Text, given},
    model::outcome::{CacheUse, Status, Tier},
};

use crate::{
    journal::{
        markers::Fate,
        read::{Line, Reading, hash_of},
    },
    report::{
        causes::{self, Causes, Reason, Sighting},
        distinct::Distinct,
        filter::Filter,
        jitify::{Jitify, Unfollowed},
        summary::{Cache, Caller, Summary, Unfinished},
        versions::Versions,
    },
};

const MAX_CALLERS: usize = 1000;
const MAX_UNFINISHED: usize = 1000;

pub struct Tally<'a> {
    filter: &'a Filter,
    summary: Summary,
    /// Hosts, processes and ranks.
    distinct: [Distinct; 3],
    causes: Causes,
    callers: BTreeMap<String, Caller>,
    versions: Versions,
    jitify: Jitify,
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
            versions: Versions::default(),
            jitify: Jitify::default(),
        }
    }

    /// Returns whether the filter admits it.
    pub fn add(&mut self, record: &Line, fate: Option<Fate>) -> bool {
        let reasons = causes::of(record, fate);
        let is_admitted = self.filter.admits(record, &reasons);
        self.jitify.follow(record, is_admitted).into_iter().for_each(|real| self.count_as_failed(real));
        if !is_admitted {
            return false;
        }
        let hashes =
            [Some(hash_of(record.host())), Some(record.process_key()), record.rank.flatten().map(hash_of)];
        self.distinct
            .iter_mut()
            .zip(hashes)
            .for_each(|(distinct, hash)| hash.into_iter().for_each(|hash| distinct.add(hash)));
        self.versions.add(record);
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
        mem::take(&mut self.jitify).finish().for_each(|real| self.count_as_failed(real));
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
            odd_hosts: self.versions.odd_hosts(),
            ..self.summary
        }
    }
}
