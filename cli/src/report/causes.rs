//! Each cause, with where and when it struck. Every table is bounded.

use std::{borrow::Cow, collections::BTreeMap};

use cuguard_core::{cuda::compile_log::CompileLog, journal::record::Event, model::outcome::Status};
use serde::Serialize;

use crate::journal::{
    markers::Fate,
    read::{Line, hash_of},
};

/// Past these many, the rest are counted together.
const MAX_CAUSES: usize = 1000;
const MAX_NAMES_OF_A_CAUSE: usize = 2000;
const MAX_NAMES: usize = 200_000;
pub const OTHERS: &str = "(others)";
pub const NO_RULE: &str = "no-known-cause";

pub struct Reason<'a> {
    pub rule: &'a str,
    pub message: Cow<'a, str>,
    pub advice: &'a str,
}

/// Users' text can be of any length.
pub fn shortened(text: &str) -> String {
    text.chars().take(200).collect()
}

pub fn of<'a>(record: &'a Line, fate: Option<Fate>) -> Vec<Reason<'a>> {
    let one = |rule, message: String, advice| vec![Reason { rule, message: message.into(), advice }];
    match record.event {
        Event::Unfinished if fate.is_some_and(|fate| fate.is_failure(record)) => one(
            "died-in-compile",
            "a process ended inside a compile".into(),
            "look for the OOM killer or a watchdog in that host's log; with CUGUARD_CAPTURE, `cuguard replay` shows whether NVRTC crashes",
        ),
        Event::Unguarded => {
            let [library, reason] =
                [&record.library, &record.reason].map(|text| text.as_deref().unwrap_or("?"));
            let advice = if reason.contains("statically") {
                "only a build against libnvrtc.so can be guarded"
            } else {
                "put the guard first in LD_PRELOAD, and load NVRTC with dlopen"
            };
            one("unguarded", format!("{library} was not guarded, because {reason}"), advice)
        }
        Event::Compile | Event::Link
            if record.outcome == Some(Status::Failed)
                && !record.deliberate
                && record.findings().is_empty() =>
        {
            let error =
                record.log().lines().find_map(|line| Some(CompileLog::parse(line).errors.first()?.message));
            let error = error.or_else(|| {
                record.log().lines().find(|line| record.event == Event::Link && !line.trim().is_empty())
            });
            one(
                NO_RULE,
                shortened(error.unwrap_or("the log holds no error")),
                "read the whole log with --show",
            )
        }
        _ => record
            .findings()
            .iter()
            .map(|finding| Reason {
                rule: &finding.rule,
                message: finding.message.as_str().into(),
                advice: &finding.advice,
            })
            .collect(),
    }
}

/// The part of a record that a cause keeps.
pub struct Sighting<'a> {
    pub host: Cow<'a, str>,
    pub job: Option<Cow<'a, str>>,
    pub time: Cow<'a, str>,
}

#[derive(Serialize)]
pub struct Cause {
    pub rule: String,
    pub message: String,
    pub advice: String,
    pub count: u64,
    pub example: String,
    pub first_seen: String,
    pub last_seen: String,
    pub hosts: BTreeMap<String, u64>,
    pub jobs: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Causes {
    by_text: BTreeMap<u64, Cause>,
    names: usize,
}

impl Causes {
    pub fn add(&mut self, reason: &Reason, seen: &Sighting, example: impl FnOnce() -> String) {
        let has_room = |factor| self.by_text.len() < factor * MAX_CAUSES;
        let is_known = |key| self.by_text.contains_key(&hash_of(key));
        let (rule, message) = [(1, (reason.rule, &*reason.message)), (2, (reason.rule, OTHERS))]
            .into_iter()
            .find(|&(factor, key)| has_room(factor) || is_known(key))
            .map_or((OTHERS, OTHERS), |(_, key)| key);
        let cause = self.by_text.entry(hash_of((rule, message))).or_insert_with(|| Cause {
            rule: rule.into(),
            message: message.into(),
            advice: reason.advice.into(),
            count: 0,
            example: example(),
            first_seen: seen.time.to_string(),
            last_seen: String::new(),
            hosts: BTreeMap::new(),
            jobs: BTreeMap::new(),
        });
        cause.count += 1;
        // Times in UTC sort as text.
        if *seen.time < *cause.first_seen {
            cause.first_seen = seen.time.to_string();
        }
        if *seen.time > *cause.last_seen {
            cause.last_seen = seen.time.to_string();
        }
        for (counts, name) in [(&mut cause.hosts, Some(&seen.host)), (&mut cause.jobs, seen.job.as_ref())] {
            let Some(name) = name else { continue };
            if let Some(count) = counts.get_mut(&**name) {
                *count += 1;
                continue;
            }
            // A late cause still names its first few.
            let has_room =
                counts.len() < 10 || (counts.len() < MAX_NAMES_OF_A_CAUSE && self.names < MAX_NAMES);
            self.names += usize::from(has_room);
            *counts.entry(if has_room { shortened(name) } else { OTHERS.into() }).or_default() += 1;
        }
    }

    /// The commonest first.
    pub fn finish(self) -> Vec<Cause> {
        let mut causes: Vec<_> = self.by_text.into_values().collect();
        causes.sort_by(|a, b| (b.count, &a.rule, &a.message).cmp(&(a.count, &b.rule, &b.message)));
        causes
    }
}

/// The `most` commonest, and then the rest together.
pub fn commonest<'a>(
    counts: impl IntoIterator<Item = (&'a String, &'a u64)>,
    most: usize,
) -> Vec<(&'a str, u64)> {
    let mut sums = BTreeMap::<&str, u64>::new();
    counts.into_iter().for_each(|(name, count)| *sums.entry(name).or_default() += count);
    let others = sums.remove(OTHERS).unwrap_or(0);
    let mut named: Vec<_> = sums.into_iter().collect();
    named.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let others = others + named.drain(most.min(named.len())..).map(|(_, count)| count).sum::<u64>();
    named.extend((others > 0).then_some((OTHERS, others)));
    named
}
