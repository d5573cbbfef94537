//! Searches the application's own code, leaving out NVIDIA's headers and the guard's. Nothing is preprocessed, so code
//! under a false `#if` counts too. A result therefore proves nothing, and only shows which questions are worth asking
//! the compiler.

use std::{borrow::Cow, collections::BTreeSet, path::PathBuf};

use crate::{
    cxx::{self, Directive, LogicalLine, Token, TokenKind},
    files::disk,
    model::{overlay, request::Request},
    strings::matching::{contains, fits},
    toolkit::ownership::{is_toolkit_copy, is_toolkit_file},
};

pub struct OwnCode<'a> {
    /// Each file's name, as the compiler's log spells it, and its text.
    files: Vec<(String, Cow<'a, [u8]>)>,
    /// How many of `files`, from the start, the caller passed in memory. The rest come from options and from the disk.
    in_memory: usize,
    /// The include names of the guard's headers that the compiler has read.
    supplied: Vec<String>,
    /// Whether all of the code is here. False if the attempt's headers were not recorded, or if one cannot be read.
    pub is_whole: bool,
}

/// How a name is used at one place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameUse {
    /// A function or a type is defined there directly, and not through a macro.
    Definition,
    Call,
    Other,
}

impl<'a> OwnCode<'a> {
    /// Collects the source, the macros in the options, the headers in memory, and the headers that the compiler has
    /// `read` from the disk.
    pub fn of(request: &'a Request, read: Option<&[PathBuf]>) -> Self {
        let program = &request.program;
        let mut files = vec![(program.display_name().into_owned(), Cow::from(&program.source))];
        for header in &program.headers {
            let name = String::from_utf8_lossy(&header.name);
            if !is_toolkit_copy(&name, &header.text) {
                files.push((name.into_owned(), Cow::from(&header.text)));
            }
        }
        let in_memory = files.len();
        for definition in request.options.items("define-macro") {
            let uses = format!("#if {}\n", definition.split_once('=').unwrap_or_default().1);
            files.push((String::new(), uses.into_bytes().into()));
        }
        let mut is_whole = read.is_some();
        let mut supplied = vec![];
        for path in read.unwrap_or_default() {
            let name = path.to_string_lossy();
            supplied.extend(overlay::include_name(&name).map(String::from));
            if !overlay::owns_file(&name) && !is_toolkit_file(path) {
                match disk::content(path) {
                    Some((text, _)) => files.push((name.into_owned(), text.into())),
                    None => is_whole = false,
                }
            }
        }
        Self { files, in_memory, supplied, is_whole }
    }

