//! Facts about a loaded NVRTC, gathered at its first compile.

use std::sync::{Arc, atomic::AtomicBool};

use cuguard_core::{
    compiler::{CompilerInfo, SUCCESS},
    version::Version,
};

use super::{Function, Nvrtc};
use crate::{
    host::{facts, locale, locks, settings},
    loader,
};

pub struct Described {
    epoch: u64,
    pub info: CompilerInfo,
    /// Whether its file calls come to us.
    pub watched: AtomicBool,
}

/// # Safety
/// The library is loaded.
pub unsafe fn describe(nvrtc: Nvrtc) -> Arc<Described> {
    let (key, epoch) = (std::ptr::from_ref(nvrtc.0) as usize, nvrtc.0.epoch());
    if let Some(known) = locks::tables().described.get(&key).filter(|known| known.epoch == epoch) {
        return known.clone();
    }
    if settings().shields_locale() {
        // SAFETY: ours has the same signature, and calls the real one outside a compile.
        unsafe {
            loader::replace_imports(
                nvrtc.address(),
                &[("setlocale", locale::setlocale_for_nvrtc as *const () as usize)],
            )
        };
    }
    let loaded_as = facts::path_holding(nvrtc.address()).filter(|path| path.is_absolute());
    let by_name =
        loaded_as.as_ref().filter(|_| !nvrtc.0.predates_guard()).and_then(|path| path.canonicalize().ok());
    let info = CompilerInfo {
        // SAFETY: the caller's promise.
        version: unsafe { version(nvrtc) },
        // SAFETY: the caller's promise.
        archs: unsafe { archs(nvrtc) },
        path: by_name.or_else(|| facts::file_mapped_at(nvrtc.address())).or(loaded_as.clone()),
        loaded_as,
        bundles_headers: nvrtc.has(Function::nvrtcInstallBundledHeaders),
        ..CompilerInfo::default()
    };
    let described = Arc::new(Described { epoch, info, watched: AtomicBool::new(false) });
    locks::tables().described.insert(key, described.clone());
    described
}

unsafe fn version(nvrtc: Nvrtc) -> Option<Version> {
    let (mut major, mut minor) = (0, 0);
    // SAFETY: both are writable.
    (unsafe { nvrtc.nvrtcVersion(&mut major, &mut minor) } == SUCCESS)
        .then(|| Version::new(major as u32, minor as u32))
}

unsafe fn archs(nvrtc: Nvrtc) -> Vec<u32> {
    let mut count = 0;
    // SAFETY: `count` is writable, and the list then has room for that many.
    unsafe {
        nvrtc.nvrtcGetNumSupportedArchs(&mut count);
        let mut archs = vec![0u32; count.clamp(0, u16::MAX.into()) as usize];
        if archs.is_empty() || nvrtc.nvrtcGetSupportedArchs(archs.as_mut_ptr().cast()) != SUCCESS {
            archs.clear();
        }
        archs
    }
}
