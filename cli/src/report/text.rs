//! The summary, and single records, for a reader.

use std::io;

use cuguard_core::{cuda::version::Version, journal::record::given};
use serde_json::json;

use crate::{
    journal::{
        markers::Fate,
        read::{Line, Reading},
    },
    report::{
        causes::{Cause, OTHERS, commonest},
        kernels::Kernel,
        summary::{Summary, Unfinished},
    },
    ui,
};

const MAX_ROWS: usize = 20;
const MAX_NAMES: usize = 8;

fn section<T>(title: &str, rows: &[T], print_row: impl Fn(&T) -> io::Result<()>) -> io::Result<()> {
    if !rows.is_empty() {
        ui::heading(title)?;
    }
    rows.iter().take(MAX_ROWS).try_for_each(print_row)?;
    if rows.len() > MAX_ROWS {
        ui::line(&format!("  and {} more, which --json lists", rows.len() - MAX_ROWS))
    } else {
        Ok(())
    }
}

pub fn print(summary: &Summary) -> io::Result<()> {
    let Summary {
        reading: Reading { files, skipped_lines, .. },
        hosts,
        processes,
        ranks,
        compiles,
        links,
        refused_loads: loads,
        seconds,
        ..
    } = summary;
    ui::line(&format!(
        "Journals: {files}; hosts: {hosts}; processes: {processes}; ranks: {ranks}; lines skipped: {skipped_lines}"
    ))?;
    let deliberate = if compiles.deliberate > 0 {
        format!(", {} failed on purpose", compiles.deliberate)
    } else {
        String::new()
    };
    let totals = format!(
        "Compiles: {} ok, {} repaired, {} failed{deliberate}; {seconds:.1} s in NVRTC",
        compiles.ok, compiles.repaired, compiles.failed
    );
    ui::styled(if compiles.failed > 0 { ui::BAD } else { ui::GOOD }, &totals)?;
    if loads.repaired + loads.failed > 0 {
        ui::line(&format!(
            "Loads that the driver refused: {} repaired, {} failed",
            loads.repaired, loads.failed
        ))?;
    }
    if links.ok + links.failed > 0 {
        let totals = format!(
            "Links: {} ok, {} failed; {:.1} s in nvJitLink",
            links.ok, links.failed, summary.link_seconds
        );
        ui::styled(if links.failed > 0 { ui::BAD } else { ui::GOOD }, &totals)?;
    }
    for (title, cache) in [("Cache", &summary.cache), ("Cache of links", &summary.link_cache)] {
        if cache.hits + cache.misses + cache.bypassed > 0 {
            let remote = if cache.remote_hits > 0 {
                format!("; {} hits from the remote tier", cache.remote_hits)
            } else {
                String::new()
            };
            ui::line(&format!(
                "{title}: {} hits, {} misses, {} bypassed; {:.1} s saved{remote}",
                cache.hits, cache.misses, cache.bypassed, cache.seconds_saved
            ))?;
        }
    }
    if summary.by_workers > 0 {
        ui::line(&format!("Compiled by workers: {}", summary.by_workers))?;
    }
    if summary.seconds_waited >= 0.05 {
        ui::line(&format!("Waiting for another's compile: {:.1} s", summary.seconds_waited))?;
    }
    section("Compiles that have not ended", &summary.unfinished, print_unfinished)?;
    section("Causes", &summary.causes, print_cause)?;
    section("Time in NVRTC by calling library", &summary.callers, |caller| {
        ui::line(&format!("{:9.2} s {:7} x  {}", caller.seconds, caller.compiles, caller.library))
    })?;
    let kernel = |kernel: &Kernel| {
        ui::line(&format!(
            "{:9.2} s {:7} x  {}  {}",
            kernel.seconds, kernel.compiles, kernel.example, kernel.program
        ))
    };
    section("Slowest compiles", &summary.kernels.slowest, kernel)?;
    section("Kernels compiled more than once", &summary.kernels.repeated, kernel)?;
    if summary.kernels.repeated_is_partial {
        ui::line("There were too many kernels to remember, so some repeats are not counted.")?;
    }
    section("Hosts whose toolkit differs", &summary.odd_hosts, |odd| {
        let [has, usual] = [&odd.has, &odd.most_have]
            .map(|versions| versions.iter().map(Version::to_string).collect::<Vec<_>>().join(" and "));
        ui::line(&format!("  {}: {} {has}, where most have {usual}", odd.host, odd.part))
    })
}

fn in_words(fate: Fate) -> &'static str {
    match fate {
        Fate::Died => "died",
        Fate::Running => "still running",
        Fate::Unknown => "died or still running, out of this host's sight",
    }
}

fn print_unfinished(compile: &Unfinished) -> io::Result<()> {
    let Unfinished { program, host, pid, started, .. } = compile;
    let job = compile.job.as_ref().map_or(String::new(), |job| format!(", job {job}"));
    let style = if compile.state == Fate::Died { ui::BAD } else { ui::NOTICE };
    ui::styled(style, &format!("{program}: {}", in_words(compile.state)))?;
    ui::line(&format!(
        "  began at {started} on {host}, in {} (pid {pid}){job}",
        ui::or_unknown(compile.executable.as_ref())
    ))?;
    compile.options.iter().try_for_each(|options| ui::line(&format!("  options: {}", json!(options))))?;
    compile.capture.iter().try_for_each(|capture| ui::line(&format!("  capture: {capture}")))
}

fn print_cause(cause: &Cause) -> io::Result<()> {
    ui::cause(
        &cause.rule,
        &cause.message,
        Some(&format!("count: {}; for one: --show {}", cause.count, cause.example)),
        &cause.advice,
    )?;
    for (title, counts) in
        [("hosts", &cause.hosts), ("jobs", &cause.jobs)].into_iter().filter(|(_, counts)| !counts.is_empty())
    {
        let name = |(name, count)| {
            if name == OTHERS { format!("and others ({count})") } else { format!("{name} ({count})") }
        };
        let names: Vec<_> = commonest(counts, MAX_NAMES).into_iter().map(name).collect();
        ui::line(&format!("  {title}: {}", names.join(", ")))?;
    }
    ui::line(&format!("  first at {}, last at {}", cause.first_seen, cause.last_seen))
}

pub fn print_record(record: &Line, fate: Option<Fate>) -> io::Result<()> {
    let outcome = record
        .outcome
        .map_or(fate.map_or("unguarded", in_words).into(), |outcome| format!("{outcome:?}").to_lowercase());
    ui::styled(
        ui::BOLD,
        &format!("{} {}: {outcome}, on {} at {}", record.id(), record.program(), record.host(), record.time),
    )?;
    given(&record.options)
        .iter()
        .try_for_each(|options| ui::line(&format!("options: {}", json!(options))))?;
    record
        .name_expressions
        .iter()
        .try_for_each(|names| ui::line(&format!("name expressions: {}", json!(names))))?;
    record.inputs.iter().try_for_each(|names| ui::line(&format!("inputs: {}", json!(names))))?;
    for (title, text) in [
        ("executable", &record.executable),
        ("user", &record.user),
        ("job", &record.job),
        ("capture", &record.capture),
    ] {
        text.iter().try_for_each(|text| ui::line(&format!("{title}: {text}")))?;
    }
    ui::log(record.log())?;
    for retry in record.retries.iter().flatten() {
        ui::styled(ui::BOLD, &format!("retry, result {}: {}", retry.result, retry.changes.join("; ")))?;
        ui::log(&retry.log)?;
    }
    record
        .findings()
        .iter()
        .try_for_each(|finding| ui::cause(&finding.rule, &finding.message, None, &finding.advice))
}
