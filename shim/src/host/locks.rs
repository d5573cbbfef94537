//! The guard's two locks. Neither is held over a compile, and a `fork` waits for both.

use std::{
    cell::Cell,
    mem::ManuallyDrop,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::{nvrtc::programs::Tables, report::Reporter};

type Guard<T> = MutexGuard<'static, T>;
type BothGuards = (Guard<Tables>, Guard<Reporter>);

static TABLES: Mutex<Tables> = Mutex::new(Tables::new());
static REPORTER: Mutex<Reporter> = Mutex::new(Reporter::new());

thread_local! {
    // With no destructor, it still works while the thread exits.
    static HELD_FOR_FORK: Cell<ManuallyDrop<Option<BothGuards>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

static IN_USE: AtomicBool = AtomicBool::new(false);

fn lock<T>(mutex: &'static Mutex<T>) -> Guard<T> {
    if !IN_USE.load(Ordering::Relaxed) && !IN_USE.swap(true, Ordering::Relaxed) {
        // SAFETY: the library is never unloaded, so the handlers stay valid.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn were_ever_taken() -> bool {
    IN_USE.load(Ordering::Relaxed)
}

pub fn tables() -> Guard<Tables> {
    lock(&TABLES)
}

pub fn reporter() -> Guard<Reporter> {
    lock(&REPORTER)
}

extern "C" fn before_fork() {
    HELD_FOR_FORK.set(ManuallyDrop::new(Some((tables(), reporter()))));
}

extern "C" fn in_parent() {
    drop(ManuallyDrop::into_inner(HELD_FOR_FORK.take()));
}

extern "C" fn in_child() {
    if let Some((_, mut reporter)) = ManuallyDrop::into_inner(HELD_FOR_FORK.take()) {
        // The child has a journal of its own. The allocator may not be ready to free the old one yet.
        std::mem::forget(std::mem::replace(&mut *reporter, Reporter::new()));
    }
}
