//! Notes the files that NVRTC opens. Only NVRTC's own imports are replaced, and only for a capture or the cache.

use std::{
    cell::RefCell,
    ffi::{CStr, OsStr, c_char},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use cuguard_core::watch::Watch;

use super::Nvrtc;
use crate::{host::shielded, loader};

// NVRTC reads headers on the calling thread. With no destructor, this still works while the thread exits.
thread_local!(static CURRENT: RefCell<ManuallyDrop<Option<Watch>>> = const { RefCell::new(ManuallyDrop::new(None)) });

pub fn install(nvrtc: Nvrtc) -> bool {
    let ours = fopen as *const () as usize;
    // SAFETY: ours has the same signature, and on 64-bit Linux the two are one function.
    unsafe { loader::replace_imports(nvrtc.address(), &[("fopen", ours), ("fopen64", ours)]) }
}

/// Adds what NVRTC opens during `work` to `watch`, if there is one.
pub fn during<T>(watch: &mut Option<Watch>, work: impl FnOnce() -> T) -> T {
    let mut swap = || CURRENT.with_borrow_mut(|current| std::mem::swap(&mut **current, watch));
    swap();
    let done = work();
    swap();
    done
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: NVRTC passes two C strings.
    if !path.is_null() && unsafe { *mode } as u8 == b'r' {
        // SAFETY: as above.
        let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
        shielded(|| CURRENT.with_borrow_mut(|current| current.as_mut().map(|watch| watch.note(path))));
    }
    // SAFETY: NVRTC's own arguments.
    unsafe { libc::fopen(path, mode) }
}
