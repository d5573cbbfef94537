//! Each attached library has a slot, with thunks of its own, so that a call reaches the very library that
//! the caller bound to.

use std::{
    ffi::CStr,
    sync::atomic::{
        AtomicBool, AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use crate::elf::{dynamic::Dynamic, objects::Object, redirect::Symbol};

pub const MAX_FUNCTIONS: usize = 32;

pub struct Api {
    pub names: &'static [&'static str],
    /// The same, each with a NUL.
    pub c_names: &'static [&'static str],
    /// The functions that an object must define to count as this library. The first is a hooked one.
    pub needs: &'static [usize],
    /// The major releases under whose names it may export each function again.
    pub aliases: &'static [u8],
    pub slots: &'static [Slot],
    /// By slot, and then by function. None for a function that is not hooked.
    pub thunks: &'static [fn(usize) -> Option<usize>],
}

impl Api {
    /// The first release with aliases has no other names.
    pub fn find(&self, dynamic: &Dynamic<Object>, function: usize) -> Option<usize> {
        let name = self.names[function];
        dynamic.function(name).or_else(|| {
            Symbol(name, Some((*self.aliases.first()?, 0))).spelled(|alias| dynamic.function(alias))
        })
    }

    pub fn releases(&self) -> impl Iterator<Item = (u8, u8)> + use<> {
        self.aliases.iter().flat_map(|&major| (0..16).map(move |minor| (major, minor)))
    }

    /// The C name and the original of the function that a thunk stands for.
    pub fn behind(&self, thunk: usize) -> Option<(&'static str, usize)> {
        self.slots.iter().zip(self.thunks).filter(|(slot, _)| slot.epoch() != 0).find_map(
            |(slot, thunk_for)| {
                let function = (0..self.names.len()).find(|&function| thunk_for(function) == Some(thunk))?;
                Some((self.c_names[function], slot.original(function)))
            },
        )
    }

    pub fn thunk_replacing(&self, slot: &Slot, original: usize) -> Option<usize> {
        let (_, thunk_for) = self.slots.iter().zip(self.thunks).find(|(own, _)| std::ptr::eq(*own, slot))?;
        (0..self.names.len())
            .filter(|&function| original != 0 && slot.original(function) == original)
            .find_map(thunk_for)
    }
}

static EPOCHS: AtomicU64 = AtomicU64::new(1);

/// It answers without touching the pages of the slots.
pub fn was_any_filled() -> bool {
    EPOCHS.load(Relaxed) != 1
}

/// Filled under the loader's lock, before any of its thunks is handed out.
pub struct Slot {
    /// Tells one load of a library from every other. It is 0 for a slot that was never used.
    epoch: AtomicU64,
    originals: [AtomicUsize; MAX_FUNCTIONS],
    identity: [AtomicU64; 2],
    predates_guard: AtomicBool,
}

impl Slot {
    pub const fn new() -> Self {
        Self {
            epoch: AtomicU64::new(0),
            originals: [const { AtomicUsize::new(0) }; MAX_FUNCTIONS],
            identity: [const { AtomicU64::new(0) }; 2],
            predates_guard: AtomicBool::new(false),
        }
    }

    pub fn fill(&self, originals: impl Iterator<Item = usize>, file: &CStr, predates_guard: bool) {
        self.originals.iter().zip(originals).for_each(|(place, address)| place.store(address, Relaxed));
        // SAFETY: all zeroes is a valid `stat`, and `file` is a C string. On failure the zeroes match no file.
        let stat = unsafe {
            let mut stat = std::mem::zeroed();
            libc::stat(file.as_ptr(), &mut stat);
            stat
        };
        self.identity
            .iter()
            .zip([stat.st_dev, stat.st_ino])
            .for_each(|(place, value)| place.store(value, Relaxed));
        self.predates_guard.store(predates_guard, Relaxed);
        self.epoch.store(EPOCHS.fetch_add(1, Relaxed), Release);
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    /// 0 for a function that this library lacks.
    pub fn original(&self, function: usize) -> usize {
        self.originals[function].load(Relaxed)
    }

    /// The device and inode of the library's file at the attach.
    pub fn identity(&self) -> [u64; 2] {
        self.identity.each_ref().map(|value| value.load(Relaxed))
    }

    /// Whether the library may have been loaded long before the attach.
    pub fn predates_guard(&self) -> bool {
        self.predates_guard.load(Relaxed)
    }
}
