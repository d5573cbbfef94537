//! Whether the program's name or the working directory reached a compile's result.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use memchr::memmem;

use super::{Outputs, inputs::HeaderRead};
use crate::{
    options::{DEBUG, LINE_INFO, LTO},
    request::{Program, Request},
    text::{base_name, contains, identifiers},
};

/// These put the name and the working directory into the output, in a form that cannot be searched.
const LOCATED: [&str; 5] = [DEBUG, LINE_INFO, LTO, "gen-opt-lto", "optix-ir"];
const NAME_MACROS: [&str; 3] = ["__FILE__", "__FILE_NAME__", "__BASE_FILE__"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub name: String,
    pub cwd: String,
}

impl Place {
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

/// The parts of a [`Place`] that an entry depends on.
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
        place: &Place,
    ) -> Self {
        let in_code = |needle: &str| {
            outputs.images.values().chain(&outputs.lowered_names).any(|bytes| contains(bytes, needle))
        };
        let in_logs = |needle: &str| contains(&outputs.log, needle) || contains(first_log, needle);
        // PTX spells a string as a list of numbers.
        let as_numbers = place.base().bytes().map(|byte| byte.to_string()).collect::<Vec<_>>().join(", ");
        let located = LOCATED.iter().any(|option| request.options.has(option));
        let whole =
            located || in_code(place.base()) || in_code(&as_numbers) || expands_name_macro(request, headers);
        // A hit can swap an absolute name in the log for its own.
        let replaceable = place.name.starts_with('/') && !request.program.mentions(&place.name);
        Self {
            base: whole || in_logs(place.base()) || in_code("_INTERNAL_") || in_code("_GLOBAL__N_"),
            folder: whole
                || (in_logs(place.base()) && !replaceable)
                || headers.iter().any(|header| place.beside_source(&header.path).is_some()),
            cwd: located || headers.iter().any(|header| header.path.starts_with(&place.cwd)),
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

/// Whether the source can expand `__FILE__`, whose length or hash could reach the code without its text.
/// In a header's own lines it names that header, so there only macro definitions count.
fn expands_name_macro(request: &Request, headers: &[HeaderRead]) -> bool {
    let texts = || request.program.texts().chain(headers.iter().map(|header| &*header.text));
    let names_the_file = |text: &[u8]| NAME_MACROS.iter().any(|name| contains(text, name));
    if request.options.0.iter().any(|option| names_the_file(option.as_bytes()))
        || texts().any(|text| contains(text, "__builtin_FILE("))
    {
        return true;
    }
    if !texts().any(names_the_file) {
        return false;
    }
    let mut bodies: BTreeMap<&[u8], Vec<&[u8]>> = BTreeMap::new();
    for (name, body) in texts().flat_map(definitions) {
        bodies.entry(name).or_default().push(body);
    }
    let mut pending: Vec<&[u8]> =
        request.options.0.iter().map(String::as_bytes).chain([&*request.program.source]).collect();
    let mut seen = BTreeSet::new();
    while let Some(text) = pending.pop() {
        pending.extend(
            identifiers(text).filter(|word| seen.insert(*word)).filter_map(|word| bodies.get(word)).flatten(),
        );
    }
    NAME_MACROS.iter().any(|name| seen.contains(name.as_bytes()))
}

/// Each macro's name, and its text with any continued lines.
fn definitions(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let directives =
        memmem::find_iter(text, "define").filter(|&start| text[..start].trim_ascii_end().ends_with(b"#"));
    let mut covered = 0;
    directives.filter_map(move |start| {
        let rest = text.get(start + "define".len()..).filter(|_| start >= covered)?;
        let end = memchr::memchr_iter(b'\n', rest)
            .find(|&at| !rest[..at].ends_with(b"\\") && !rest[..at].ends_with(b"\\\r"))
            .unwrap_or(rest.len());
        covered = start + end;
        Some((identifiers(&rest[..end]).next()?, &rest[..end]))
    })
}
