//! Keeps a failed write from raising a signal in the host.

use std::ptr::null_mut;

/// A write to a closed pipe, or past the limit on file size, raises these. Both kill by default.
const RAISED_BY_WRITES: [libc::c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

fn set_of(signals: impl IntoIterator<Item = libc::c_int>) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set, and the signals are valid.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// While it lives, this thread's failed writes raise nothing.
pub struct NoWriteSignals {
    mask: libc::sigset_t,
    /// Those that were not already waiting for the host.
    ours: libc::sigset_t,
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
