//! What else is loaded in the process: the caller, the runtime, the driver and the linker.

use std::{collections::BTreeMap, ffi::c_int, path::PathBuf, sync::Arc};

use cuguard_core::{cuda::version::Version, model::compiler::Host, toolkit::version::of_library};

use crate::{elf::objects, os::fork::ForkSafeMutex};

/// Answers that hold until the next library is loaded.
struct Known {
    generation: u64,
    versions: Option<Host>,
    callers: BTreeMap<usize, Option<Arc<str>>>,
}

impl Known {
    const fn new() -> Self {
        Self { generation: 0, versions: None, callers: BTreeMap::new() }
    }
}

static KNOWN: ForkSafeMutex<Known> = ForkSafeMutex::new(Known::new());

/// The loaded CUDA libraries' versions, and the library that holds `return_address`.
pub fn of_call(return_address: usize) -> (Host, Option<Arc<str>>) {
    const MAX_CALL_SITES: usize = 256;
    let generation = objects::generation();
    let (versions, caller) = {
        let known = &mut *KNOWN.lock();
        if known.generation != generation || known.callers.len() > MAX_CALL_SITES {
            *known = Known { generation, ..Known::new() };
        }
        (known.versions.clone(), known.callers.get(&return_address).cloned())
    };
    if let (Some(versions), Some(caller)) = (&versions, caller) {
        return (versions.clone(), caller);
    }
    let versions = versions.unwrap_or_else(loaded_versions);
    let caller: Option<Arc<str>> = path_holding(return_address).map(|path| path.to_string_lossy().into());
    let known = &mut *KNOWN.lock();
    if known.generation == generation {
        known.versions = Some(versions.clone());
        known.callers.insert(return_address, caller.clone());
    }
    (versions, caller)
}

/// As the loader found it.
pub fn path_holding(address: usize) -> Option<PathBuf> {
    let path = objects::path_of_first(|object| object.contains(address))?;
    if path.as_os_str().is_empty() { std::env::current_exe().ok() } else { Some(path) }
}

pub fn is_nvrtc_loaded() -> bool {
    objects::find(|object| object.dynamic().function("nvrtcCompileProgram")).is_some()
}

/// This function of the library whose file name starts so, and whether that has `cudaInitDevice`.
fn function_in(file_name: &str, function: &str) -> Option<(usize, bool)> {
    objects::find(|object| {
        let dynamic = object.file_name().starts_with(file_name.as_bytes()).then(|| object.dynamic())?;
        Some((dynamic.function(function)?, dynamic.function("cudaInitDevice").is_some()))
    })
}

fn loaded_versions() -> Host {
    let ask = |address: usize| {
        let mut numbers = [0; 2];
        let [first, second] = &mut numbers;
        // SAFETY: each of these takes one pointer to an int, or two, and starts nothing.
        let result = unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(&mut u32, &mut u32) -> c_int>(address)(
                first, second,
            )
        };
        (result == 0).then_some(numbers)
    };
    let packed = |address| ask(address).map(|[number, _]| Version::from_number(number));
    // Before CUDA 12, which brought `cudaInitDevice`, asking the runtime would start the driver.
    let cudart = function_in("libcudart", "cudaRuntimeGetVersion").and_then(|(address, is_12)| {
        if is_12 { packed(address) } else { of_library(&path_holding(address)?) }
    });
    Host {
        cudart,
        has_builtins: objects::find(|object| {
            object.file_name().starts_with(b"libnvrtc-builtins").then_some(())
        })
        .is_some(),
        driver: function_in("libcuda.so", "cuDriverGetVersion").and_then(|(address, _)| packed(address)),
        nvjitlink: function_in("libnvJitLink", "nvJitLinkVersion")
            .and_then(|(address, _)| ask(address))
            .map(|[major, minor]| Version::new(major, minor)),
        ..Host::default()
    }
}
