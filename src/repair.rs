//! Repairs as data, and how they change a request.

use std::{ops::Range, path::PathBuf, sync::Arc};

use crate::{
    compiler::Compiler,
    options::{Options, PRE_INCLUDE},
    overlay::Overlay,
    private,
    request::{Program, Request},
    settings::Settings,
    version::Version,
};

#[derive(Clone, Debug)]
pub struct Repair {
    /// For the user, such as `used instead: /opt/env/include`.
    pub summary: String,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Include(Folder, Place),
    /// Read this header before the source.
    PreInclude(String),
    Append(String),
    /// Put one option, or none, in the place of these entries of the failed request.
    Replace(Range<usize>, Option<String>),
    PtxAsCubin,
    LoadLibrary(PathBuf),
    Program(Arc<Program>),
    NameExpressions(Vec<Vec<u8>>),
}

#[derive(Clone, Debug)]
pub enum Folder {
    Existing(PathBuf),
    Overlay(Overlay),
    /// The headers that this version of NVRTC carries.
    Bundled(Version),
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    First,
    /// Before this entry of the failed request's options.
    Before(usize),
    Last,
}

impl Repair {
    /// The request to try next, or why this repair cannot be made here.
    pub fn apply(
        &self,
        request: &Request,
        compiler: &mut dyn Compiler,
        settings: &Settings,
    ) -> Result<Request, String> {
        let mut next = request.clone();
        let mut list = EntryEdits::of(&request.options);
        for edit in &self.edits {
            match edit {
                Edit::Include(folder, place) => {
                    let at = match *place {
                        Place::First => 0,
                        Place::Before(entry) => entry,
                        Place::Last => list.end(),
                    };
                    for dir in folder.prepare(compiler, settings)? {
                        let dir =
                            dir.to_str().ok_or_else(|| format!("the path {} is not UTF-8", dir.display()))?;
                        list.inserted[at].push(format!("-I{dir}"));
                    }
                }
                // The application's own pre-includes may need it too.
                Edit::PreInclude(header) => {
                    list.insert(list.first(PRE_INCLUDE), format!("--pre-include={header}"))
                }
                Edit::Append(option) => list.insert(list.end(), option.clone()),
                Edit::Replace(entries, option) => {
                    list.dropped[entries.clone()].fill(true);
                    list.inserted[entries.start].extend(option.clone());
                }
                Edit::PtxAsCubin => next.ptx_as_cubin = true,
                Edit::LoadLibrary(path) => compiler.load_library(path)?,
                Edit::Program(program) => next.program = program.clone(),
                Edit::NameExpressions(names) => next.name_expressions = names.clone(),
            }
        }
        next.options = list.finish();
        Ok(next)
    }

    /// Whether it changes the process, so that the very same request may now fare better.
    pub fn changes_process(&self) -> bool {
        self.edits.iter().any(|edit| matches!(edit, Edit::LoadLibrary(_)))
    }
}

impl Folder {
    fn prepare(&self, compiler: &mut dyn Compiler, settings: &Settings) -> Result<Vec<PathBuf>, String> {
        match self {
            Self::Existing(dir) => Ok(vec![dir.clone()]),
            Self::Overlay(overlay) => {
                private::in_own_folder(settings, |home| overlay.write(home)).map(|dir| vec![dir])
            }
            Self::Bundled(version) => {
                let dir = private::in_own_folder(settings, |home| {
                    private::subfolder(home, &format!("bundled-{version}"))
                })?;
                compiler.install_bundled_headers(&dir)?;
                Ok(vec![dir.clone(), dir.join("cccl")])
            }
        }
    }
}

/// Collects changes against the old positions, so that no edit shifts another.
struct EntryEdits<'a> {
    old: &'a Options,
    inserted: Vec<Vec<String>>,
    dropped: Vec<bool>,
}

impl<'a> EntryEdits<'a> {
    fn of(old: &'a Options) -> Self {
        Self { old, inserted: vec![vec![]; old.0.len() + 1], dropped: vec![false; old.0.len()] }
    }

    fn end(&self) -> usize {
        self.old.0.len()
    }

    fn first(&self, name: &str) -> usize {
        self.old.all(name).next().map_or(self.end(), |option| option.entries.start)
    }

    fn insert(&mut self, at: usize, entry: String) {
        self.inserted[at].push(entry);
    }

    fn finish(self) -> Options {
        let mut entries = vec![];
        for (index, inserted) in self.inserted.into_iter().enumerate() {
            entries.extend(inserted);
            entries.extend(self.old.0.get(index).filter(|_| !self.dropped[index]).cloned());
        }
        Options(entries)
    }
}
