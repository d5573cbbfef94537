//! Weighs a header that the code includes in quotes and that a repair has supplied. Real code writes `"stdint.h"` for
//! the standard header, but `"math.h"` may as well be the project's own, whose `-I` is missing.

use std::{
    collections::{BTreeSet, VecDeque},
    fs,
};

use crate::{
    cxx::{Directive, TokenKind},
    model::overlay,
    rules::{
        prelude::*,
        stand_ins::{self, nvcc_reading},
    },
    toolkit::{
        ownership::{is_installed, is_toolkit_file},
        version::of_tree,
    },
};

/// Names that say whose header is meant. A project that has such a file has it as a substitute for the real one.
const TELLING_NAMES: &str = "std* cstd* inttypes.h cinttypes cmath cfloat climits cassert cstring cuda* curand* cublas* \
    cufft* cusparse* cusolver* cudnn* nvrtc.h nccl.h cuComplex.h cub/* thrust/* nv/* crt/* cooperative_groups* device_launch_parameters.h sm_*";
/// Macros that the compiler, a library or the build sets, and not a project's header.
const FOREIGN_MACROS: &str =
    "_* defined true false NDEBUG WIN32 WIN64 CUDA_VERSION CUDART_* CCCL_* CUB_* THRUST_*";
const LONG_LONG_TYPES: &str = "typedef long long cuguard_int64;\ntypedef unsigned long long cuguard_uint64;\n\
    #define int64_t cuguard_int64\n#define uint64_t cuguard_uint64\n";
/// The bounds of the search for a project's own file: folders below a starting point, and folder entries in all.
const SEARCH_DEPTH: usize = 4;
const SEARCH_ENTRIES: usize = 20_000;

pub struct SuppliedHeader {
    pub name: String,
    path: PathBuf,
}

/// Returns the headers in quotes that the repaired program has read, and that one repair made available. `before` and
/// `after` are the requests on either side of that repair.
pub fn supplied(trial: &Trial, before: &Context, after: &Context) -> Vec<SuppliedHeader> {
    let place = |context: &Context, name: &str| disk::real_path(&context.on_path(name)?.path.join(name));
    let is_offered = |path: &PathBuf| overlay::owns_file(&path.to_string_lossy()) || is_toolkit_file(path);
    let supplied = |name: String| {
        let path = place(trial.context, &name).filter(is_offered)?;
        let offers = |context: &Context| place(context, &name).filter(is_offered).is_some();
        let is_it = |read: &PathBuf| read.ends_with(&name) && disk::real_path(read).as_ref() == Some(&path);
        let is_read = trial.attempt.headers.as_ref().is_none_or(|read| read.iter().any(is_it));
        // A mended copy of the file that the include already found is no guess at which header was meant.
        let original = overlay::original_of(&path).and_then(|original| disk::real_path(Path::new(&original)));
        let is_mended = original.is_some() && original == place(before, &name);
        (!offers(before) && offers(after) && is_read && !is_mended).then_some(SuppliedHeader { name, path })
    };
    trial.context.own_code().quoted_includes().into_iter().filter_map(supplied).collect()
}

impl SuppliedHeader {
    /// Whether a project may well have given this name to a header with other contents, as with `math.h` or `mma.h`.
    pub fn has_common_name(&self) -> bool {
        !fits(TELLING_NAMES, &self.name)
    }

    /// Fails if there is a sign that the code means a header of the project's own. A declaration that such a header
    /// held would be missed with an error, but a macro that an `#if` tests is missed in silence.
    pub fn is_the_one_meant(&self, trial: &mut Trial) -> Result<(), String> {
        let name = &self.name;
        if let Some(own) = self.namesake(trial.context) {
            return Err(format!(
                "\"{name}\" may mean {}, whose folder is not on the include path",
                own.display()
            ));
        }
        if let Some(setting) =
            open_setting(trial.context).filter(|_| self.has_common_name() || self.is_unused(trial))
        {
            return Err(format!(
                "\"{name}\" may be the project's own, and define the {setting} that the code tests"
            ));
        }
        if self.has_common_name() && self.is_stand_in() && !self.is_unused(trial) {
            return Err(format!(
                "\"{name}\" may be the project's own, and define the names that the code uses otherwise"
            ));
        }
        if fits("stdint.h cstdint inttypes.h cinttypes", name) && self.long_long_matters(trial) {
            return Err(format!("\"{name}\" may be the project's own, and make int64_t a long long"));
        }
        Ok(())
    }

    fn is_stand_in(&self) -> bool {
        stand_ins::language_of(&self.name).is_some()
    }

    /// Whether the code changes if `int64_t` is a `long long`, as in most substitutes that are written for NVRTC.
    fn long_long_matters(&self, trial: &mut Trial) -> bool {
        if !trial.context.own_code().uses("int64_t uint64_t") {
            return false;
        }
        let text = format!("#include \"{}\"\n{LONG_LONG_TYPES}", self.path.display());
        let substitute = Folder::Overlay(Overlay::new([(self.name.clone(), text)]));
        trial.compare(vec![Edit::Include(substitute, PathPosition::First)]) == Ok(Comparison::Differs)
    }

