//! The application's own text, read to learn whether it could tell a repair from a correct install.
//! Nothing is preprocessed, so code under a false `#if` counts too. That errs towards doubt.

pub mod conditions;
pub mod declarations;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    cuda::{
        options::{INCLUDE_PATH, PRE_INCLUDE},
        tokens,
    },
    files::disk::Disk,
    gather::Gather,
    model::{overlay, request::Request},
    rules::stand_ins,
    strings::matching::{contains, fits},
    toolkit::packages::Package,
};

const MAX_HEADERS: usize = 20_000;

pub struct OwnCode<'a> {
    /// The first holds the options.
    texts: Vec<Cow<'a, [u8]>>,
}

impl<'a> OwnCode<'a> {
    /// The source, its macros from the options, and each header of its own that it can reach.
    pub fn of(request: &'a Request, disk: &Disk) -> Self {
        let (program, options) = (&request.program, &request.options);
        let macros = options
            .all("define-macro")
            .map(|option| format!("#define {}\n", option.value.replacen('=', " ", 1)));
        let pre_included = options.all(PRE_INCLUDE).map(|option| format!("#include \"{}\"\n", option.value));
        let from_options: String = macros.chain(pre_included).collect();
        let folders: Vec<_> = options.all(INCLUDE_PATH).map(|option| Path::new(option.value)).collect();
        let in_memory: BTreeMap<_, _> =
            program.headers.iter().map(|header| (&*header.name, &*header.text)).gather();
        let folder_of = |name: &[u8]| Path::new(OsStr::from_bytes(name)).with_file_name("");
        let mut pending = vec![
            (folder_of(program.name.as_deref().unwrap_or_default()), Cow::from(&program.source)),
            (PathBuf::new(), Cow::from(from_options.into_bytes())),
        ];
        let (mut texts, mut asked, mut read) = (vec![], BTreeSet::new(), BTreeSet::new());
        while let Some((beside, text)) = pending.pop().filter(|_| texts.len() < MAX_HEADERS) {
            for name in includes(&text)
                .filter(|name| is_own_header(name) && asked.insert((beside.clone(), name.to_string())))
            {
                let from_memory = [beside.join(name), name.into()]
                    .into_iter()
                    .find_map(|path| Some((*in_memory.get(path.as_os_str().as_bytes())?, path)));
                let from_disk = || {
                    let mut places =
                        [&*beside].into_iter().chain(folders.iter().copied()).chain([Path::new("")]);
                    disk.real_path(
                        &places
                            .find_map(|folder| Some(folder.join(name)).filter(|file| disk.is_file(file)))?,
                    )
                };
                let (text, path) = match from_memory {
                    Some((text, path)) => (Some(Cow::from(text)), Some(path)),
                    None => (None, from_disk()),
                };
                let Some(path) = path
                    .filter(|path| !overlay::owns_file(&path.to_string_lossy()) && read.insert(path.clone()))
                else {
                    continue;
                };
                let text = text.or_else(|| Some(disk.text(&path)?.into_bytes().into()));
                pending.extend(text.map(|text| (path.with_file_name(""), text)));
            }
            texts.push(text);
        }
        Self { texts }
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

fn is_own_header(name: &str) -> bool {
    Package::of(name).is_none() && stand_ins::language_of(name).is_none()
}

pub fn includes(text: &[u8]) -> impl Iterator<Item = &str> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let rest = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start().strip_prefix(b"include")?;
        str::from_utf8(rest.split(|byte| b"<>\"".contains(byte)).nth(1)?).ok()
    })
}