    /// Returns all lines of each file that holds `word`. Other files are skipped, since a substring search is much
    /// faster than the lexer.
    pub fn lines_near(&self, word: &str) -> impl Iterator<Item = LogicalLine<'_>> {
        self.files.iter().filter(move |(_, text)| contains(text, word)).flat_map(|(_, text)| cxx::lines(text))
    }

    /// Returns all lines of the files whose names are `wanted`.
    pub fn lines_of(&self, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = LogicalLine<'_>> {
        self.files.iter().filter(move |(name, _)| wanted(name)).flat_map(|(_, text)| cxx::lines(text))
    }

    /// Returns the identifiers that fit one of the wildcard patterns. Comments and strings are skipped.
    pub fn names(&self, patterns: &str) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for pattern in patterns.split_ascii_whitespace() {
            let tokens = self.lines_near(pattern.trim_matches('*')).flat_map(|line| line.0);
            let fitting =
                tokens.filter(|token| token.kind == TokenKind::Identifier && fits(pattern, token.as_str()));
            names.extend(fitting.map(|token| token.as_str().to_owned()));
        }
        names
    }

    /// Returns the text of each file, without the options' values.
    pub fn texts(&self) -> Vec<&[u8]> {
        let on_disk = self.on_disk().filter(|(name, _)| !name.is_empty()).map(|(_, text)| text);
        self.files[..self.in_memory].iter().map(|(_, text)| &**text).chain(on_disk).collect()
    }

    /// Whether a header on the disk, or an option, holds this word.
    pub fn is_on_disk(&self, word: &str) -> bool {
        self.files[self.in_memory..].iter().any(|(_, text)| contains(text, word))
    }

    /// Returns the name and text of each header on the disk. An option's value has an empty name.
    pub fn on_disk(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files[self.in_memory..].iter().map(|(name, text)| (name.as_str(), &**text))
    }

    pub fn uses(&self, patterns: &str) -> bool {
        !self.names(patterns).is_empty()
    }

    /// Returns the headers that the code includes. Where a macro spells a header's name, that header may be any of the
    /// guard's that the compiler has read.
    pub fn includes(&self) -> BTreeSet<String> {
        let mut headers = BTreeSet::new();
        for line in self.lines_near("") {
            match line.directive() {
                Some(Directive::Include { header, .. }) => {
                    headers.extend([String::from_utf8_lossy(header).into()])
                }
                Some(Directive::Other { name: "include", .. }) => {
                    headers.extend(self.supplied.iter().cloned())
                }
                _ => {}
            }
        }
        headers
    }

    pub fn quoted_includes(&self) -> BTreeSet<String> {
        let all = self.files.iter().flat_map(|(_, text)| includes(text));
        all.filter_map(|(header, is_quoted)| is_quoted.then_some(header)).collect()
    }

    pub fn includes_in_quotes(&self, header: &str) -> bool {
        let texts = self.files.iter().filter(|(_, text)| contains(text, header));
        texts.flat_map(|(_, text)| includes(text)).any(|(name, is_quoted)| is_quoted && name == header)
    }

    /// Returns the name and the whole text of each `#define` whose name fits one of the wildcard patterns.
    pub fn definitions(&self, patterns: &str) -> BTreeSet<(String, String)> {
        let definition = |line: LogicalLine| match line.directive()? {
            Directive::Define { name, .. } if fits(patterns, name.as_str()) => {
                Some((name.as_str().to_owned(), spelling(&line.0) + "\n"))
            }
            _ => None,
        };
        let near =
            patterns.split_ascii_whitespace().flat_map(|pattern| self.lines_near(pattern.trim_matches('*')));
        near.filter_map(definition).collect()
    }

    /// Returns the ways in which the code uses a name, in all branches of every `#if`.
    pub fn mentions(&self, name: &str) -> BTreeSet<NameUse> {
        let mut mentions = BTreeSet::new();
        for (_, text) in self.files.iter().filter(|(_, text)| contains(text, name)) {
            let mut before: Option<Token> = None;
            let mut is_in_typedef = false;
            for token in cxx::tokens(text) {
                is_in_typedef = token.is("typedef") || (is_in_typedef && !token.is(";"));
                if token.is(name) {
                    let before = before.as_ref().map_or("", Token::as_str);
                    mentions.insert(mention(before, is_in_typedef, &text[token.span.end..]));
                }
                before = Some(token);
            }
        }
        mentions
    }

    pub fn defines(&self, name: &str) -> bool {
        self.mentions(name).contains(&NameUse::Definition)
    }

    /// Whether the code gives the name a value, or declares a variable or a parameter of that name and of a basic type.
    pub fn has_variable(&self, name: &str) -> bool {
        const BASIC_TYPES: &str = "auto bool char short int long unsigned float double *_t";
        self.lines_near(name).any(|line| {
            let word = |index: usize| line.0.get(index).map_or("", Token::as_str);
            (0..line.0.len()).filter(|&index| word(index) == name).any(|index| {
                let (before, after) = (index.checked_sub(1).map_or("", word), word(index + 1));
                let is_member = before == "." || before == "->";
                !is_member && (after == "=" || (fits(BASIC_TYPES, before) && after != "("))
            })
        })
    }
}

/// Returns each header that the text includes, and whether its name is in quotes. An include through a macro is
/// skipped.
pub fn includes(text: &[u8]) -> impl Iterator<Item = (String, bool)> {
    cxx::lines(text).filter_map(|line| match line.directive()? {
        Directive::Include { header, is_quoted } => Some((String::from_utf8_lossy(header).into(), is_quoted)),
        _ => None,
    })
}

fn spelling(tokens: &[Token]) -> String {
    tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, token.as_str()]).collect()
}

/// Classifies one use of a name, from the token before it and the text after it.
fn mention(before: &str, is_in_typedef: bool, after: &[u8]) -> NameUse {
    const LONGEST_PARAMETER_LIST: usize = 200;
    let mut after = cxx::tokens(after).take(LONGEST_PARAMETER_LIST);
    match (before, after.next().as_ref().map_or("", Token::as_str)) {
        ("struct" | "class" | "union", "{" | ":") | ("using", "=") | ("}", ";") => NameUse::Definition,
        (_, ";") if is_in_typedef => NameUse::Definition,
        (_, "(") if before != "operator" => {
            let mut depth = 1;
            after.find(|token| {
                depth += i32::from(token.is("(")) - i32::from(token.is(")"));
                depth == 0
            });
            let has_a_body = after.next().is_some_and(|next| fits("{ const noexcept", next.as_str()));
            if has_a_body { NameUse::Definition } else { NameUse::Call }
        }
        _ => NameUse::Other,
    }
}

#[test]
fn a_definition_is_told_from_a_use() {
    let defines = |text: &str| OwnCode::of(&Request::of(text.into(), []), None).defines("X");
    for text in [
        "float __device__\nX(int v) {",
        "typedef unsigned X;",
        "using X = int;",
        "struct X {",
        "V<T> X(T (a)) {",
    ] {
        assert!(defines(text), "{text}");
    }
    for text in [
        "return X(1);",
        "if (a > X(c)) {",
        "struct X;",
        "typedef int A; a = X;",
        "// int X() {",
        "API X f() {",
    ] {
        assert!(!defines(text), "{text}");
    }
}
