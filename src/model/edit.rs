//! Repairs as data.

use std::{ops::Range, path::PathBuf, sync::Arc};

use crate::{
    cuda::version::Version,
    model::{overlay::Overlay, request::Program},
};

#[derive(Clone, Debug)]
pub struct Repair {
    /// For the user, such as `used instead: /opt/env/include`.
    pub summary: String,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Include(Folder, PathPosition),
    /// Read this header before the source.
    PreInclude(String),
    Append(String),
    /// Put one option, or none, in the place of these entries of the failed request.
    Replace(Range<usize>, Option<String>),
    PtxAsCubin,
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
