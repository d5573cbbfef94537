//! What the text of a compile's headers says. A framework compiles kernel after kernel with the same headers, and
//! searching them can take a twentieth of such a compile. So a process keeps its surveys, by the headers' content.

use std::{
    ffi::{OsStr, OsString},
    path::PathBuf,
    sync::{Arc, Mutex},
};

use crate::{
    cache::{
        header_read::HeaderRead,
        macros,
        macros::{Definitions, InHeaders},
        spelled_paths::{absolute_paths, starts_a_path},
    },
    files::{content::content_digest, parts},
    model::request::Program,
};

const MAX_KEPT: usize = 64;

/// Never waited for: after a fork the holder may be gone, and searching again is only slower.
struct Kept<K, V>(Mutex<Vec<(K, V)>>);

impl<K: PartialEq, V: Clone> Kept<K, V> {
    const fn new() -> Self {
        Self(Mutex::new(vec![]))
    }

    fn get_or(&self, key: K, work: impl FnOnce() -> Option<V>) -> Option<V> {
        let known = || Some(self.0.try_lock().ok()?.iter().find(|(of, _)| *of == key)?.1.clone());
        known().or_else(|| {
            let value = work()?;
            if let Ok(mut kept) = self.0.try_lock() {
                if kept.len() == MAX_KEPT {
                    kept.remove(0);
                }
                kept.push((key, value.clone()));
            }
            Some(value)
        })
    }
}

pub struct Survey {
    pub uses_time: bool,
    pub macros: InHeaders,
    pub absolute_paths: Vec<PathBuf>,
    first_folders: Kept<OsString, bool>,
}

impl Survey {
    /// None if a header has changed.
    pub fn of(program: &Program, headers: &[HeaderRead]) -> Option<Arc<Self>> {
        let (alone, program_s) =
            (Self::with(Definitions::default(), headers)?, Definitions::of(program.texts()));
        if alone.macros.is_extended_by(&program_s) { Self::with(program_s, headers) } else { Some(alone) }
    }

    fn with(mut definitions: Definitions, headers: &[HeaderRead]) -> Option<Arc<Self>> {
        static SURVEYS: Kept<u128, Arc<Survey>> = Kept::new();
        let mut key =
            parts::join(headers.iter().map(|header| header.path.as_bytes()).chain([definitions.text()]));
        key.extend(headers.iter().flat_map(|header| header.digest.to_le_bytes()));
        SURVEYS.get_or(content_digest(&key), || {
            let (mut texts, mut uses_time, mut paths) = (vec![], false, vec![]);
            // All that needs one text alone is done while that text is at hand in the processor's cache.
            for header in headers {
                let text = header.text()?;
                uses_time |= macros::uses_time(text);
                paths.extend(absolute_paths(text).map(PathBuf::from));
                definitions.add(text);
                texts.push((header.path.as_str(), text));
            }
            let macros = InHeaders::of(&definitions, &texts);
            Some(Arc::new(Self { uses_time, macros, absolute_paths: paths, first_folders: Kept::new() }))
        })
    }

    /// Whether a relative path in one of the surveyed headers can start with this folder. In doubt it can.
    pub fn has_paths_from(&self, folder: &OsStr, headers: &[HeaderRead]) -> bool {
        let search = || {
            headers
                .iter()
                .try_fold(false, |found, header| Some(found || starts_a_path(header.text()?, folder)))
        };
        self.first_folders.get_or(folder.into(), search).unwrap_or(true)
    }
}
