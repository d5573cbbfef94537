//! Writing without ever costing the host a signal or a file.

use std::{io, ptr::null_mut};

use libc::{STDERR_FILENO, sigset_t};

use super::start::{self, status_of};

/// A write to a closed pipe, or past the limit on file size, raises these. Both kill by default.
const RAISED_BY_WRITES: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

fn set_of(signals: impl IntoIterator<Item = libc::c_int>) -> sigset_t {
    // SAFETY: all zeroes is the empty set, and the signals are valid.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// While it lives, this thread's failed writes raise nothing.
pub struct NoWriteSignals {
    mask: sigset_t,
    /// Those that were not already waiting for the host.
    ours: sigset_t,
}

impl NoWriteSignals {
    pub fn new() -> Self {
        let (mut mask, mut pending) = (set_of([]), set_of([]));
        // SAFETY: each set is valid, and only this thread's mask changes.
        let ours = unsafe {
            libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(RAISED_BY_WRITES), &mut mask);
            if RAISED_BY_WRITES.iter().any(|&signal| libc::sigismember(&mask, signal) == 1) {
                libc::sigpending(&mut pending);
            }
            set_of(RAISED_BY_WRITES.into_iter().filter(|&signal| libc::sigismember(&pending, signal) == 0))
        };
        Self { mask, ours }
    }
}

impl Drop for NoWriteSignals {
    fn drop(&mut self) {
        // SAFETY: each set is valid. With a zero timeout the wait only takes a signal that is there.
        unsafe {
            while libc::sigtimedwait(&self.ours, null_mut(), &std::mem::zeroed()) > 0 {}
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, null_mut());
        }
    }
}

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
            _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => super::set_errno(0),
            _ => return,
        }
    }
}
