//! Writes to the host's stderr, and to nothing else that has taken its number.

use std::io;

use libc::STDERR_FILENO;

use crate::os::{
    errno::set_errno,
    signals::NoWriteSignals,
    start::{self, status_of},
};

/// A host that closes descriptor 2 gets that number for the next file that it opens. So a descriptor
/// that is no longer the first stderr has to look like a redirection.
fn is_stderr_meant_for_messages() -> bool {
    let Some(now) = status_of(STDERR_FILENO) else { return false };
    let is_same = |other: &libc::stat| (other.st_dev, other.st_ino) == (now.st_dev, now.st_ino);
    if start::stderr().is_some_and(is_same) {
        return true;
    }
    // SAFETY: these only read the descriptor's state.
    let (descriptor_flags, flags, is_terminal) = unsafe {
        (
            libc::fcntl(STDERR_FILENO, libc::F_GETFD),
            libc::fcntl(STDERR_FILENO, libc::F_GETFL),
            libc::isatty(STDERR_FILENO) == 1,
        )
    };
    let is_duplicate = || {
        (0..256).filter(|&other| other != STDERR_FILENO).filter_map(status_of).any(|other| is_same(&other))
    };
    // `dup2` clears close-on-exec, and most code that opens a file for itself sets it.
    descriptor_flags & libc::FD_CLOEXEC == 0 && (is_terminal || flags & libc::O_APPEND != 0 || is_duplicate())
}

/// Not through std's stderr, whose lock a fork can leave held.
pub fn to_stderr(text: &str) {
    if text.is_empty() || !is_stderr_meant_for_messages() {
        return;
    }
    let _quiet = NoWriteSignals::new();
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        // SAFETY: the pointer and the length are those of a slice.
        match unsafe { libc::write(STDERR_FILENO, rest.as_ptr().cast(), rest.len()) } {
            written @ 1.. => rest = &rest[written as usize..],
            _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => set_errno(0),
            _ => return,
        }
    }
}
