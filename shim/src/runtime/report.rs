//! Warnings, and the ways out for a record: the journal, and stderr as JSON.

use std::{env, fs, path::PathBuf, process, time::SystemTime};

use cuguard_core::{
    journal::{
        call::Call, capture::Capture, capture_store, console::Console, folder::JournalFolder,
        process::Process, record::Record, writer::Journal,
    },
    rules::context::Surroundings,
    settings::LogFormat,
};

use crate::{
    os::{
        fork::{ForkSafeMutex, was_any_mutex_locked},
        signals::NoWriteSignals,
        start,
        stderr::to_stderr,
    },
    runtime::{console, settings::settings},
};

/// A forked child makes its own.
static WRITER: ForkSafeMutex<Option<(Process, Option<Journal>)>> = ForkSafeMutex::new(None);

fn with_writer<T>(work: impl FnOnce(&Process, Option<&mut Journal>) -> T) -> T {
    let (settings, _quiet) = (settings(), NoWriteSignals::new());
    let writer = &mut WRITER.lock();
    writer.take_if(|(process, _)| process.pid != process::id());
    let (process, journal) = writer.get_or_insert_with(|| {
        let process = Process::this_one(|name| env::var_os(name), start::program_as_started());
        let journal = JournalFolder::of(settings)
            .map(|folder| Journal::new(folder, settings.journal_size, process.file_stem()));
        (process, journal)
    });
    work(process, journal.as_mut())
}

pub fn is_recording() -> bool {
    settings().journal.is_some() || settings().log_format == LogFormat::Json
}

/// Prints what the console composes, unless stderr is for JSON.
pub fn say(compose: impl FnOnce(&mut Console) -> String) {
    if settings().log_format == LogFormat::Text {
        to_stderr(&console::compose(compose));
    }
}

pub fn warn(text: &str) {
    let settings = settings();
    let line = console::compose(|console| console.warning(settings, text));
    if settings.log_format == LogFormat::Text {
        to_stderr(&line);
    } else if !line.is_empty() {
        let line = with_writer(|process, _| process.line(SystemTime::now(), &mut Record::of_warning(text)));
        to_stderr(&String::from_utf8_lossy(&line.unwrap_or_default()));
    }
}

pub fn record<'a>(time: SystemTime, make: impl FnOnce() -> Record<'a>) {
    if is_recording() {
        write(time, make(), None);
    }
}

fn write(time: SystemTime, mut record: Record, marker: Option<usize>) {
    let (settings, mut line) = (settings(), vec![]);
    let written = with_writer(|process, journal| {
        line = process.line(time, &mut record)?;
        let Some(journal) = journal else { return Ok(()) };
        let written = journal.append(&line);
        marker.inspect(|marker| journal.unmark(*marker));
        written
    });
    if settings.log_format == LogFormat::Json && settings.shows(record.level()) {
        to_stderr(&String::from_utf8_lossy(&line));
    }
    if let Some((error, folder)) = written.err().zip(settings.journal.as_ref()) {
        warn(&format!(
            "records are lost while the journal in {} cannot be written: {error}",
            folder.display()
        ));
    }
}

/// A compile that has begun. If the process dies, its marker and its capture stay behind.
pub struct Begun<'a> {
    time: SystemTime,
    record: Option<Record<'a>>,
    pid: u32,
    marker: Option<usize>,
    capture: Option<PathBuf>,
}

impl<'a> Begun<'a> {
    pub fn new(time: SystemTime, call: &Call<'a>, surroundings: &Surroundings) -> Self {
        let mut begun = Self {
            time,
            record: is_recording().then(|| Record::of_start(call)),
            pid: 0,
            marker: None,
            capture: None,
        };
        let settings = settings();
        let Some(record) = begun.record.as_mut().filter(|_| settings.journal.is_some()) else { return begun };
        if let Some((request, folder)) = call
            .request
            .ok()
            .filter(|_| settings.capture.is_some())
            .and_then(|request| Some((request, JournalFolder::of(settings)?)))
        {
            let _quiet = NoWriteSignals::new();
            let name = capture_store::save(
                Capture::unfinished(request, surroundings),
                &folder,
                settings.journal_size,
            )
            .ok();
            (begun.capture, record.capture) = name.map(|name| (folder.path.join(&name), name.into())).unzip();
        }
        // Where this fails, so will the record, which then tells of it.
        begun.marker = with_writer(|process, journal| {
            (begun.pid, record.lifetime) = (process.pid, process.lifetime.clone());
            journal?.mark(&process.line(time, record).ok()?).ok()
        });
        (record.lifetime, record.capture) = (None, None);
        begun
    }

    pub fn finish(mut self, complete: impl FnOnce(Record<'a>) -> Record<'a>) {
        if let Some(record) = self.record.take() {
            write(self.time, complete(record), self.marker.take().filter(|_| self.pid == process::id()));
        }
    }
}

impl Drop for Begun<'_> {
    fn drop(&mut self) {
        if let Some(marker) = self.marker.filter(|_| self.pid == process::id()) {
            with_writer(|_, journal| journal.map(|journal| journal.unmark(marker)));
        }
        self.capture.take().map(fs::remove_file);
    }
}

pub fn unguarded(library: &str, reason: &str) {
    say(|console| {
        console.warning(settings(), &format!("{library} is loaded but not guarded, because {reason}"))
    });
    record(SystemTime::now(), || Record::of_unguarded(library, reason));
}

/// At the process's end.
pub fn farewell() {
    if was_any_mutex_locked() {
        to_stderr(&console::compose(Console::farewell));
        let writer = WRITER.lock();
        writer
            .iter()
            .filter(|(process, _)| process.pid == process::id())
            .flat_map(|(_, journal)| journal)
            .for_each(Journal::remove_idle_markers);
    }
}
