//! Notes the files that NVRTC opens. Only NVRTC's own imports are replaced, and only for a capture or the cache.

use std::{
    cell::RefCell,
    ffi::{CStr, OsStr, c_char, c_int},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::Path,
};

use cuguard_core::files::opened::OpenedFiles;

use super::Nvrtc;
use crate::{elf::redirect::replace_imports, runtime::shield::shielded};

// NVRTC reads headers on the calling thread. With no destructor, this still works while the thread exits.
thread_local!(static CURRENT: RefCell<ManuallyDrop<Option<OpenedFiles>>> = const { RefCell::new(ManuallyDrop::new(None)) });

pub fn install(nvrtc: Nvrtc) -> bool {
    let [fopen, stat, xstat] =
        [fopen as *const (), stat as *const (), xstat as *const ()].map(|ours| ours as usize);
    // SAFETY: ours have the same signatures, and on 64-bit Linux the 64 in a name changes nothing.
    unsafe {
        replace_imports(nvrtc.address(), &[("fopen", fopen), ("fopen64", fopen)])
            && replace_imports(
                nvrtc.address(),
                &[("__xstat", xstat), ("__xstat64", xstat), ("stat", stat), ("stat64", stat)],
            )
    }
}

/// Adds what NVRTC opens during `work` to `watch`, if there is one.
pub fn during<T>(watch: &mut Option<OpenedFiles>, work: impl FnOnce() -> T) -> T {
    let mut swap = || CURRENT.with_borrow_mut(|current| std::mem::swap(&mut **current, watch));
    swap();
    let done = work();
    swap();
    done
}

/// # Safety
/// `path` is a C string.
unsafe fn tell(path: *const c_char, note: impl FnOnce(&mut OpenedFiles, &Path)) {
    // SAFETY: the caller's promise.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    shielded(|| CURRENT.with_borrow_mut(|current| current.as_mut().map(|watch| note(watch, path))));
}

unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: NVRTC's own arguments, which are two C strings.
    unsafe {
        if !path.is_null() && CStr::from_ptr(mode).to_bytes().starts_with(b"r") {
            tell(path, OpenedFiles::note);
        }
        libc::fopen(path, mode)
    }
}

unsafe extern "C" fn stat(path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: NVRTC's own arguments. Success shows that the path is a C string, and fills `status`.
    unsafe {
        let result = libc::stat(path, status);
        if result == 0 {
            tell(path, |watch, path| watch.note_if_alias(path, ((*status).st_dev, (*status).st_ino)));
        }
        result
    }
}

/// `stat` before glibc 2.33. On 64-bit Linux its structure has only one version.
unsafe extern "C" fn xstat(_version: c_int, path: *const c_char, status: *mut libc::stat) -> c_int {
    // SAFETY: NVRTC's own arguments.
    unsafe { stat(path, status) }
}
