//! A `fork` copies every lock as it stands, but only one thread. So a fork waits until no thread is in a
//! section of the guard's that holds one, be it the guard's own lock or the loader's.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

const FORKING: usize = usize::MAX;
/// How many sections are open, or `FORKING`.
static SECTIONS: AtomicUsize = AtomicUsize::new(0);
static FORKS_WAITING: AtomicUsize = AtomicUsize::new(0);
static FORKING_THREAD: AtomicUsize = AtomicUsize::new(0);
/// The handlers can be registered twice, and the outer pair does the work.
static HANDLER_DEPTH: AtomicUsize = AtomicUsize::new(0);
/// Another library's fork handler may be waiting for a lock that the thread at the gate holds.
const LONGEST_WAIT_AT_THE_GATE: Duration = Duration::from_secs(2);

fn this_thread() -> usize {
    // SAFETY: no precondition.
    unsafe { libc::pthread_self() as usize }
}

fn pause() {
    std::thread::sleep(Duration::from_micros(50));
}

/// While it lives, no other thread forks. It allocates nothing and may be nested.
pub struct NoFork {
    counted: bool,
}

impl NoFork {
    pub fn enter() -> Self {
        Self::enter_when(|| true)
    }

    fn enter_when(may_enter: impl Fn() -> bool) -> Self {
        let mut since = None;
        while FORKING_THREAD.load(SeqCst) != this_thread() {
            let open = SECTIONS.load(SeqCst);
            let overdue = since.is_some_and(|since: Instant| since.elapsed() > LONGEST_WAIT_AT_THE_GATE);
            if open != FORKING && (may_enter() || overdue) {
                if SECTIONS.compare_exchange(open, open + 1, SeqCst, SeqCst).is_ok() {
                    return Self { counted: true };
                }
            } else if overdue {
                break;
            } else {
                since.get_or_insert_with(Instant::now);
                pause();
            }
        }
        Self { counted: false }
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        if self.counted {
            SECTIONS.fetch_sub(1, SeqCst);
        }
    }
}

pub fn register_handlers() {
    // SAFETY: the library is never unloaded, so the handlers stay valid.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
}

extern "C" fn before_fork() {
    if FORKING_THREAD.load(SeqCst) != this_thread() {
        FORKS_WAITING.fetch_add(1, SeqCst);
        while SECTIONS.compare_exchange(0, FORKING, SeqCst, SeqCst).is_err() {
            pause();
        }
        FORKS_WAITING.fetch_sub(1, SeqCst);
        FORKING_THREAD.store(this_thread(), SeqCst);
    }
    HANDLER_DEPTH.fetch_add(1, SeqCst);
}

extern "C" fn after_fork() {
    if FORKING_THREAD.load(SeqCst) == this_thread() && HANDLER_DEPTH.fetch_sub(1, SeqCst) == 1 {
        FORKING_THREAD.store(0, SeqCst);
        SECTIONS.store(0, SeqCst);
    }
}

extern "C" fn in_child() {
    FORKS_WAITING.store(0, SeqCst);
    after_fork();
}

/// A mutex that no `fork` finds locked. None is held over a compile, or while another is taken.
pub struct ForkSafeMutex<T>(Mutex<T>);

/// The mutex is let go before the section ends.
pub struct Locked<'a, T>(MutexGuard<'a, T>, #[allow(dead_code)] NoFork);

static ANY_WAS_LOCKED: AtomicBool = AtomicBool::new(false);

pub fn was_any_mutex_locked() -> bool {
    ANY_WAS_LOCKED.load(SeqCst)
}

impl<T> ForkSafeMutex<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> Locked<'_, T> {
        // A holder may allocate, so a fork must wait for it before the allocator locks itself. The
        // handlers that were registered last run first.
        if !was_any_mutex_locked() && !ANY_WAS_LOCKED.swap(true, SeqCst) {
            register_handlers();
        }
        // Busy threads would otherwise keep a fork waiting for ever.
        let section = NoFork::enter_when(|| FORKS_WAITING.load(SeqCst) == 0);
        Locked(self.0.lock().unwrap_or_else(PoisonError::into_inner), section)
    }
}

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
