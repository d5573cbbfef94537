//! The way out to stderr.

use cuguard_core::journal::console::Console;

use crate::os::{
    fork::{ForkSafeMutex, was_any_mutex_locked},
    stderr::to_stderr,
};

/// With the process that it belongs to, since a forked child has said nothing yet.
static CONSOLE: ForkSafeMutex<(u32, Console)> = ForkSafeMutex::new((0, Console::new()));

/// Prints outside the lock, since stderr can be slow.
pub fn say(compose: impl FnOnce(&mut Console) -> String) {
    let text = {
        let (mut console, pid) = (CONSOLE.lock(), std::process::id());
        if console.0 != pid {
            *console = (pid, Console::new());
        }
        compose(&mut console.1)
    };
    to_stderr(&text);
}

pub fn farewell() {
    if was_any_mutex_locked() {
        say(Console::farewell);
    }
}
