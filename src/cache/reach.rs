//! Whether the program's name or the working directory reached a compile's result.

use std::path::Path;

use memchr::memmem;

use super::macros;
use crate::{
    cache::header_read::HeaderRead,
    cuda::options::{DEBUG, LINE_INFO, LTO},
    model::{
        outcome::Outputs,
        request::{Program, Request},
    },
    strings::matching::{base_name, contains},
};

/// These put the name and the working directory into the output, in a form that cannot be searched.
const LOCATED: [&str; 5] = [DEBUG, LINE_INFO, LTO, "gen-opt-lto", "optix-ir"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    pub name: String,
    pub cwd: String,
}

impl SourceLocation {
    pub fn of(program: &Program) -> Option<Self> {
        str::from_utf8(program.name.as_deref().unwrap_or_default()).ok()?;
        Some(Self {
            name: program.display_name().into_owned(),
            cwd: std::env::current_dir().ok()?.into_os_string().into_string().ok()?,
        })
    }

    pub fn base(&self) -> &str {
        base_name(&self.name)
    }

    /// Empty, or ending in `/`.
    pub fn folder(&self) -> &str {
        &self.name[..self.name.len() - self.base().len()]
    }

    /// `path` from the source's folder, if it could have been looked for there. NVRTC 13.5 makes
    /// each path absolute, and earlier ones do not.
    pub fn beside_source<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folder =
            if path.is_absolute() { Path::new(&self.cwd).join(self.folder()) } else { self.folder().into() };
        path.strip_prefix(folder).ok()
    }
}

/// The parts of a [`SourceLocation`] that an entry depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reach {
    pub base: bool,
    pub folder: bool,
    pub cwd: bool,
}

impl Reach {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..8).map(|bits| Self { base: bits & 1 != 0, folder: bits & 2 != 0, cwd: bits & 4 != 0 })
    }

    pub fn of(
        request: &Request,
        headers: &[HeaderRead],
        outputs: &Outputs,
        first_log: &[u8],
        location: &SourceLocation,
    ) -> Self {
        let in_code = |needle: &str| {
            outputs.images.values().chain(&outputs.lowered_names).any(|bytes| contains(bytes, needle))
        };
        let in_logs = |needle: &str| contains(&outputs.log, needle) || contains(first_log, needle);
        // PTX spells a string as a list of numbers.
        let as_numbers = location.base().bytes().map(|byte| byte.to_string()).collect::<Vec<_>>().join(", ");
        let located = LOCATED.iter().any(|option| request.options.has(option));
        let whole = located
            || in_code(location.base())
            || in_code(&as_numbers)
            || macros::can_spell_file_name(request, headers);
        // A hit can swap an absolute name in the log for its own.
        let replaceable = location.name.starts_with('/') && !request.program.mentions(&location.name);
        Self {
            base: whole || in_logs(location.base()) || in_code("_INTERNAL_") || in_code("_GLOBAL__N_"),
            folder: whole
                || (in_logs(location.base()) && !replaceable)
                || headers.iter().any(|header| location.beside_source(&header.path).is_some()),
            cwd: located || headers.iter().any(|header| header.path.starts_with(&location.cwd)),
        }
    }
}

pub fn rename_in_log(log: &[u8], old: &str, new: &str) -> Vec<u8> {
    let (mut renamed, mut copied) = (vec![], 0);
    for start in memmem::find_iter(log, old).filter(|_| old.starts_with('/')) {
        renamed.extend([&log[copied..start], new.as_bytes()].concat());
        copied = start + old.len();
    }
    renamed.extend(&log[copied..]);
    renamed
}
