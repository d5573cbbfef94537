//! The application's own text, read to learn whether it could tell a repair from a correct install.
//! Nothing is preprocessed, so code under a false `#if` counts too. That errs towards doubt.

pub mod conditions;
pub mod declarations;
pub mod includes;
mod macro_values;
mod reading;

use std::borrow::Cow;

use crate::{
    cuda::tokens,
    files::disk::Disk,
    model::request::Request,
    strings::matching::{contains, fits},
};

pub struct OwnCode<'a> {
    /// The first holds the options.
    texts: Vec<Cow<'a, [u8]>>,
    /// If not, what is absent from the texts may still be in the code.
    pub is_whole: bool,
}

impl<'a> OwnCode<'a> {
    /// The source, its macros from the options, and each header of its own that it can reach.
    pub fn of(request: &'a Request, disk: &Disk) -> Self {
        let mut texts = vec![];
        let is_whole = reading::read_into(&mut texts, request, disk).is_some();
        Self { texts, is_whole }
    }

    /// The texts that hold `word`, since searching is much faster than reading tokens.
    pub fn texts_with(&self, word: &str) -> impl Iterator<Item = &[u8]> {
        self.texts.iter().map(|text| &**text).filter(move |text| contains(text, word))
    }

    /// The first name outside comments and strings that fits one of the patterns.
    pub fn uses(&self, patterns: &str) -> Option<&str> {
        patterns.split_ascii_whitespace().find_map(|pattern| {
            let start = pattern.split('*').next().unwrap_or_default();
            self.texts
                .iter()
                .filter(|text| contains(text, start))
                .find_map(|text| tokens::of(text).find(|token| fits(pattern, token)))
        })
    }

    /// A macro with which the code configures NVIDIA's headers. A header that is included first would miss it.
    pub fn toolkit_switch(&self, patterns: &str) -> Option<String> {
        self.texts[1..].iter().flat_map(|text| tokens::lines(text)).find_map(|line| match line[..] {
            ["#", "define", name, ..] if fits(patterns, name) => Some(name.to_owned()),
            _ => None,
        })
    }
}
