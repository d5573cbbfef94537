//! Whether a source can get at its own file name. The name's length or hash could then reach the code,
//! where no search of the output would find it.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use crate::{
    cache::header_read::HeaderRead,
    model::request::Request,
    strings::matching::{contains, identifiers},
};

const BUILTIN: &str = "__builtin_FILE";
const SPELLERS: [&str; 5] = ["__FILE__", "__FILE_NAME__", "__BASE_FILE__", BUILTIN, "source_location"];

/// The texts of each macro, of which there may be several under different conditions.
type Macros<'a> = BTreeMap<&'a [u8], Vec<&'a [u8]>>;

/// In a header's own lines `__FILE__` names that header, so of those only the macros count.
pub fn can_spell_file_name(request: &Request, headers: &[HeaderRead]) -> bool {
    let texts = || request.program.texts().chain(headers.iter().map(|header| &*header.text));
    let mut macros = Macros::new();
    for (name, body) in texts().flat_map(definitions) {
        macros.entry(name).or_default().push(body);
    }
    let mut pending: Vec<&[u8]> =
        request.options.0.iter().map(String::as_bytes).chain([&*request.program.source]).collect();
    let mut reached = BTreeSet::new();
    while let Some(text) = pending.pop() {
        pending.extend(
            identifiers(text)
                .filter(|word| reached.insert(*word))
                .filter_map(|word| macros.get(word))
                .flatten(),
        );
    }
    if SPELLERS.iter().any(|name| reached.contains(name.as_bytes())) {
        return true;
    }
    // As a default argument the builtin names the caller's file. libcu++'s own use is `source_location`.
    let others =
        headers.iter().filter(|header| !header.path.ends_with("source_location")).map(|header| &*header.text);
    let wrappers = macros
        .iter()
        .filter(|(_, bodies)| bodies.iter().any(|body| contains(body, BUILTIN)))
        .map(|(name, _)| *name);
    let names: Vec<_> = wrappers.chain([BUILTIN.as_bytes()]).collect();
    request.program.texts().chain(others).any(|text| names.iter().any(|name| is_used_in_code(text, name)))
}

/// On some line that is no directive.
fn is_used_in_code(text: &[u8], name: &[u8]) -> bool {
    memmem::find_iter(text, name).any(|at| {
        let line_start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |end| end + 1);
        !text[line_start..].trim_ascii_start().starts_with(b"#")
    })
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
