//! Whether a source can get at its own file name. The name's length or hash could then reach the code,
//! where no search of the output would find it.

use std::collections::{BTreeMap, BTreeSet};

use memchr::memmem;

use crate::{
    cache::inputs::HeaderRead,
    cuda::tokens,
    model::{overlay, request::Request},
    strings::matching::{contains, identifiers, is_identifier_byte},
    toolkit::packages::Package,
};

const BUILTIN: &str = "__builtin_FILE";
/// It names the program wherever it stands.
const BASE_FILE: &str = "__BASE_FILE__";
const SPELLERS: [&str; 5] = ["__FILE__", "__FILE_NAME__", BASE_FILE, BUILTIN, "source_location"];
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

pub struct Macros<'a> {
    request: &'a Request,
    headers: &'a [HeaderRead],
    /// The texts of each macro, of which there may be several under different conditions.
    bodies: BTreeMap<&'a [u8], Vec<&'a [u8]>>,
}

impl<'a> Macros<'a> {
    pub fn of(request: &'a Request, headers: &'a [HeaderRead]) -> Self {
        let mut bodies = BTreeMap::<_, Vec<_>>::new();
        for (name, body) in
            request.program.texts().chain(headers.iter().map(|header| &*header.text)).flat_map(definitions)
        {
            bodies.entry(name).or_default().push(body);
        }
        Self { request, headers, bodies }
    }

    fn lead_to_a_speller(&self, mut pending: Vec<&'a [u8]>) -> bool {
        let mut reached = BTreeSet::new();
        while let Some(text) = pending.pop() {
            pending.extend(
                words(text)
                    .filter(|word| reached.insert(*word))
                    .filter_map(|word| self.bodies.get(word))
                    .flatten(),
            );
        }
        SPELLERS.iter().any(|name| reached.contains(name.as_bytes()))
    }

    /// In a header's own lines `__FILE__` names that header, so of those only the macros count.
    pub fn can_spell_the_program_s_name(&self) -> bool {
        let mut texts = self.request.program.texts().chain(self.headers.iter().map(|header| &*header.text));
        self.lead_to_a_speller(main_texts(self.request).collect())
            || texts.any(|text| uses(text, BASE_FILE))
            || self.asks_for_its_caller_s_name()
    }

    pub fn can_spell_an_own_header_s_name(&self) -> bool {
        let own: Vec<_> =
            self.headers.iter().filter(|header| is_own(header)).map(|header| &*header.text).collect();
        let defined =
            self.request.options.all("define-macro").flat_map(|option| identifiers(option.value.as_bytes()));
        !own.is_empty()
            && (self.lead_to_a_speller(own.into_iter().chain(defined).collect())
                || self.asks_for_its_caller_s_name())
    }

    /// As a default argument the builtin names the caller's file. libcu++'s own use is `source_location`.
    fn asks_for_its_caller_s_name(&self) -> bool {
        let others = self
            .headers
            .iter()
            .filter(|header| !header.path.ends_with("source_location"))
            .map(|header| &*header.text);
        let wrappers = self.bodies.iter().filter(|(_, bodies)| bodies.iter().any(|body| uses(body, BUILTIN)));
        let names: Vec<_> =
            wrappers.filter_map(|(name, _)| str::from_utf8(name).ok()).chain([BUILTIN]).collect();
        self.request
            .program
            .texts()
            .chain(others)
            .any(|text| names.iter().any(|name| is_used_in_code(text, name)))
    }
}

/// On some line that is no directive.
fn is_used_in_code(text: &[u8], name: &str) -> bool {
    contains(text, name)
        && (has_raw_string(text) || tokens::lines(text).any(|line| line[0] != "#" && line.contains(&name)))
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
