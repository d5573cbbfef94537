//! Whether a source can get at its own file name. The name's length or hash could then reach the code,
//! where no search of the output would find it.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::{
    cache::inputs::HeaderRead,
    cuda::tokens,
    gather::Gather,
    model::{overlay, request::Request},
    strings::matching::{contains, identifiers, is_identifier_byte},
    toolkit::packages::Package,
};

const BUILTIN: &str = "__builtin_FILE";
/// It names the program wherever it stands.
const BASE_FILE: &str = "__BASE_FILE__";
const SPELLERS: [&str; 5] = ["__FILE__", "__FILE_NAME__", BASE_FILE, BUILTIN, "source_location"];
/// Past this many, every name counts as one.
const MAX_SPELLERS: usize = 1024;
const TIMES: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// The names in a text, outside comments and strings. A raw string could hide code from the tokens, so beside one all count.
fn words(text: &[u8]) -> Box<dyn Iterator<Item = &[u8]> + '_> {
    if has_raw_string(text) {
        Box::new(identifiers(text))
    } else {
        Box::new(tokens::of(text).map(str::as_bytes))
    }
}

fn has_raw_string(text: &[u8]) -> bool {
    memmem::find_iter(text, "R\"").any(|at| {
        let start =
            text[..at].iter().rposition(|&byte| !is_identifier_byte(byte)).map_or(0, |before| before + 1);
        matches!(&text[start..at], b"" | b"u8" | b"u" | b"U" | b"L")
    })
}

fn uses(text: &[u8], name: &str) -> bool {
    contains(text, name) && words(text).any(|word| word == name.as_bytes())
}

pub fn uses_time(text: &[u8]) -> bool {
    TIMES.iter().any(|name| uses(text, name))
}

/// The source, and what NVRTC compiles as if it stood there.
pub fn main_texts(request: &Request) -> impl Iterator<Item = &[u8]> {
    let options = request.options.0.iter().flat_map(|option| identifiers(option.as_bytes()));
    options.chain(request.name_expressions.iter().map(Vec::as_slice)).chain([&*request.program.source])
}

/// The toolkit's headers put their names into messages only, which a search of the output finds.
pub fn is_own(header: &HeaderRead) -> bool {
    !Package::owns_file(&header.path) && !overlay::owns_file(&header.path)
}

/// Every macro's text in one run of bytes, since each speller means another search of them all.
struct Definitions<'a> {
    bodies: Vec<u8>,
    /// Where each body ends, and its macro's name.
    ends: Vec<(usize, &'a str)>,
}

impl<'a> Definitions<'a> {
    fn of(texts: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut bodies, mut ends) = (vec![], vec![]);
        for (name, body) in texts.flat_map(definitions) {
            bodies.extend_from_slice(body);
            bodies.push(b'\n');
            ends.push((bodies.len(), name));
        }
        Self { bodies, ends }
    }

    /// The macros whose text holds this name, under any condition.
    fn with(&self, wanted: &str) -> Vec<&'a str> {
        let (mut names, mut read) = (vec![], 0);
        for at in memmem::find_iter(&self.bodies, wanted) {
            if at >= read {
                let index = self.ends.partition_point(|(end, _)| *end <= at);
                let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
                let (end, name) = self.ends[index];
                names.extend(uses(&self.bodies[start..end], wanted).then_some(name));
                read = end;
            }
        }
        names
    }

    /// Backwards from the few places that have one, since searching is much faster than reading tokens.
    fn spellers(&self) -> Option<Vec<&'a str>> {
        let (mut spellers, mut followed) = (SPELLERS.to_vec(), 0);
        while let Some(&speller) = spellers.get(followed) {
            for name in self.with(speller) {
                if !spellers.contains(&name) {
                    (spellers.len() < MAX_SPELLERS).then(|| spellers.push(name))?;
                }
            }
            followed += 1;
        }
        Some(spellers)
    }
}

fn all_texts<'a>(request: &'a Request, headers: &'a [HeaderRead]) -> impl Iterator<Item = &'a [u8]> {
    request.program.texts().chain(headers.iter().map(|header| &*header.text))
}

pub struct Macros<'a> {
    request: &'a Request,
    headers: &'a [HeaderRead],
    /// Each name that can expand to a file's name. None where there are too many to follow.
    spellers: Option<Vec<&'a str>>,
    asks_for_its_caller_s_name: bool,
}

impl<'a> Macros<'a> {
    pub fn of(request: &'a Request, headers: &'a [HeaderRead]) -> Self {
        let definitions = Definitions::of(all_texts(request, headers));
        let builtins: BTreeSet<_> = definitions.with(BUILTIN).into_iter().chain([BUILTIN]).gather();
        // As a default argument the builtin names the caller's file. libcu++'s own use is `source_location`.
        let others = headers.iter().filter(|header| !header.path.ends_with("source_location"));
        let mut texts = request.program.texts().chain(others.map(|header| &*header.text));
        let asks_for_its_caller_s_name = builtins.len() > MAX_SPELLERS
            || texts.any(|text| builtins.iter().any(|name| is_used_in_code(text, name)));
        Self { request, headers, spellers: definitions.spellers(), asks_for_its_caller_s_name }
    }

    fn has_a_speller(&self, text: &[u8]) -> bool {
        self.spellers.as_ref().is_none_or(|spellers| {
            let present: Vec<_> =
                spellers.iter().filter(|name| contains(text, name)).map(|name| name.as_bytes()).collect();
            !present.is_empty() && words(text).any(|word| present.contains(&word))
        })
    }

    /// In a header's own lines `__FILE__` names that header, so of those only the macros count.
    pub fn can_spell_the_program_s_name(&self) -> bool {
        main_texts(self.request).any(|text| self.has_a_speller(text))
            || all_texts(self.request, self.headers).any(|text| uses(text, BASE_FILE))
            || self.asks_for_its_caller_s_name
    }

    pub fn can_spell_an_own_header_s_name(&self) -> bool {
        let mut defined =
            self.request.options.all("define-macro").flat_map(|option| identifiers(option.value.as_bytes()));
        let can_anywhere = self.asks_for_its_caller_s_name || defined.any(|word| self.has_a_speller(word));
        self.headers.iter().any(|header| is_own(header) && (can_anywhere || self.has_a_speller(&header.text)))
    }
}

/// On some line that is no directive.
fn is_used_in_code(text: &[u8], name: &str) -> bool {
    contains(text, name)
        && (has_raw_string(text) || tokens::lines(text).any(|line| line[0] != "#" && line.contains(&name)))
}

/// Each macro's name, and its text with any continued lines.
fn definitions(text: &[u8]) -> impl Iterator<Item = (&str, &[u8])> {
    let directives =
        memmem::find_iter(text, "define").filter(|&start| text[..start].trim_ascii_end().ends_with(b"#"));
    let mut covered = 0;
    directives.filter_map(move |start| {
        let rest = text.get(start + "define".len()..).filter(|_| start >= covered)?;
        let end = memchr::memchr_iter(b'\n', rest)
            .find(|&at| !rest[..at].ends_with(b"\\") && !rest[..at].ends_with(b"\\\r"))
            .unwrap_or(rest.len());
        covered = start + end;
        Some((str::from_utf8(identifiers(&rest[..end]).next()?).ok()?, &rest[..end]))
    })
}
