//! Facts about a loaded NVRTC, gathered at its first compile.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicBool},
};

use cuguard_core::{
    cuda::version::Version,
    files::mappings::mapped_file,
    model::compiler::{CompilerInfo, SUCCESS},
};

use super::{Function, Nvrtc};
use crate::{
    elf::redirect::replace_imports,
    os::fork::ForkSafeMutex,
    runtime::{locale, neighbours, settings::settings},
};

pub struct Described {
    epoch: u64,
    pub info: CompilerInfo,
    /// Whether its file calls come to us.
    pub watched: AtomicBool,
}

/// By the slot's address.
static DESCRIBED: ForkSafeMutex<BTreeMap<usize, Arc<Described>>> = ForkSafeMutex::new(BTreeMap::new());

/// # Safety
/// The library is loaded.
pub unsafe fn describe(nvrtc: Nvrtc) -> Arc<Described> {
    let (key, epoch) = (std::ptr::from_ref(nvrtc.0) as usize, nvrtc.0.epoch());
    if let Some(known) = DESCRIBED.lock().get(&key).filter(|known| known.epoch == epoch) {
        return known.clone();
    }
    if settings().thread_state().c_locale {
        // SAFETY: ours has the same signature, and calls the real one outside a compile.
        unsafe {
            replace_imports(
                nvrtc.address(),
                &[("setlocale", locale::setlocale_for_nvrtc as *const () as usize)],
            )
        };
    }
    let loaded_as = neighbours::path_holding(nvrtc.address()).filter(|path| path.is_absolute());
    let by_name =
        loaded_as.as_ref().filter(|_| !nvrtc.0.predates_guard()).and_then(|path| path.canonicalize().ok());
    let info = CompilerInfo {
        // SAFETY: the caller's promise.
        version: unsafe { version(nvrtc) },
        // SAFETY: the caller's promise.
        archs: unsafe { archs(nvrtc) },
        path: by_name
            .or_else(|| mapped_file(|addresses, _| addresses.contains(&nvrtc.address())))
            .or(loaded_as.clone()),
        loaded_as,
        bundles_headers: nvrtc.has(Function::nvrtcInstallBundledHeaders),
        ..CompilerInfo::default()
    };
    let described = Arc::new(Described { epoch, info, watched: AtomicBool::new(false) });
    DESCRIBED.lock().insert(key, described.clone());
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
