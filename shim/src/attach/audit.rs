//! No silent absence: finds each NVRTC that is loaded but was not attached.

use std::{
    ffi::{CStr, c_char, c_int},
    sync::Mutex,
};

use crate::{
    attach::libraries::is_unattached,
    elf::objects,
    hooks::{driver, nvrtc},
    os::start,
    runtime::report,
};

const DT_DEBUG: usize = 21;
const STATIC_NVRTC: &str = "NVRTC is linked into it statically";
/// Functions of libraries that carry an NVRTC of their own, which is Warp. To find any other, every library would have to be read.
const STATIC_NVRTC_MARKS: [&str; 2] = ["wp_cuda_compile_program", "cuda_compile_program"];
static FAILURE: Mutex<Option<&str>> = Mutex::new(None);

pub(super) fn note_failure(reason: &'static str) {
    if let Ok(mut failure) = FAILURE.try_lock() {
        *failure = Some(reason);
    }
}

pub fn report_unguarded() {
    const UNANNOUNCED: &str =
        "its load was not announced: an earlier preload or a -pg program defines __gmon_start__";
    let reason = FAILURE.try_lock().ok().and_then(|failure| *failure).unwrap_or(UNANNOUNCED);
    let (mut unguarded, uses_the_gpu) = (vec![], driver::API.slots[0].epoch() != 0);
    objects::find(|program| {
        objects::each_from(0, |object| {
            if is_unattached(&nvrtc::API, object) {
                unguarded.push((object.path.to_string_lossy().into_owned(), reason));
            }
            if uses_the_gpu && STATIC_NVRTC_MARKS.iter().any(|name| object.dynamic().function(name).is_some())
            {
                unguarded.push((object.path.to_string_lossy().into_owned(), STATIC_NVRTC));
            }
        });
        let elsewhere = in_other_namespaces(program)
            .into_iter()
            .filter(|path| path.contains("libnvrtc") && !path.contains("builtins"));
        unguarded
            .extend(elsewhere.map(|path| (path, "it was loaded with dlmopen, into a namespace of its own")));
        Some(())
    });
    for (library, reason) in unguarded.iter().filter(|_| !start::is_off()) {
        report::unguarded(library, reason);
    }
}

/// glibc's `r_debug_extended`.
#[repr(C)]
struct Namespace {
    version: c_int,
    first: *const LinkMap,
    unused: [usize; 3],
    next: *const Namespace,
}

#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

/// `dl_iterate_phdr` shows only our own namespace. From glibc 2.35 the debugger's interface shows all.
fn in_other_namespaces(program: objects::Object) -> Vec<String> {
    let words = |entry: &[u8]| {
        [0, 8].map(|at| entry[at..].first_chunk().map_or(0, |word| usize::from_ne_bytes(*word)))
    };
    let debug = program.dynamic_section().chunks_exact(16).map(words).find(|[tag, _]| *tag == DT_DEBUG);
    let mut namespace = debug.map_or(std::ptr::null(), |[_, address]| address as *const Namespace);
    let mut paths = vec![];
    // SAFETY: the loader keeps these lists, and they are locked while `program` is valid. `next` exists from version 2.
    unsafe {
        while !namespace.is_null() && (*namespace).version >= 2 && !(*namespace).next.is_null() {
            namespace = (*namespace).next;
            let maps = std::iter::successors((*namespace).first.as_ref(), |map| map.next.as_ref());
            paths.extend(
                maps.filter(|map| !map.path.is_null())
                    .map(|map| CStr::from_ptr(map.path).to_string_lossy().into_owned()),
            );
        }
    }
    paths
}
