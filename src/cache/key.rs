//! What is known before a compile: whether it may be cached, and under which name.

use std::sync::atomic::{AtomicBool, Ordering};

use super::reach::{Reach, SourceLocation};
use crate::{
    cuda::options::{DEBUG, Opt, Origin},
    model::{compiler::LoadedNvrtc, request::Request},
    rules::context::{Context, Surroundings},
    strings::matching::{contains, fits},
};

/// Of the guard's own source, since two builds can share a version number.
const BUILD: &str = env!("CUGUARD_BUILD");
/// NVRTC and the compilers inside it read these.
const VARIABLES: &str =
    "NVRTC* NVVM* LIBNVVM* NV_NVVM* EDG_* LLVM_OVERRIDE_PRODUCER DUMP_KNOBS_TO_FILE SOURCE_DATE_EPOCH";

#[derive(Clone, Copy)]
pub struct Key(blake3::Hash);

/// Hashes a list of parts, so that no two lists run together.
struct Parts(blake3::Hasher);

impl Parts {
    fn new() -> Self {
        Self(blake3::Hasher::new())
    }

    fn list(&mut self, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> &mut Self {
        for part in parts {
            self.0.update(&part.as_ref().len().to_le_bytes()).update(part.as_ref());
        }
        self.0.update(&usize::MAX.to_le_bytes());
        self
    }
}

impl Key {
    pub fn new(request: &Request, libraries: blake3::Hash, surroundings: &Surroundings) -> Self {
        let mut variables: Vec<_> = std::env::vars_os()
            .filter(|(name, _)| name.to_str().is_some_and(|name| fits(VARIABLES, name)))
            .collect();
        variables.sort();
        let mut parts = Parts::new();
        parts
            .list([BUILD, &format!("{:?}", surroundings.settings.mode)])
            .list(Context::new(surroundings, request).identity_of_rules())
            .list([libraries.as_bytes(), request.program.hash().as_bytes()])
            .list(&request.options.0)
            .list(&request.name_expressions)
            .list(
                variables
                    .iter()
                    .flat_map(|(name, value)| [name.as_encoded_bytes(), value.as_encoded_bytes()]),
            );
        Self(parts.0.finalize())
    }

    /// The key for entries that depend on this much of the program's name and the working directory.
    pub fn within(&self, reach: Reach, location: &SourceLocation) -> Self {
        let mut parts = Parts::new();
        parts
            .list([self.0.as_bytes()])
            .list(reach.base.then(|| location.base()))
            .list(reach.folder.then(|| location.folder()))
            .list(reach.cwd.then_some(&location.cwd));
        Self(parts.0.finalize())
    }

    pub fn name(&self) -> String {
        self.0.to_hex()[..40].to_owned()
    }
}

/// What a repair depends on, apart from the files that the rules looked at.
pub fn digest_of(surroundings: &Surroundings) -> String {
    let (compiler, settings) = (surroundings.compiler, surroundings.settings);
    let all =
        format!("{:?}", (&compiler.path, &compiler.loaded_as, &settings.toolkits, &settings.own_folders));
    blake3::hash(all.as_bytes()).to_hex()[..32].to_owned()
}

pub fn mentions_time(text: &[u8]) -> bool {
    ["__DATE__", "__TIME__", "__TIMESTAMP__"].iter().any(|name| contains(text, name))
}

pub fn check_cacheable(request: &Request, nvrtc: &impl LoadedNvrtc) -> Result<(), String> {
    static DEBUG_COMPILE_SEEN: AtomicBool = AtomicBool::new(false);
    let options = &request.options;
    let debug = options.has(DEBUG);
    let after_debug = DEBUG_COMPILE_SEEN.fetch_or(debug, Ordering::Relaxed) && !debug;
    if let Some((option, why)) = options.iter().find_map(|option| objection(&option).map(|why| (option, why)))
    {
        return Err(format!("the option {} {why}", options.spelling(&option)));
    }
    let obstacles = [
        (
            !request.thread.c_locale || !request.thread.default_floats,
            "the locale or the floating-point mode is not shielded, as in observe mode",
        ),
        (nvrtc.has_flow_callback(), "the program has a flow callback"),
        (nvrtc.is_recompile(), "the program was compiled before, and keeps some of those outputs"),
        (after_debug, "an earlier -G compile in this process can change NVRTC's output"),
        (
            std::env::var_os("NVRTC_APPEND_FLAGS").is_some_and(|flags| !flags.is_empty()),
            "NVRTC_APPEND_FLAGS adds options",
        ),
        (
            request.program.texts().chain(options.0.iter().map(String::as_bytes)).any(mentions_time),
            "the source uses the date or time",
        ),
    ];
    obstacles.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, reason)| Err((*reason).into()))
}

fn objection(option: &Opt) -> Option<&'static str> {
    match option.origin {
        Origin::Unknown => Some("is unknown"),
        _ => option.may_use_files().then_some("may read or write other files"),
    }
}
