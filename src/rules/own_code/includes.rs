//! The headers that a text asks for, by name or through macros.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use crate::strings::matching::is_identifier_byte;

/// For one include. A macro that holds its own name would go on for ever.
const MAX_SPELLINGS: usize = 1000;
const MAX_PATH_BYTES: usize = 4096;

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
fn directives<'a>(text: &'a [u8], name: &'a str) -> impl Iterator<Item = &'a str> {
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

fn is_literal(argument: &str) -> bool {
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

/// Each value that a macro without parameters has, under any condition.
#[derive(Default)]
pub struct MacroValues(BTreeMap<String, BTreeSet<String>>);

impl MacroValues {
    pub fn read(&mut self, text: &[u8]) {
        for (name, value) in directives(text, "define").filter_map(|rest| rest.split_once([' ', '\t'])) {
            self.0.entry(name.into()).or_default().insert(value.trim_ascii_start().into());
        }
    }

    /// Every header that a computed include could name. A macro with parameters is taken to quote its argument.
    /// None where there are too many to follow.
    pub fn headers_named_by(&self, argument: &str) -> Option<Vec<String>> {
        let (mut pending, mut seen, mut headers) = (vec![argument.to_owned()], BTreeSet::new(), vec![]);
        while let Some(spelling) = pending.pop() {
            let inner = match is_literal(&spelling) {
                true => &spelling,
                false => spelling.rsplit('(').next()?.split(')').next()?.trim_ascii(),
            };
            headers.push(inner.trim_matches(['"', '<', '>']).into());
            for word in words(inner).filter(|_| !inner.starts_with('"')) {
                for value in self.0.get(&inner[word.clone()]).into_iter().flatten() {
                    let expanded = [&inner[..word.start], value, &inner[word.end..]].concat();
                    if expanded.len() <= MAX_PATH_BYTES && seen.insert(expanded.clone()) {
                        (seen.len() <= MAX_SPELLINGS).then(|| pending.push(expanded))?;
                    }
                }
            }
        }
        Some(headers)
    }
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.as_bytes().split(|&byte| !is_identifier_byte(byte)).filter_map(move |word| {
        let range = start..start + word.len();
        start = range.end + 1;
        (!word.is_empty()).then_some(range)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_macro_that_holds_its_own_name_is_given_up() {
        let mut values = MacroValues::default();
        values.read(b"#define A A/b");
        assert_eq!(values.headers_named_by("A"), None);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_header_is_found_however_it_is_written(
            folder in "[a-g]{1,4}", name in "[i-z]{1,4}\\.h", gap in "[ \t]{1,2}", end in r#"( ?// "é"| ?/\* <x> \*/)?\r?\n"#,
            start in r"(/\* a\n? \*/ ?)?", joint in r"(\\\r?\n)?",
            (definition, argument) in prop::sample::select(vec![
                (r#""{0}/{1}""#, "M"), ("<{0}/{1}>", "M"), ("{0}/{1}", "STR(M)"), ("STR( {0}/{1} )", "M"), ("{0}", "A(B(M/{1}))"),
            ]),
        ) {
            let text = format!("{start}#{gap}define M{gap}{joint}{definition}{end}#include{gap}{joint}{argument}{end}{start}#include{joint}<{{0}}//{{1}}>{end}")
                .replace("{0}", &folder).replace("{1}", &name);
            let text = String::from_utf8(spliced(text.as_bytes()).into()).unwrap();
            prop_assert_eq!(includes(text.as_bytes()).collect::<Vec<_>>(), [format!("{folder}//{name}")]);
            let (mut values, header) = (MacroValues::default(), format!("{folder}/{name}"));
            values.read(text.as_bytes());
            let computed: Vec<_> = computed_includes(text.as_bytes()).collect();
            prop_assert_eq!(computed.len(), 1);
            prop_assert!(values.headers_named_by(computed[0]).is_some_and(|headers| headers.contains(&header)));
        }

        #[test]
        fn any_text_names_a_bounded_number_of_headers(text in "(#include ?|#define [AB] |[AB()\"<>/*é \n]){0,30}") {
            let mut values = MacroValues::default();
            values.read(text.as_bytes());
            for argument in computed_includes(text.as_bytes()) {
                prop_assert!(values.headers_named_by(argument).is_none_or(|headers| headers.len() <= MAX_SPELLINGS + 1));
            }
        }
    }
}
