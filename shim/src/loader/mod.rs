//! Attaching: notice each new library, and point its symbols at our thunks.
//!
//! The scan runs under the loader's lock, perhaps before any constructor. It may not allocate, use
//! thread-local storage, or make a `dl*` call other than `dl_iterate_phdr`.

pub mod audit;
mod dladdr;
mod elf;
pub mod objects;
pub mod slots;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use self::{
    objects::Object,
    slots::{Api, MAX_FUNCTIONS},
};
use crate::{driver, host::start, nvrtc};

static APIS: [&Api; 2] = [&nvrtc::API, &driver::API];
static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);
static NEXT_NOTIFIED: AtomicUsize = AtomicUsize::new(0);

/// Changes whenever a library has been loaded.
pub fn generation() -> u64 {
    LOADS_SEEN.load(Relaxed)
}

pub fn scan() {
    // Within the callback, no other thread can scan.
    objects::find(|program| {
        let seen = LOADS_SEEN.swap(program.loads, Relaxed);
        if seen == 0 {
            start::note();
            NEXT_NOTIFIED.store(next_definition("__gmon_start__").unwrap_or(0), Relaxed);
            dladdr::find_next();
        }
        if program.loads != seen {
            // New objects join the end of the list.
            let first_new = objects::each_from(usize::MAX, |_| ())
                .saturating_sub(program.loads.wrapping_sub(seen) as usize);
            objects::each_from(first_new, |object| {
                for api in APIS.into_iter().filter(|api| is_unattached(api, object) && !start::is_off()) {
                    attach(api, object, first_new, seen == 0);
                }
            });
        }
        Some(())
    });
}

/// A later preload that wants the same notification gets it too.
pub fn notify_next() {
    // SAFETY: it is 0 or the address of a `__gmon_start__` in a library that was loaded with the program.
    let next = unsafe { std::mem::transmute::<usize, Option<extern "C" fn()>>(NEXT_NOTIFIED.load(Relaxed)) };
    if let Some(next) = next {
        next();
    }
}

/// What `dlsym(RTLD_NEXT)` would answer, without touching `dlerror`.
fn next_definition(name: &str) -> Option<usize> {
    let mut past_us = false;
    objects::find(|object| {
        let found = past_us.then(|| object.dynamic().function(name)).flatten();
        past_us |= object.contains(scan as *const () as usize);
        found
    })
}

/// A symbol that points outside its object has been redirected, by us or by another copy of us.
fn is_unattached(api: &Api, object: Object) -> bool {
    let dynamic = object.dynamic();
    api.needs.iter().all(|&function| {
        dynamic.function(api.names[function]).is_some_and(|address| object.contains(address))
    })
}

fn attach(api: &Api, object: Object, first_new: usize, predates_guard: bool) {
    let Some(index) = (0..api.slots.len()).find(|&index| is_free(api, index)) else {
        return audit::note_failure("too many copies of it are loaded at once");
    };
    let (slot, dynamic) = (&api.slots[index], object.dynamic());
    slot.fill(api.names.iter().map(|name| dynamic.function(name).unwrap_or(0)), object.path, predates_guard);
    let mut redirects = [Redirect::default(); MAX_FUNCTIONS];
    for (function, (redirect, name)) in redirects.iter_mut().zip(api.names).enumerate() {
        if let Some(to) = api.thunks[index](function).filter(|_| slot.original(function) != 0) {
            *redirect = Redirect { name, from: slot.original(function), to };
        }
    }
    // SAFETY: each thunk has the signature of the function of its name, and the slot is filled.
    if unsafe { redirect(object, &redirects, first_new) } {
        dladdr::redirect_libc_s(first_new);
    } else {
        audit::note_failure("the system does not let its symbol table be made writable");
    }
}

/// Whether no loaded library points at the slot's thunks.
fn is_free(api: &Api, index: usize) -> bool {
    let (slot, function) = (&api.slots[index], api.needs[0]);
    let uses_it = |object: Object| {
        object.contains(slot.original(function))
            && object.dynamic().function(api.names[function]) == api.thunks[index](function)
    };
    slot.epoch() == 0 || objects::find(|object| uses_it(object).then_some(())).is_none()
}

#[derive(Clone, Copy, Default)]
struct Redirect {
    name: &'static str,
    from: usize,
    to: usize,
}

/// Changes the symbols for lookups to come, and then the words that are bound already. Only objects that
/// were loaded together with this one can have any.
///
/// # Safety
/// Each `to` must be fit to stand in for its `from`.
unsafe fn redirect(object: Object, redirects: &[Redirect], first_new: usize) -> bool {
    let redirects = || redirects.iter().filter(|redirect| redirect.from != 0);
    let dynamic = object.dynamic();
    let (mut writes, mut count) = ([(0, 0); 2 * MAX_FUNCTIONS], 0);
    for redirect in redirects() {
        for (write, definition) in writes[count..]
            .iter_mut()
            .zip(dynamic.definitions(redirect.name).filter(|definition| definition.address == redirect.from))
        {
            *write = (definition.value_at, redirect.to.wrapping_sub(object.base));
            count += 1;
        }
    }
    // SAFETY: the loader adds the base to a symbol's value, which gives `to`.
    if !unsafe { object.write_words(&writes[..count]) } {
        return false;
    }
    objects::each_from(first_new, |user| {
        let dynamic = user.dynamic();
        for binding in dynamic.bindings() {
            let Some(bound) = user.read_word(binding.word_at).filter(|&bound| object.contains(bound)) else {
                continue;
            };
            if let Some(redirect) =
                redirects().find(|redirect| redirect.from == bound && dynamic.is_to(binding, redirect.name))
            {
                // SAFETY: the word holds `from`.
                unsafe { user.write_words(&[(binding.word_at, redirect.to)]) };
            }
        }
    });
    true
}

/// Sends the calls that one library makes to these functions to ours. Says whether it makes any, and all now go to ours.
///
/// # Safety
/// Each address must be fit to stand in for the function of that name.
pub unsafe fn replace_imports(address_in_library: usize, replacements: &[(&str, usize)]) -> bool {
    let replace_in = |library: Object| {
        let dynamic = library.dynamic();
        let imports = dynamic.bindings().filter_map(|binding| {
            Some((binding.word_at, replacements.iter().find(|(name, _)| dynamic.is_to(binding, name))?.1))
        });
        // SAFETY: the caller's promise.
        imports
            .map(|write| unsafe { library.write_words(&[write]) })
            .reduce(|all, this| all && this)
            .unwrap_or(false)
    };
    objects::find(|object| object.contains(address_in_library).then(|| replace_in(object))).unwrap_or(false)
}