    /// Whether the program compiles with an empty file in place of the header.
    fn is_unused(&self, trial: &mut Trial) -> bool {
        let empty = Folder::Overlay(Overlay::new([(self.name.clone(), "\n")]));
        // An earlier repair may have defined nvcc's macros, which would then stand in for the header's.
        let macros = trial
            .context
            .request
            .options
            .all(PRE_INCLUDE)
            .filter(|option| option.value == nvcc_reading::HEADER);
        let mut edits: Vec<_> = macros.map(|option| Edit::Replace(option.entries, None)).collect();
        edits.push(Edit::Include(empty, PathPosition::First));
        trial.compare(edits) == Ok(Comparison::Same)
    }

    /// Returns a file of the header's name near the project, unless it is a copy of what NVIDIA ships.
    fn namesake(&self, context: &Context) -> Option<PathBuf> {
        let mut queue: VecDeque<_> = project_folders(context).into_iter().map(|dir| (dir, 0)).collect();
        let mut seen = BTreeSet::new();
        let mut entries_left = SEARCH_ENTRIES;
        while let Some((dir, depth)) = queue.pop_front() {
            if !seen.insert(dir.clone()) || is_installed_software(&dir) {
                continue;
            }
            let file = dir.join(&self.name);
            let is_own = disk::content(&file).is_some_and(|(text, _)| !facts::was_shipped(&text));
            if is_own && disk::text(&file) != disk::text(&self.path) {
                return Some(file);
            }
            // The folders in `/` or `/tmp` have nothing to do with each other.
            if depth == SEARCH_DEPTH || dir.parent().is_none() || disk::is_open_to_all(&dir) {
                continue;
            }
            for entry in fs::read_dir(&dir).into_iter().flatten().flatten().take(entries_left) {
                entries_left -= 1;
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                if !is_hidden && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    queue.push_back((entry.path(), depth + 1));
                }
            }
        }
        None
    }
}

/// Returns the working folder, the source's folder, and the application's include folders with their parents.
fn project_folders(context: &Context) -> Vec<PathBuf> {
    let source = PathBuf::from(&*context.request.program.display_name());
    let mut folders = vec![PathBuf::from("."), PathBuf::from("../include")];
    folders.extend(source.parent().into_iter().flat_map(|dir| [dir.into(), dir.join("../include")]));
    for folder in context.request.options.include_folders() {
        let dir = Path::new(&folder.path);
        if !overlay::owns_file(&folder.path) && !is_installed_software(dir) {
            folders.extend(dir.ancestors().take(2).map(PathBuf::from));
        }
    }
    folders.iter().filter_map(|dir| disk::real_path(dir)).collect()
}

/// Whether a folder is a toolkit's, a C library's, an environment's or the guard's, where a standard name is no sign.
fn is_installed_software(dir: &Path) -> bool {
    let holds = |name: &str| disk::is_file(&dir.join(name));
    ["features.h", "stdatomic.h", "pyvenv.cfg", "conda-meta/history", CCCL_MARKER].into_iter().any(holds)
        || of_tree(dir).is_some()
        || overlay::owns_file(&dir.to_string_lossy())
}

/// Returns a macro that the code tests, and that neither the options nor the code define, except as a fallback.
fn open_setting(context: &Context) -> Option<String> {
    let (mut tested, mut defined) = (BTreeSet::new(), BTreeSet::new());
    let mut just_tested: Vec<String> = vec![];
    // nvcc also reads the headers of the C library and of frameworks, which test many macros that nothing sets.
    let source = context.request.program.display_name();
    let is_own = |file: &str| !context.compiler.tool.has_host_compiler() || !is_installed(file, &source);
    for line in context.own_code().lines_of(is_own) {
        match line.directive() {
            Some(Directive::Other { rest, .. }) if line.condition().is_some() => {
                // The words in `__has_include(<a/b.h>)` and its kin are no macros.
                let words = rest.iter().take_while(|token| !token.as_str().starts_with("__has_"));
                let names = words.filter(|token| token.kind == TokenKind::Identifier);
                just_tested = names.map(|token| token.as_str().to_owned()).collect();
                tested.extend(just_tested.clone());
            }
            Some(Directive::Define { name, body, .. }) => {
                let name = name.as_str().to_owned();
                let is_include_guard = body.is_empty() || fits("*_H *_H_ *_CUH *_HPP *_INCLUDED", &name);
                if is_include_guard || !just_tested.contains(&name) {
                    defined.insert(name);
                }
            }
            Some(Directive::Other { name: "endif", .. }) => just_tested.clear(),
            _ => {}
        }
    }
    let options = context.request.options.items("define-macro");
    defined.extend(options.filter_map(|option| option.split(['=', '(']).next().map(String::from)));
    let is_standard = |name: &str| {
        facts::host_macros::all(&[]).any(|row| row.name == name) || stand_ins::declaration_of(name).is_some()
    };
    tested.difference(&defined).find(|name| !fits(FOREIGN_MACROS, name) && !is_standard(name)).cloned()
}
