//! The way out to stderr and the journal.

use std::time::SystemTime;

use cuguard_core::{
    console::Console,
    journal::{Journal, Process},
    record::Event,
};

use crate::host::{locks, quiet, settings};

pub struct Reporter {
    console: Console,
    journal: Option<Journal>,
}

impl Reporter {
    pub const fn new() -> Self {
        Self { console: Console::new(), journal: None }
    }
}

/// Prints outside the lock, since stderr can block.
pub fn say(compose: impl FnOnce(&mut Console) -> String) {
    let text = compose(&mut locks::reporter().console);
    quiet::to_stderr(&text);
}

pub fn warn(text: &str) {
    let settings = settings();
    say(|console| console.warning(settings, text));
}

pub fn record<'a>(time: SystemTime, event: impl FnOnce() -> Event<'a>) {
    let settings = settings();
    let Some(folder) = &settings.journal else { return };
    let event = event();
    let written = {
        let _quiet = quiet::NoWriteSignals::new();
        let journal = &mut locks::reporter().journal;
        journal.take_if(|journal| !journal.is_this_process_s());
        let new =
            || Journal::new(folder, settings.journal_size, Process::this_one(|name| std::env::var_os(name)));
        journal.get_or_insert_with(new).append(time, &event)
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
    record(SystemTime::now(), || Event::Unguarded { library, reason });
}

pub fn farewell() {
    if locks::were_ever_taken() {
        say(Console::farewell);
    }
}
