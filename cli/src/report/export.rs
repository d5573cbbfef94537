//! Formats for other tools: Prometheus's text, and a trace for Perfetto.

use std::{
    collections::{BTreeMap, HashMap},
    io::{self, Write},
    time::UNIX_EPOCH,
};

use cuguard_core::{journal::record::Event, strings::escape::one_line};
use serde_json::json;

use super::{
    read::Line,
    summary::{Outcomes, Summary},
};

/// Gauges, since a journal that rotates makes these go down.
pub fn prometheus(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let mut metric = |name: &str, help: &str, label: &str, samples: Vec<(&str, f64)>| {
        writeln!(out, "# HELP cuguard_{name} {help}\n# TYPE cuguard_{name} gauge")?;
        samples.into_iter().try_for_each(|(value, number)| match label {
            "" => writeln!(out, "cuguard_{name} {number}"),
            _ => writeln!(
                out,
                "cuguard_{name}{{{label}=\"{}\"}} {number}",
                one_line(value).replace('\\', "\\\\").replace('"', "\\\"")
            ),
        })
    };
    let counts = |counts: &[(&'static str, u64)]| {
        counts.iter().map(|&(name, count)| (name, count as f64)).collect::<Vec<_>>()
    };
    let outcomes = |of: Outcomes| {
        counts(&[
            ("repaired", of.repaired),
            ("failed", of.failed),
            ("ok", of.ok),
            ("deliberate", of.deliberate),
        ])
    };
    let mut by_rule = BTreeMap::new();
    summary.causes.iter().for_each(|cause| *by_rule.entry(&*cause.rule).or_insert(0.0) += cause.count as f64);
    let (cache, callers) =
        (&summary.cache, summary.callers.iter().map(|caller| (&*caller.library, caller.seconds)));
    let odd_hosts: BTreeMap<_, _> = summary.odd_hosts.iter().map(|odd| (&*odd.host, 1.0)).collect();
    metric("compiles", "Compiles in the journals.", "outcome", outcomes(summary.compiles))?;
    metric(
        "refused_loads",
        "Images that the driver refused.",
        "outcome",
        outcomes(summary.refused_loads)[..2].to_vec(),
    )?;
    metric("findings", "Findings in the journals.", "rule", by_rule.into_iter().collect())?;
    metric("compile_seconds", "Time in NVRTC.", "caller", callers.collect())?;
    metric(
        "cache_lookups",
        "Compiles with the cache on.",
        "state",
        counts(&[("hit", cache.hits), ("miss", cache.misses), ("bypass", cache.bypassed)]),
    )?;
    metric("cache_saved_seconds", "Time that cache hits saved.", "", vec![("", cache.seconds_saved)])?;
    metric("odd_host", "Hosts whose toolkit differs from most.", "host", odd_hosts.into_iter().collect())?;
    metric(
        "unguarded",
        "NVRTC libraries that were loaded but not guarded.",
        "",
        vec![("", summary.unguarded as f64)],
    )?;
    metric(
        "skipped_lines",
        "Journal lines that could not be read.",
        "",
        vec![("", summary.skipped_lines as f64)],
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
        let started =
            humantime::parse_rfc3339(&record.time).ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let Some(started) = started.filter(|_| record.event == Event::Compile) else { return Ok(()) };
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
        let tid = super::read::hash_of((pid, record.thread)) as u32 >> 1;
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
