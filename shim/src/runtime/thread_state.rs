use cuguard_core::model::request::ThreadState;

use crate::runtime::{floats::DefaultFloats, locale::CLocale};

/// Runs `work` in this state, and gives the caller its own back.
pub fn in_thread_state<T>(state: ThreadState, work: impl FnOnce() -> T) -> T {
    let _locale = state.c_locale.then(CLocale::enter);
    let _floats = state.default_floats.then(DefaultFloats::enter);
    work()
}
