//! Finds what looks like a path in a text. It errs towards finding one.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use memchr::memmem;

use crate::strings::matching::is_identifier_byte;

pub fn absolute_paths(text: &[u8]) -> impl Iterator<Item = &Path> {
    let starts =
        memchr::memchr_iter(b'/', text).filter(|&at| at == 0 || b"\"<(=, \t".contains(&text[at - 1]));
    starts.filter(|&at| text.get(at + 1).is_some_and(|next| !b"/* ".contains(next))).map(|at| {
        let rest = &text[at..text.len().min(at + 4096)];
        let end = rest.iter().position(|byte| b"\">),\r\n".contains(byte)).unwrap_or(rest.len());
        Path::new(OsStr::from_bytes(rest[..end].trim_ascii_end()))
    })
}

/// Whether a relative path in the text starts with this folder.
pub fn starts_a_path(text: &[u8], folder: &OsStr) -> bool {
    memmem::find_iter(text, &[folder.as_bytes(), b"/"].concat()).any(|at| match text[..at] {
        [.., b'.', b'/'] | [] => true,
        [.., before] => before != b'/' && !is_identifier_byte(before),
    })
}
