//! `libcuguard.so`: attaches to NVRTC and the driver, and hands each call to the core.
//!
//! The unsafe code lives here, and no policy does. `docs/how-it-works.md` explains the design.

#[macro_use]
mod api;
mod driver;
mod host;
mod loader;
mod nvrtc;
mod report;

// With the unwinder linked in, the library needs only libc, and each process maps one file less.
#[cfg(not(cuguard_own_unwinder))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle,+whole-archive")]
unsafe extern "C" {}

/// Each library's `_init` calls this weak profiling hook, after relocation and before its constructors.
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    on_start();
    loader::notify_next();
}

extern "C" fn on_start() {
    host::keeping_errno(loader::scan);
}

extern "C" fn on_exit() {
    host::shielded(|| {
        // In a forked child the loader's lock may belong to a thread that is gone.
        if host::start::is_original_process() {
            loader::audit::report_unguarded();
        }
        report::farewell();
    });
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_START: extern "C" fn() = on_start;

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;
