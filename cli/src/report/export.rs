//! Formats for other tools: Prometheus's text, and a trace for Perfetto.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    io::Write,
    time::UNIX_EPOCH,
};

use cuguard_core::{journal::record::Event, strings::escape::one_line};
use serde_json::json;

use crate::{
    journal::read::{Line, hash_of},
    report::{
        causes::{OTHERS, commonest},
        summary::{Cache, Outcomes, Summary},
    },
};

/// No metric has more values of a label than this. The rest are summed under `(others)`.
const MAX_RULES: usize = 64;
const MAX_NAMES: usize = 20;
const MAX_ODD_HOSTS: usize = 100;

/// Gauges, since a journal that rotates makes these go down.
fn gauge<'a, const N: usize>(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    labels: [&str; N],
    samples: impl IntoIterator<Item = ([&'a str; N], f64)>,
) -> io::Result<()> {
    writeln!(out, "# HELP cuguard_{name} {help}\n# TYPE cuguard_{name} gauge")?;
    // Two values that read the same once they are escaped must not make two samples.
    let mut sums: Vec<(String, f64)> = vec![];
    for (values, number) in samples {
        let pair = |(label, value)| {
            format!("{label}=\"{}\"", one_line(value).replace('\\', "\\\\").replace('"', "\\\""))
        };
        let pairs = labels.iter().zip(values).map(pair).collect::<Vec<_>>().join(",");
        match sums.iter_mut().find(|(known, _)| *known == pairs) {
            Some((_, sum)) => *sum += number,
            None => sums.push((pairs, number)),
        }
    }
    sums.into_iter().try_for_each(|(pairs, number)| {
        if N == 0 {
            writeln!(out, "cuguard_{name} {number}")
        } else {
            writeln!(out, "cuguard_{name}{{{pairs}}} {number}")
        }
    })
}

pub fn prometheus(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let counted = |(name, count): (&'static str, u64)| ([name], count as f64);
    let outcomes = |of: Outcomes| {
        [("repaired", of.repaired), ("failed", of.failed), ("ok", of.ok), ("deliberate", of.deliberate)]
            .map(counted)
    };
    let states = |of: &Cache| [("hit", of.hits), ("miss", of.misses), ("bypass", of.bypassed)].map(counted);
    let (cache, links) = (&summary.cache, &summary.link_cache);
    gauge(out, "compiles", "Compiles in the journals.", ["outcome"], outcomes(summary.compiles))?;
    gauge(
        out,
        "links",
        "Links in the journals.",
        ["outcome"],
        outcomes(summary.links).into_iter().skip(1).take(2),
    )?;
    gauge(
        out,
        "refused_loads",
        "Images that the driver refused.",
        ["outcome"],
        outcomes(summary.refused_loads).into_iter().take(2),
    )?;
    findings(summary, out)?;
    gauge(
        out,
        "compile_seconds",
        "Time in NVRTC.",
        ["caller"],
        summary.callers.iter().map(|caller| ([&*caller.library], caller.seconds)),
    )?;
    gauge(out, "cache_lookups", "Compiles with the cache on.", ["state"], states(cache))?;
    gauge(out, "link_cache_lookups", "Links with the cache on.", ["state"], states(links))?;
    let remote = cache.remote_hits + links.remote_hits;
    gauge(
        out,
        "cache_hits",
        "Hits of compiles and links.",
        ["tier"],
        [("local", cache.hits + links.hits - remote), ("remote", remote)].map(counted),
    )?;
    let odd_hosts: BTreeSet<_> = summary.odd_hosts.iter().map(|odd| &*odd.host).collect();
    let odd_hosts =
        (0..).zip(odd_hosts).map(|(index, host)| ([if index < MAX_ODD_HOSTS { host } else { OTHERS }], 1.0));
    gauge(out, "odd_host", "Hosts whose toolkit differs from most.", ["host"], odd_hosts)?;
    let plain = [
        ("cache_saved_seconds", "Time that cache hits saved.", cache.seconds_saved + links.seconds_saved),
        ("link_seconds", "Time in nvJitLink.", summary.link_seconds),
        ("waited_seconds", "Time spent waiting for another's compile.", summary.seconds_waited),
        ("died_compiles", "Compiles whose process ended inside them.", summary.died as f64),
        ("unguarded", "NVRTC libraries that were loaded but not guarded.", summary.unguarded as f64),
        ("skipped_lines", "Journal lines that could not be read.", summary.reading.skipped_lines as f64),
        ("unread_files", "Files that could not be read in full.", summary.reading.unread.len() as f64),
    ];
    plain.into_iter().try_for_each(|(name, help, number)| gauge(out, name, help, [], [([], number)]))
}

fn findings(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let rules = commonest(summary.causes.iter().map(|cause| (&cause.rule, &cause.count)), MAX_RULES);
    gauge(
        out,
        "findings",
        "Findings in the journals.",
        ["rule"],
        rules.iter().map(|&(rule, count)| ([rule], count as f64)),
    )?;
    let of_rule = |rule| summary.causes.iter().filter(move |cause| cause.rule == rule);
    for label in ["host", "job"] {
        let samples = rules.iter().flat_map(|&(rule, _)| {
            let counts =
                of_rule(rule).flat_map(|cause| if label == "host" { &cause.hosts } else { &cause.jobs });
            commonest(counts, MAX_NAMES).into_iter().map(move |(name, count)| ([rule, name], count as f64))
        });
        gauge(
            out,
            &format!("findings_by_{label}"),
            &format!("Findings, for the {label}s with the most."),
            ["rule", label],
            samples,
        )?;
    }
    let last_seen = rules.iter().filter_map(|&(rule, _)| {
        let last = humantime::parse_rfc3339(of_rule(rule).map(|cause| &cause.last_seen).max()?).ok()?;
        Some(([rule], last.duration_since(UNIX_EPOCH).ok()?.as_secs() as f64))
    });
    gauge(
        out,
        "finding_last_seen_timestamp_seconds",
        "When each rule last had a finding.",
        ["rule"],
        last_seen,
    )
}

/// Chrome's trace event format, written as the records stream by.
pub struct Trace<'a> {
    out: &'a mut dyn Write,
    /// Numbers of our own, since pids repeat across hosts and containers.
    processes: HashMap<u64, u32>,
}

impl<'a> Trace<'a> {
    pub fn start(out: &'a mut dyn Write) -> io::Result<Self> {
        write!(out, "{{\"traceEvents\":[")?;
        Ok(Self { out, processes: HashMap::new() })
    }

    pub fn add(&mut self, record: &Line) -> io::Result<()> {
        let started = record.started().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let Some(started) = started.filter(|_| matches!(record.event, Event::Compile | Event::Link)) else {
            return Ok(());
        };
        let next = self.processes.len() as u32 + 1;
        let pid = *self.processes.entry(record.process_key()).or_insert(next);
        if pid == next {
            let name = format!(
                "{}{} pid {}",
                record.rank.flatten().map_or(String::new(), |rank| format!("rank {rank} on ")),
                record.host(),
                record.pid
            );
            write!(
                self.out,
                "{}\n{}",
                if pid > 1 { "," } else { "" },
                json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
            )?;
        }
        let rules: Vec<_> = record.findings().iter().map(|finding| &finding.rule).collect();
        let details = json!({"id": record.id(), "caller": record.caller, "rules": rules, "cache": record.cache.as_ref().map(|used| json!(used)["state"].take())});
        // Perfetto takes a thread's number to be unique on the whole machine.
        let tid = hash_of((pid, record.thread)) as u32 >> 1;
        let (start, length) =
            (started.as_micros() as u64, (record.duration_ms.unwrap_or_default() * 1000.0).round());
        write!(
            self.out,
            ",\n{}",
            json!({"ph": "X", "name": record.program(), "cat": record.outcome, "ts": start, "dur": length, "pid": pid, "tid": tid, "args": details})
        )
    }

    pub fn finish(self) -> io::Result<()> {
        writeln!(self.out, "\n]}}")
    }
}
