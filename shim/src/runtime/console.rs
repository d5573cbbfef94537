//! What this process has said on stderr.

use cuguard_core::journal::console::Console;

use crate::os::fork::ForkSafeMutex;

/// With the process that it belongs to, since a forked child has said nothing yet.
static CONSOLE: ForkSafeMutex<(u32, Console)> = ForkSafeMutex::new((0, Console::new()));

/// Returns the text, to be printed outside the lock, since stderr can be slow.
pub fn compose(compose: impl FnOnce(&mut Console) -> String) -> String {
    let (mut console, pid) = (CONSOLE.lock(), std::process::id());
    if console.0 != pid {
        *console = (pid, Console::new());
    }
    compose(&mut console.1)
}
