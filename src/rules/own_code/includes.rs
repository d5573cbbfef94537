//! The headers that a text asks for, by name or through macros.

use std::borrow::Cow;

/// With each continued line joined to the next, as the preprocessor first does.
pub fn spliced(text: &[u8]) -> Cow<'_, [u8]> {
    let (mut joined, mut copied) = (vec![], 0);
    for at in memchr::memchr_iter(b'\\', text) {
        if let Some(end) = [&b"\n"[..], b"\r\n"].iter().find(|end| text[at + 1..].starts_with(end)) {
            joined.extend(&text[copied..at]);
            copied = at + 1 + end.len();
        }
    }
    if copied == 0 { text.into() } else { [&joined, &text[copied..]].concat().into() }
}

/// What follows a line's `#`, which may come after the end of a comment.
fn after_hash(line: &[u8]) -> Option<&[u8]> {
    let (before, rest) = line.split_at(memchr::memchr(b'#', line)?);
    let before = before.trim_ascii();
    (before.is_empty() || (before.ends_with(b"*/") && !before.starts_with(b"//"))).then(|| &rest[1..])
}

/// What follows each `#name` on its line, without the comments before and after it.
pub fn directives<'a>(text: &'a [u8], name: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let rest = after_hash(line)?.trim_ascii_start();
        let rest = rest.strip_prefix(name.as_bytes())?.utf8_chunks().next()?.valid();
        let mut rest = rest.strip_prefix("_next").unwrap_or(rest).trim_ascii_start();
        while let Some((_, after)) = rest.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            rest = after.trim_ascii_start();
        }
        let name_end = if is_literal(rest) { rest[1..].find(['"', '>']).unwrap_or(0) } else { 0 };
        let comment = ["//", "/*"].into_iter().filter_map(|start| rest.get(name_end..)?.find(start)).min();
        Some(rest[..comment.map_or(rest.len(), |at| name_end + at)].trim_ascii_end())
    })
}

pub fn is_literal(argument: &str) -> bool {
    argument.starts_with(['"', '<'])
}

/// Those that are named outright.
pub fn includes(text: &[u8]) -> impl Iterator<Item = &str> {
    directives(text, "include").filter_map(|argument| argument.split(['<', '>', '"']).nth(1))
}

/// The arguments of the others, as in `#include CONFIG` and `#include STR(FOLDER/a.h)`.
pub fn computed_includes(text: &[u8]) -> impl Iterator<Item = &str> {
    directives(text, "include").filter(|argument| !is_literal(argument))
}
