//! Repairs as data.

use std::{ops::Range, path::PathBuf, sync::Arc};

use crate::{
    cuda::{assembly::Assembly, version::Version},
    model::{overlay::Overlay, request::Program},
};

#[derive(Clone, Debug)]
pub struct Repair {
    /// For the user, such as `used instead: /opt/env/include`.
    pub summary: String,
    pub edits: Vec<Edit>,
    pub meaning: Meaning,
}

/// Whether a repair gives what the author would have got on a correct install. That it compiles proves nothing.
#[derive(Clone, Debug)]
pub enum Meaning {
    Kept,
    /// Only the result can tell. Given the PTX, the function says what was lost, if anything.
    KeptUnless(fn(&[u8]) -> Option<String>),
    /// It may not, for this reason. It is made only for a rule in `CUGUARD_ASSUME`.
    Assumed(String),
}

impl Meaning {
    pub fn kept_without(doubt: Option<String>) -> Self {
        doubt.map_or(Self::Kept, Self::Assumed)
    }

    /// An earlier doubt stands.
    pub fn doubt(&mut self, reason: &str) {
        if !matches!(self, Self::Assumed(_)) {
            *self = Self::Assumed(reason.into());
        }
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Include(Folder, PathPosition),
    /// Read this header before the source.
    PreInclude(String),
    Append(String),
    /// Put one option, or none, in the place of these entries of the failed request.
    Replace(Range<usize>, Option<String>),
    /// The caller asked for a cubin, and the compile is now for a virtual target.
    AssembleLater(Assembly),
    LoadLibrary(PathBuf),
    Program(Arc<Program>),
    NameExpressions(Vec<Vec<u8>>),
    /// Give the driver this NUL-terminated PTX in place of the image that it refused.
    Image(Vec<u8>),
}

#[derive(Clone, Debug)]
pub enum Folder {
    Existing(PathBuf),
    Overlay(Overlay),
    /// The headers that this version of NVRTC carries.
    Bundled(Version),
}

#[derive(Clone, Copy, Debug)]
pub enum PathPosition {
    First,
    /// Before this entry of the failed request's options.
    Before(usize),
    Last,
}

impl Repair {
    /// Whether it changes the process, so that the very same request may now fare better.
    pub fn changes_process(&self) -> bool {
        self.edits.iter().any(|edit| matches!(edit, Edit::LoadLibrary(_)))
    }
}
