//! Tells a forwarding stub from the library behind it.

use std::{cell::Cell, ffi::c_int};

/// Forwards a call, and says whether it came back in through another library. A forwarding stub is attached
/// like NVRTC itself, and the work belongs to the innermost of them.
pub fn forward_noting_stub(forward: impl FnOnce() -> c_int) -> (c_int, bool) {
    let before = note_arrival();
    (forward(), ARRIVALS.get() != before)
}

thread_local!(static ARRIVALS: Cell<u64> = const { Cell::new(0) });

pub fn note_arrival() -> u64 {
    ARRIVALS.set(ARRIVALS.get() + 1);
    ARRIVALS.get()
}
