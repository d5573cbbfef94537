//! Whether a source can get at its own file name. The name's length or hash could then reach the code,
//! where no search of the output would find it.

use memchr::memmem;

use crate::{
    cuda::tokens,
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
pub fn is_own(path: &str) -> bool {
    !Package::owns_file(path) && !overlay::owns_file(path)
}

/// Every macro's text in one run of bytes, since each speller means another search of them all.
#[derive(Default)]
pub struct Definitions {
    /// Each starts with its macro's name.
    bodies: Vec<u8>,
    ends: Vec<usize>,
}

impl Definitions {
    pub fn of<'a>(texts: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut all = Self::default();
        texts.for_each(|text| all.add(text));
        all
    }

    pub fn add(&mut self, text: &[u8]) {
        for body in definitions(text) {
            self.bodies.extend_from_slice(body);
            self.bodies.push(b'\n');
            self.ends.push(self.bodies.len());
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.bodies
    }

    /// The macros whose text holds this name, under any condition.
    fn with(&self, wanted: &str) -> Vec<String> {
        let (mut names, mut read) = (vec![], 0);
        for at in memmem::find_iter(&self.bodies, wanted) {
            if at >= read {
                let index = self.ends.partition_point(|end| *end <= at);
                read = self.ends[index];
                let body = &self.bodies[index.checked_sub(1).map_or(0, |before| self.ends[before])..read];
                let name = identifiers(body).next().filter(|_| uses(body, wanted));
                names.extend(name.map(|name| String::from_utf8_lossy(name).into_owned()));
            }
        }
        names
    }

    /// Backwards from the few places that have one, since searching is much faster than reading tokens.
    fn spellers(&self) -> Option<Vec<String>> {
        let (mut spellers, mut followed) = (Vec::from(SPELLERS.map(String::from)), 0);
        while let Some(speller) = spellers.get(followed) {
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

/// What follows from the headers' paths and texts, and from the definitions.
#[derive(Default)]
pub struct InHeaders {
    /// Each name that can expand to a file's name. None where there are too many to follow.
    spellers: Option<Vec<String>>,
    /// The builtin, and the macros that hold it.
    builtins: Vec<String>,
    one_asks_for_its_caller_s_name: bool,
    one_names_the_program: bool,
    an_own_one_has_a_speller: bool,
}

impl InHeaders {
    pub fn of(definitions: &Definitions, headers: &[(&str, &[u8])]) -> Self {
        let mut builtins = vec![BUILTIN.to_owned()];
        for name in definitions.with(BUILTIN) {
            if builtins.len() <= MAX_SPELLERS && !builtins.contains(&name) {
                builtins.push(name);
            }
        }
        let mut found = Self { spellers: definitions.spellers(), builtins, ..Self::default() };
        for (path, text) in headers {
            // libcu++'s own use of the builtin is `source_location`.
            found.one_asks_for_its_caller_s_name |=
                !path.ends_with("source_location") && found.asks_for_its_caller_s_name(text);
            found.one_names_the_program |= uses(text, BASE_FILE);
            found.an_own_one_has_a_speller =
                found.an_own_one_has_a_speller || (is_own(path) && found.has_a_speller(text));
        }
        found
    }

    /// Whether these further definitions would make more spellers.
    pub fn is_extended_by(&self, more: &Definitions) -> bool {
        self.spellers.iter().flatten().any(|speller| !more.with(speller).is_empty())
            || !more.with(BUILTIN).is_empty()
    }

    /// As a default argument the builtin names the caller's file.
    fn asks_for_its_caller_s_name(&self, text: &[u8]) -> bool {
        self.builtins.len() > MAX_SPELLERS || self.builtins.iter().any(|name| is_used_in_code(text, name))
    }

    fn has_a_speller(&self, text: &[u8]) -> bool {
        self.spellers.as_ref().is_none_or(|spellers| {
            let present: Vec<_> =
                spellers.iter().filter(|name| contains(text, name)).map(|name| name.as_bytes()).collect();
            !present.is_empty() && words(text).any(|word| present.contains(&word))
        })
    }
}

pub struct Macros<'a> {
    request: &'a Request,
    in_headers: &'a InHeaders,
    asks_for_its_caller_s_name: bool,
}

impl<'a> Macros<'a> {
    pub fn of(request: &'a Request, in_headers: &'a InHeaders) -> Self {
        let asks_for_its_caller_s_name = in_headers.one_asks_for_its_caller_s_name
            || request.program.texts().any(|text| in_headers.asks_for_its_caller_s_name(text));
        Self { request, in_headers, asks_for_its_caller_s_name }
    }

    /// In a header's own lines `__FILE__` names that header, so of those only the macros count.
    pub fn can_spell_the_program_s_name(&self) -> bool {
        main_texts(self.request).any(|text| self.in_headers.has_a_speller(text))
            || self.request.program.texts().any(|text| uses(text, BASE_FILE))
            || self.in_headers.one_names_the_program
            || self.asks_for_its_caller_s_name
    }

    pub fn can_spell_an_own_header_s_name(&self) -> bool {
        let mut defined =
            self.request.options.all("define-macro").flat_map(|option| identifiers(option.value.as_bytes()));
        self.asks_for_its_caller_s_name
            || self.in_headers.an_own_one_has_a_speller
            || defined.any(|word| self.in_headers.has_a_speller(word))
    }
}

/// On some line that is no directive.
fn is_used_in_code(text: &[u8], name: &str) -> bool {
    contains(text, name)
        && (has_raw_string(text) || tokens::lines(text).any(|line| line[0] != "#" && line.contains(&name)))
}

/// Each macro's name and text, with any continued lines.
fn definitions(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let directives =
        memmem::find_iter(text, "define").filter(|&start| text[..start].trim_ascii_end().ends_with(b"#"));
    let mut covered = 0;
    directives.filter_map(move |start| {
        let rest = text.get(start + "define".len()..).filter(|_| start >= covered)?;
        let end = memchr::memchr_iter(b'\n', rest)
            .find(|&at| !rest[..at].ends_with(b"\\") && !rest[..at].ends_with(b"\\\r"))
            .unwrap_or(rest.len());
        covered = start + end;
        Some(&rest[..end])
    })
}
