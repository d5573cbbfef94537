//! Attaching: notice each new library, and point its symbols at our thunks.
//!
//! The scan runs under the loader's lock, perhaps before any constructor. It may not allocate, use
//! thread-local storage, or make a `dl*` call other than `dl_iterate_phdr`.

pub mod audit;
mod dladdr;
mod libraries;

use std::{
    iter,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{
    attach::libraries::{APIS, is_unattached},
    elf::{
        objects::{self, LOADS_SEEN, Object, next_definition},
        redirect::{Redirect, Symbol, redirect},
        slots::{Api, MAX_FUNCTIONS},
    },
    hooks::dlopen,
    os::start,
};

static NEXT_NOTIFIED: AtomicUsize = AtomicUsize::new(0);

pub fn scan() {
    // Within the callback, no other thread can scan.
    objects::find(|program| {
        let seen = LOADS_SEEN.swap(program.loads, Relaxed);
        if seen == 0 {
            start::note();
            NEXT_NOTIFIED.store(next_definition("__gmon_start__").unwrap_or(0), Relaxed);
            dladdr::find_next();
            dlopen::find_next();
        }
        if program.loads != seen {
            // New objects join the end of the list.
            let first_new = objects::each_from(usize::MAX, |_| ())
                .saturating_sub(program.loads.wrapping_sub(seen) as usize);
            objects::each_from(first_new, |object| {
                let dynamic = object.dynamic();
                for api in APIS {
                    if is_unattached(api, object, &dynamic) && !start::is_off() {
                        attach(api, object, first_new, seen == 0);
                    }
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

#[inline(never)]
fn attach(api: &Api, object: Object, first_new: usize, predates_guard: bool) {
    let Some(index) = (0..api.slots.len()).find(|&index| is_free(api, index)) else {
        return audit::note_failure("too many copies of it are loaded at once");
    };
    api.slots[index].fill(
        (0..api.names.len()).map(|function| api.find(&object.dynamic(), function).unwrap_or(0)),
        object.path,
        predates_guard,
    );
    if api.aliases.is_empty() {
        point_at_thunks::<MAX_FUNCTIONS>(api, index, object, first_new)
    } else {
        point_at_thunks::<MAX_NAMES>(api, index, object, first_new)
    }
}

/// nvJitLink 12.9 has 143 names for the functions that are hooked.
const MAX_NAMES: usize = 256;

/// Apart, so that only nvJitLink needs the larger stack.
#[inline(never)]
fn point_at_thunks<const NAMES: usize>(api: &Api, index: usize, object: Object, first_new: usize) {
    let dynamic = &object.dynamic();
    let defined = |name: Symbol| name.spelled(|name| dynamic.function(name));
    let releases =
        api.releases().filter(|&release| defined(Symbol(api.names[api.needs[0]], Some(release))).is_some());
    let wanted = iter::once(None).chain(releases.map(Some)).flat_map(|release| {
        (0..api.names.len()).filter_map(move |function| {
            let name = Symbol(api.names[function], release);
            let to = api.thunks[index](function).filter(|_| api.slots[index].original(function) != 0)?;
            Some(Redirect { name, from: defined(name)?, to })
        })
    });
    let mut redirects = [Redirect::default(); NAMES];
    redirects.iter_mut().zip(wanted).for_each(|(place, redirect)| *place = redirect);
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
            && api.find(&object.dynamic(), function) == api.thunks[index](function)
    };
    slot.epoch() == 0 || objects::find(|object| uses_it(object).then_some(())).is_none()
}
