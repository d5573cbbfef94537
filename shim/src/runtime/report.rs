//! Warnings, and the way out to the journal.

use std::time::SystemTime;

use cuguard_core::journal::{
    record::Record,
    writer::{Journal, Process},
};

use crate::{
    os::{fork::ForkSafeMutex, signals::NoWriteSignals},
    runtime::{console::say, settings::settings},
};

static JOURNAL: ForkSafeMutex<Option<Journal>> = ForkSafeMutex::new(None);

pub fn warn(text: &str) {
    let settings = settings();
    say(|console| console.warning(settings, text));
}

pub fn record<'a>(time: SystemTime, make: impl FnOnce() -> Record<'a>) {
    let settings = settings();
    let Some(folder) = &settings.journal else { return };
    let record = make();
    let written = {
        let _quiet = NoWriteSignals::new();
        let journal = &mut JOURNAL.lock();
        journal.take_if(|journal| !journal.is_this_process_s());
        let new =
            || Journal::new(folder, settings.journal_size, Process::this_one(|name| std::env::var_os(name)));
        journal.get_or_insert_with(new).append(time, record)
    };
    if let Err(error) = written {
        warn(&format!(
            "records are lost while the journal in {} cannot be written: {error}",
            folder.display()
        ));
    }
}

pub fn unguarded(library: &str, reason: &str) {
    warn(&format!("{library} is loaded but not guarded, because {reason}"));
    record(SystemTime::now(), || Record::of_unguarded(library, reason));
}
