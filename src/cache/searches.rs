//! A path that NVRTC tried does not show which search produced it. So it is kept in each form that it could have had.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

use memchr::memmem;

use crate::{
    cache::{
        inputs::HeaderRead,
        location::{Anchor, Location, Place, root_in},
    },
    files::opened::OpenedFiles,
    gather::Gather,
    model::request::Request,
    strings::matching::is_identifier_byte,
};

pub struct Searches<'a> {
    location: &'a Location,
    /// Everything that can spell an include.
    texts: Vec<&'a [u8]>,
    /// Whether a relative path can start with this folder.
    starts: BTreeMap<OsString, bool>,
    /// Folders that some text names in full.
    spelled_in_full: BTreeSet<&'a Path>,
    /// Whether a folder lies in one of those. Comparing paths is slow, and NVRTC tries many in each folder.
    in_spelled: BTreeMap<OsString, bool>,
    /// Some path fitted no search that we know of.
    pub met_unexplained: bool,
}

fn first_folder(path: &Path) -> Option<&OsStr> {
    path.components().find(|part| *part != Component::CurDir).map(Component::as_os_str)
}

/// Each stretch of text that looks like an absolute path.
fn absolute_paths(text: &[u8]) -> impl Iterator<Item = &Path> {
    let starts =
        memchr::memchr_iter(b'/', text).filter(|&at| at == 0 || b"\"<(=, \t".contains(&text[at - 1]));
    starts.filter(|&at| text.get(at + 1).is_some_and(|next| !b"/* ".contains(next))).map(|at| {
        let rest = &text[at..text.len().min(at + 4096)];
        let end = rest.iter().position(|byte| b"\">),\r\n".contains(byte)).unwrap_or(rest.len());
        Path::new(OsStr::from_bytes(rest[..end].trim_ascii_end()))
    })
}

impl<'a> Searches<'a> {
    pub fn new(
        request: &'a Request,
        location: &'a Location,
        headers: &'a [HeaderRead],
        opened: &OpenedFiles,
    ) -> Self {
        let options = || request.options.iter().filter(|option| root_in(option).is_none());
        let texts: Vec<_> = request
            .program
            .texts()
            .chain(headers.iter().map(|header| &*header.text))
            .chain(options().flat_map(|option| &request.options.0[option.entries]).map(String::as_bytes))
            .collect();
        // An include in a header from memory is looked for beside that header's name.
        let names = request
            .program
            .headers
            .iter()
            .filter_map(|header| Path::new(OsStr::from_bytes(&header.name)).parent());
        let named: Vec<_> = names.chain(options().map(|option| Path::new(option.value))).collect();
        let mentioned: BTreeSet<_> = texts
            .iter()
            .flat_map(|text| absolute_paths(text))
            .filter(|path| path.parent().is_some())
            .gather();
        let tried =
            opened.found().map(|(path, _)| path).chain(opened.absent()).filter(|_| !mentioned.is_empty());
        let folders = tried.filter_map(|path| mentioned.get(path).and_then(|file| file.parent()));
        let mut spelled_in_full: BTreeSet<_> = folders.gather();
        spelled_in_full
            .extend(mentioned.into_iter().chain(named.iter().copied().filter(|path| path.is_absolute())));
        let starts = named.into_iter().filter_map(first_folder).map(|folder| (folder.into(), true)).gather();
        Self { location, texts, starts, spelled_in_full, in_spelled: BTreeMap::new(), met_unexplained: false }
    }

    /// None for a path that is not UTF-8.
    pub fn forms_of(&mut self, tried: &Path) -> Option<Vec<Place>> {
        // NVRTC 13.5 makes each path absolute, and earlier ones do not.
        let path = Path::new(&self.location.cwd).join(tried);
        let mut relative = vec![];
        for anchor in [Anchor::Source, Anchor::Cwd] {
            if let Ok(rest) = path.strip_prefix(self.location.path(&Place(Some(anchor), String::new()))) {
                relative.push(Place(Some(anchor), rest.to_str()?.into()));
            }
        }
        let mut forms = Vec::from_iter(self.location.under_root(tried.to_str()?));
        forms.extend(relative.iter().filter(|place| self.can_be_spelled(Path::new(&place.1))).cloned());
        let is_unexplained = forms.is_empty();
        let is_spelled_in_full = self.is_spelled_in_full(tried);
        if is_unexplained && !is_spelled_in_full {
            self.met_unexplained = true;
            forms = relative;
        }
        if is_unexplained || is_spelled_in_full {
            forms.push(Place(None, path.to_str()?.into()));
        }
        Some(forms)
    }

    fn is_spelled_in_full(&mut self, tried: &Path) -> bool {
        let is_spelled = |path: &Path| self.spelled_in_full.contains(path);
        is_spelled(tried)
            || tried.parent().is_some_and(|folder| {
                *self.in_spelled.entry(folder.into()).or_insert_with(|| folder.ancestors().any(is_spelled))
            })
    }

    /// A virtual environment often lies in the working directory, but no include starts with `.venv/`.
    fn can_be_spelled(&mut self, relative: &Path) -> bool {
        let Some(folder) = relative.parent().and_then(first_folder) else { return true };
        let is_in = |text: &&[u8]| {
            memmem::find_iter(text, &[folder.as_bytes(), b"/"].concat()).any(|at| match text[..at] {
                [.., b'.', b'/'] | [] => true,
                [.., before] => before != b'/' && !is_identifier_byte(before),
            })
        };
        *self.starts.entry(folder.into()).or_insert_with(|| self.texts.iter().any(is_in))
    }
}
