//! Describes how the text of a header is mended.

use crate::rules::prelude::*;

/// What a log says about a defect.
#[derive(Default)]
pub struct Symptom<'a> {
    /// The functions, macros or headers that the errors are about.
    pub names: Vec<&'a str>,
    /// The path of the header to mend, if the log shows it. Otherwise the header is looked for on the include path.
    pub file: Option<PathBuf>,
}

pub struct Mending {
    /// The header's name, as an `#include` spells it.
    pub header: &'static str,
    /// Returns the header's mended text, given its text and the symptom's names. No line may move, so that messages and
    /// debug information stay true. Returns None for a text that the patch was not written for.
    pub mend: fn(&str, &[&str]) -> Option<String>,
    /// Lists the headers of an include folder that reach `header` through includes in quotes, and those that they
    /// include in quotes. Such an include looks beside its own file first, so all of these must be in the overlay.
    pub neighbours: fn(&Path) -> Vec<String>,
    /// Wildcard patterns for the neighbours that lead to `header`. They are copied, and the others are linked: g++ may
    /// resolve a link in a system folder, and would then find the original header beside the link's target.
    pub includers: &'static str,
    pub summary: &'static str,
}

impl Mending {
    /// The defaults for a header that is only ever included through the include path.
    pub const ALONE: Self =
        Self { header: "", mend: |_, _| None, neighbours: |_| vec![], includers: "", summary: "" };
}

/// Applies `mend` to each line, which it returns changed or answers with None. Returns None if no line was changed.
pub fn mend_lines(text: &str, mend: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut mended = String::with_capacity(text.len());
    let mut is_changed = false;
    for line in text.lines() {
        let new = mend(line);
        is_changed |= new.is_some();
        mended += new.as_deref().unwrap_or(line);
        mended.push('\n');
    }
    is_changed.then_some(mended)
}
