//! The version that a tree of headers states about itself.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::{disk::Disk, options::INCLUDE_PATH, request::Request, text::leading_number, version::Version};

pub const MARKERS: [(&str, &str); 2] = [("cuda_runtime_api.h", "CUDART_VERSION"), ("cuda.h", "CUDA_VERSION")];
const CCCL_MARKERS: [&str; 2] =
    ["cuda/std/__cccl/version.h", "cuda/std/detail/libcxx/include/__cccl/version.h"];

/// The runtime headers that a compile will read.
#[derive(Clone, Debug, Serialize)]
pub struct HeadersInUse {
    pub version: Version,
    /// None when they come from memory.
    pub path: Option<PathBuf>,
}

impl HeadersInUse {
    pub fn of(request: &Request, disk: &Disk) -> Option<Self> {
        let in_memory = request.program.headers.iter().find_map(|header| {
            let (_, name) = MARKERS.iter().find(|(file, _)| header.name == file.as_bytes())?;
            Some(Self { version: Version::from_number(defined_number(&header.text, name)?), path: None })
        });
        in_memory.or_else(|| {
            request.options.all(INCLUDE_PATH).find_map(|option| {
                Some(Self {
                    version: of_tree(Path::new(option.value), disk)?,
                    path: Some(option.value.into()),
                })
            })
        })
    }
}

pub fn of_tree(dir: &Path, disk: &Disk) -> Option<Version> {
    MARKERS.iter().find_map(|(file, name)| disk.number(&dir.join(file), name)).map(Version::from_number)
}

/// From a full file name, such as `libcudart.so.11.8.89`, or else from the headers that came with it.
pub fn of_library(library: &Path) -> Option<Version> {
    let library = library.canonicalize().ok()?;
    let suffix = library
        .to_str()?
        .rsplit_once(".so.")
        .map(|(_, suffix)| suffix)
        .filter(|suffix| suffix.split('.').count() > 2);
    suffix
        .and_then(|suffix| suffix.parse().ok())
        .or_else(|| of_tree(&library.parent()?.with_file_name("include"), &Disk::default()))
}

/// CCCL counts its own releases, and states them from 2.3 on.
pub fn of_cccl(dir: &Path, disk: &Disk) -> Option<Version> {
    let number = CCCL_MARKERS.iter().find_map(|file| disk.number(&dir.join(file), "CCCL_VERSION"))?;
    Some(Version::new(number / 1_000_000, number / 1000 % 1000))
}

pub fn defined_number(text: &[u8], name: &str) -> Option<u32> {
    text.split(|&byte| byte == b'\n').find_map(|line| {
        let directive = line.trim_ascii_start().strip_prefix(b"#")?;
        let mut words = str::from_utf8(directive).ok()?.split_ascii_whitespace();
        (words.next()? == "define" && words.next()? == name).then(|| leading_number(words.next()?))?
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn only_the_definition_counts(number: u32, gap in "[ \t]{1,3}", ending in "( // 1)?\r?\n") {
            let text = format!("#if CUDA_VERSION 1\n// #define CUDA_VERSION 2\n#define CUDA_VERSION_X 3\n #{gap}define{gap}CUDA_VERSION{gap}{number}{ending}");
            prop_assert_eq!(defined_number(text.as_bytes(), "CUDA_VERSION"), Some(number));
        }
    }
}
