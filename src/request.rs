use std::sync::Arc;

use crate::{options::Options, text};

/// The most source and in-memory header text that the guard copies.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// The most in-memory headers, and the most options, that the guard reads.
pub const MAX_ITEMS: usize = 100_000;

/// What `nvrtcCreateProgram` was given. It need not be UTF-8, and holds no NUL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub name: Option<Vec<u8>>,
    pub source: Vec<u8>,
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Vec<u8>,
    pub text: Vec<u8>,
}

impl Program {
    /// The name that NVRTC uses in its log.
    pub fn display_name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(
            self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(b"default_program"),
        )
    }

    /// The source, then each in-memory header.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        std::iter::once(&*self.source).chain(self.headers.iter().map(|header| &*header.text))
    }

    pub fn mentions(&self, needle: &str) -> bool {
        self.texts().any(|text| text::contains(text, needle))
    }

    /// Covers the source and the in-memory headers, but not the program's name.
    pub fn hash(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&self.source);
        for header in &self.headers {
            hasher.update(b"\0").update(&header.name).update(b"\0").update(&header.text);
        }
        hasher.finalize()
    }
}

/// Everything that one attempt is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub program: Arc<Program>,
    pub name_expressions: Vec<Vec<u8>>,
    pub options: Options,
    /// Compile in the C locale, and keep the caller's locale from NVRTC.
    pub c_locale: bool,
    /// The caller asked for a cubin and the target is virtual, so the PTX stands in for it.
    pub ptx_as_cubin: bool,
}
