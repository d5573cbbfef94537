//! Follows the includes of files by their text, without a preprocessor.

use std::collections::BTreeSet;

use crate::rules::{own_code, prelude::*};

/// Returns the `unread` files and all that they include, even under a false `#if`. A header is looked for beside its
/// includer, and then through `elsewhere`.
pub fn reachable(mut unread: Vec<PathBuf>, elsewhere: impl Fn(&str) -> Option<PathBuf>) -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    let mut files = vec![];
    while let Some(file) = unread.pop() {
        if !file.canonicalize().is_ok_and(|real| seen.insert(real)) {
            continue;
        }
        let text = disk::content(&file).map(|(text, _)| text).unwrap_or_default();
        for (header, _) in own_code::includes(&text) {
            let beside = Some(file.with_file_name("").join(&header)).filter(|path| disk::is_file(path));
            unread.extend(beside.or_else(|| elsewhere(&header)));
        }
        files.push(file);
    }
    files
}
