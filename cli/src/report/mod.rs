mod export;
mod read;
mod summary;

use std::{
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use cuguard_core::{cuda::version::Version, journal::record::given, strings::matching::base_name};

use self::{
    read::{Journals, Line},
    summary::{Kernel, Summary, Tally},
};
use crate::{exit_code, ui};

/// Sum up journals from any number of ranks and hosts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cuguard report logs/
  cuguard report logs/ --show 3f9a1c22d0      one compile's whole log, by the id in the summary
  cuguard report node*/ --prometheus cuguard.prom --trace compiles.json
  cuguard report logs/ --check                for CI

Exit status 1: --check met a failure, or --show found nothing.")]
pub struct Arguments {
    /// Folders to search for *.jsonl, or journal files
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<PathBuf>,
    /// Print the whole of each compile with this id or program name, in place of the summary
    #[arg(long, value_name = "ID", conflicts_with_all = ["prometheus", "trace", "check"])]
    show: Option<String>,
    /// Write metrics in Prometheus's text format; - for standard output
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
    /// Write a trace that Perfetto opens; - for standard output
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Exit with 1 if any compile or load failed
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const MAX_ROWS: usize = 20;

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let journals = Journals::under(&arguments.paths)?;
    if let Some(wanted) = &arguments.show {
        return show(&journals, wanted.trim(), arguments.json);
    }
    let on_stdout = [&arguments.prometheus, &arguments.trace]
        .into_iter()
        .flatten()
        .filter(|path| is_stdout(path))
        .count();
    ensure!(on_stdout + usize::from(arguments.json) <= 1, "only one format can go to standard output");
    let mut tally = Tally::default();
    let mut add = |record: &Line, position| tally.add(record, position);
    let skipped = match &arguments.trace {
        Some(path) => write_to(path, |out| {
            let mut trace = export::Trace::start(out)?;
            let skipped =
                journals.each(|record, position| Ok(trace.add(record).map(|()| add(record, position))?))?;
            Ok(trace.finish().map(|()| skipped)?)
        })?,
        None => journals.each(|record, position| {
            add(record, position);
            Ok(())
        })?,
    };
    let summary = tally.finish(&journals, skipped);
    if let Some(path) = &arguments.prometheus {
        write_to(path, |out| Ok(export::prometheus(&summary, out)?))?;
    }
    if arguments.json {
        ui::json(&summary)?;
    } else if on_stdout == 0 {
        print(&summary)?;
    }
    exit_code(!arguments.check || summary.compiles.failed + summary.refused_loads.failed == 0)
}

fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// A collector that reads the file meanwhile sees the old one or the whole new one.
fn write_to<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        let done = write(&mut out)?;
        Ok(out.flush().map(|()| done)?)
    };
    if is_stdout(path) {
        return buffered(&mut ui::stdout());
    }
    let cannot = || format!("cannot write {}", path.display());
    // A device or a pipe must not be replaced.
    if path.exists() && !path.is_file() {
        return buffered(&mut ui::MayGoUnread(std::fs::File::create(path).with_context(cannot)?));
    }
    let folder = std::path::absolute(path)?.with_file_name("");
    let mut file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)
        .with_context(cannot)?;
    let done = buffered(&mut file)?;
    file.persist(path).with_context(cannot)?;
    Ok(done)
}

fn show(journals: &Journals, wanted: &str, json: bool) -> Result<ExitCode> {
    let mut found = false;
    journals.each(|record, _| {
        if record.program() != wanted
            && base_name(record.program()) != wanted
            && !record.id().eq_ignore_ascii_case(wanted)
        {
            return Ok(());
        }
        found = true;
        if json {
            return Ok(ui::stdout().write_all(&[record.text, b"\n"].concat())?);
        }
        let outcome =
            record.outcome.map_or("unguarded".into(), |outcome| format!("{outcome:?}").to_lowercase());
        ui::styled(
            ui::BOLD,
            &format!(
                "{} {}: {outcome}, on {} at {}",
                record.id(),
                record.program(),
                record.host(),
                record.time
            ),
        )?;
        given(&record.options)
            .iter()
            .try_for_each(|options| ui::line(&format!("options: {}", serde_json::json!(options))))?;
        record.capture.iter().try_for_each(|capture| ui::line(&format!("capture: {capture}")))?;
        ui::log(record.log())?;
        for retry in record.retries.iter().flatten() {
            ui::styled(ui::BOLD, &format!("retry, result {}: {}", retry.result, retry.changes.join("; ")))?;
            ui::log(&retry.log)?;
        }
        Ok(record
            .findings()
            .iter()
            .try_for_each(|finding| ui::cause(&finding.rule, &finding.message, None, &finding.advice))?)
    })?;
    if !found {
        ui::complain(&format!("no record has the id or program name {wanted}"));
    }
    exit_code(found)
}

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

fn print(summary: &Summary) -> io::Result<()> {
    let Summary {
        files,
        hosts,
        processes,
        ranks,
        compiles,
        refused_loads: loads,
        cache,
        seconds,
        skipped_lines,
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
    if cache.hits + cache.misses + cache.bypassed > 0 {
        ui::line(&format!(
            "Cache: {} hits, {} misses, {} bypassed; {:.1} s saved",
            cache.hits, cache.misses, cache.bypassed, cache.seconds_saved
        ))?;
    }
    section("Causes", &summary.causes, |cause| {
        ui::cause(
            &cause.rule,
            &cause.message,
            Some(&format!("count: {}; for one: --show {}", cause.count, cause.example)),
            &cause.advice,
        )
    })?;
    section("Time in NVRTC by calling library", &summary.callers, |caller| {
        ui::line(&format!("{:9.2} s {:7} x  {}", caller.seconds, caller.compiles, caller.library))
    })?;
    let kernel = |kernel: &Kernel| {
        ui::line(&format!(
            "{:9.2} s {:7} x  {}  {}",
            kernel.seconds, kernel.compiles, kernel.example, kernel.program
        ))
    };
    section("Slowest compiles", &summary.slowest, kernel)?;
    section("Kernels compiled more than once", &summary.repeated, kernel)?;
    section("Hosts whose toolkit differs", &summary.odd_hosts, |odd| {
        let [has, usual] = [&odd.has, &odd.most_have]
            .map(|versions| versions.iter().map(Version::to_string).collect::<Vec<_>>().join(" and "));
        ui::line(&format!("  {}: {} {has}, where most have {usual}", odd.host, odd.part))
    })
}
