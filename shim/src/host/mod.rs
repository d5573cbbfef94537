//! Being a good guest in the host's process.

pub mod facts;
pub mod locale;
pub mod locks;
pub mod quiet;
pub mod start;

use std::{
    ffi::c_int,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
};

use cuguard_core::settings::Settings;
use once_cell::race::OnceBox;

use crate::report;

pub fn errno() -> c_int {
    // SAFETY: the address is this thread's own.
    unsafe { *libc::__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: the address is this thread's own.
    unsafe { *libc::__errno_location() = value }
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let before = errno();
    let done = work();
    set_errno(before);
    done
}

/// Runs the guard's own work so that neither a panic, nor `errno`, nor a cancellation gets across.
/// None means that it panicked.
pub fn shielded<T>(work: impl FnOnce() -> T) -> Option<T> {
    unsafe extern "C" {
        fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    }
    const PTHREAD_CANCEL_DISABLE: c_int = 1;
    let mut before = 0;
    // SAFETY: `before` is writable. A cancellation that arrives meanwhile waits for the host's next cancellation point.
    let mut set_cancel_state = |state| unsafe { pthread_setcancelstate(state, &mut before) };
    set_cancel_state(PTHREAD_CANCEL_DISABLE);
    let done = keeping_errno(|| {
        catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
            let why = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied())
                .unwrap_or_default();
            _ = catch_unwind(AssertUnwindSafe(|| {
                report::warn(&format!("a fault in the guard ({why}); the call is forwarded unguarded"))
            }));
        })
    });
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(before, &mut 0) };
    done.ok()
}

/// Read at first use, so that a program can still set them before it loads NVRTC.
pub fn settings() -> &'static Settings {
    // It never blocks, so a fork cannot catch it half done.
    static SETTINGS: OnceBox<Settings> = OnceBox::new();
    if let Some(settings) = SETTINGS.get() {
        return settings;
    }
    // The hook belongs to this library's own copy of std. `shielded` does the talking.
    std::panic::set_hook(Box::new(|_| ()));
    let folder = start::folder().or_else(|| std::env::current_dir().ok()).unwrap_or(PathBuf::from("/"));
    let settings = SETTINGS.get_or_init(|| {
        Box::new(Settings::read(std::env::vars_os().filter(|_| !start::is_privileged()), &folder))
    });
    settings.complaints.iter().for_each(|complaint| report::warn(complaint));
    settings
}
