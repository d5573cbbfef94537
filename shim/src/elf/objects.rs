//! The objects that the loader has mapped, and writes to their data. Nothing allocates while the list is locked.

use std::{
    ffi::{CStr, OsString, c_int, c_void},
    ops::{ControlFlow, Range},
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
};

use crate::{
    elf::dynamic::{Dynamic, Memory},
    os::fork::NoFork,
};

const WORD: usize = size_of::<usize>();

/// Valid while the loader's list is locked.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub base: usize,
    /// Empty for the program itself.
    pub path: &'a CStr,
    /// How many objects the process has ever loaded.
    pub loads: u64,
    headers: &'a [libc::Elf64_Phdr],
}

/// Visits objects in load order until one gives an answer. The loader's list stays locked meanwhile,
/// with a recursive lock.
pub fn find<T>(mut visit: impl FnMut(Object) -> Option<T>) -> Option<T> {
    type Visit<'v> = &'v mut dyn FnMut(Object) -> ControlFlow<()>;

    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record, and `find` a live `Visit`.
        let (info, visit) = unsafe { (&*info, &mut *visit.cast::<Visit>()) };
        if info.dlpi_name.is_null() || info.dlpi_phdr.is_null() {
            return 0;
        }
        // SAFETY: both point into an object that cannot be unloaded during the callback.
        let (path, headers) = unsafe {
            (
                CStr::from_ptr(info.dlpi_name),
                std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            )
        };
        visit(Object { base: info.dlpi_addr as usize, path, loads: info.dlpi_adds, headers })
            .is_break()
            .into()
    }

    let mut answer = None;
    let mut step = |object: Object| {
        answer = visit(object);
        if answer.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut step: Visit = &mut step;
    // A fork does not reset the loader's lock, so a child would hang in its next `dlopen`.
    let _section = NoFork::enter();
    // SAFETY: `step` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut step).cast()) };
    answer
}

/// A visit must not allocate: a `fork` that waits for it may hold the allocator's lock.
pub fn path_of_first(wanted: impl Fn(Object) -> bool) -> Option<PathBuf> {
    let mut path = Vec::with_capacity(libc::PATH_MAX as usize);
    find(|object| wanted(object).then(|| path.extend_from_slice(object.path.to_bytes())))?;
    Some(OsString::from_vec(path).into())
}

/// Visits the objects from this position in the list on, and returns how many there are in all.
pub fn each_from(first: usize, mut visit: impl FnMut(Object)) -> usize {
    let mut count = 0;
    find(|object| {
        if count >= first {
            visit(object);
        }
        count += 1;
        None::<()>
    });
    count
}

impl Memory for Object<'_> {
    fn bytes(&self, address: usize, length: usize) -> Option<&[u8]> {
        let segment = self.segment_at(address).filter(|segment| segment.p_flags & libc::PF_R != 0)?;
        // SAFETY: the range lies within a readable segment of a loaded object.
        (length <= self.range(segment).end - address)
            .then(|| unsafe { std::slice::from_raw_parts(address as *const u8, length) })
    }
}

impl Object<'_> {
    fn range(&self, header: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.base.wrapping_add(header.p_vaddr as usize);
        start..start.wrapping_add(header.p_memsz as usize)
    }

    fn header(&self, kind: u32) -> Option<&libc::Elf64_Phdr> {
        self.headers.iter().find(|header| header.p_type == kind)
    }

    fn segment_at(&self, address: usize) -> Option<&libc::Elf64_Phdr> {
        self.headers
            .iter()
            .find(|header| header.p_type == libc::PT_LOAD && self.range(header).contains(&address))
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    pub fn file_name(&self) -> &[u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn dynamic_section(&self) -> &[u8] {
        let section = self.header(libc::PT_DYNAMIC).map(|header| self.range(header));
        section.and_then(|range| self.bytes(range.start, range.len())).unwrap_or_default()
    }

    pub fn dynamic(&self) -> Dynamic<'_, Self> {
        Dynamic::read(self, self.base, self.dynamic_section())
    }

    fn word(&self, address: usize) -> Option<&AtomicUsize> {
        let inside = self.segment_at(address).is_some_and(|segment| {
            segment.p_flags & libc::PF_R != 0 && address + WORD <= self.range(segment).end
        });
        // SAFETY: the word is aligned and mapped. Others change it only with whole-word stores.
        (inside && address.is_multiple_of(WORD))
            .then(|| unsafe { AtomicUsize::from_ptr(address as *mut usize) })
    }

    pub fn read_word(&self, address: usize) -> Option<usize> {
        self.word(address).map(|word| word.load(Ordering::Relaxed))
    }

    fn protection_at(&self, address: usize, page: usize) -> Option<c_int> {
        let flags = self.segment_at(address)?.p_flags;
        // The loader seals only the whole pages of this range.
        let sealed = self.header(libc::PT_GNU_RELRO).map(|header| self.range(header));
        if sealed.is_some_and(|range| (range.start / page..range.end / page).contains(&(address / page))) {
            return Some(libc::PROT_READ);
        }
        let bits =
            [(libc::PF_R, libc::PROT_READ), (libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)];
        Some(bits.iter().filter(|(flag, _)| flags & flag != 0).map(|(_, bit)| bit).sum())
    }

    /// Stores each value at its address, all of them or none, and says which it was.
    ///
    /// # Safety
    /// Whoever reads one of these words must be as well served by its new value.
    pub unsafe fn write_words(&self, writes: &[(usize, usize)]) -> bool {
        // SAFETY: no precondition.
        let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
        let addresses = || writes.iter().map(|&(address, _)| address);
        let (Some(low), Some(high)) = (addresses().min(), addresses().max()) else { return true };
        let Some(protection) = self.protection_at(low, page) else { return false };
        let same_segment = |address| {
            self.segment_at(address).map(std::ptr::from_ref) == self.segment_at(low).map(std::ptr::from_ref)
        };
        if !addresses().all(|address| {
            self.word(address).is_some()
                && same_segment(address)
                && self.protection_at(address, page) == Some(protection)
        }) {
            return false;
        }
        let start = low / page * page;
        // SAFETY: the pages are this object's. They lose no permission, since other threads may be using them.
        let allow = |bits| unsafe { libc::mprotect(start as *mut c_void, high + WORD - start, bits) } == 0;
        let protect = |extra| protection & libc::PROT_WRITE != 0 || allow(protection | extra);
        if !protect(libc::PROT_WRITE) {
            return false;
        }
        for (word, value) in writes.iter().filter_map(|&(address, value)| Some((self.word(address)?, value)))
        {
            word.store(value, Ordering::Release);
        }
        protect(0);
        true
    }
}

pub static LOADS_SEEN: AtomicU64 = AtomicU64::new(0);

/// Changes whenever a library has been loaded.
pub fn generation() -> u64 {
    LOADS_SEEN.load(Ordering::Relaxed)
}

/// What `dlsym(RTLD_NEXT)` would answer, without touching `dlerror`.
pub fn next_definition(name: &str) -> Option<usize> {
    let mut past_us = false;
    find(|object| {
        let found = past_us.then(|| object.dynamic().function(name)).flatten();
        past_us |= object.contains(generation as *const () as usize);
        found
    })
}

pub fn is_libc(object: Object) -> bool {
    object.file_name().starts_with(b"libc.so") || object.file_name().starts_with(b"libdl.so")
}

/// Loaded late, we come after the C library.
pub fn next_or_libc_s(name: &str) -> Option<usize> {
    next_definition(name)
        .or_else(|| find(|object| is_libc(object).then(|| object.dynamic().function(name))?))
}
