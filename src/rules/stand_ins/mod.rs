//! Stand-ins for the standard headers that have an exact meaning on the device.

use std::borrow::Cow;

use crate::model::overlay::Overlay;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

/// Each serves `name.h` and `cname`.
const C: [(&str, &str); 7] = [
    ("stdint", include_str!("include/stdint.h")),
    ("stddef", include_str!("include/stddef.h")),
    ("limits", include_str!("include/limits.h")),
    ("float", include_str!("include/float.h")),
    ("math", include_str!("include/math.h")),
    ("stdlib", include_str!("include/stdlib.h")),
    ("inttypes", include_str!("include/inttypes.h")),
];
/// What the device has of these is built into NVRTC. They share the stand-in for `stdlib.h`.
const BUILT_IN: [&str; 4] = ["assert", "stdio", "string", "stdbool"];
const CXX: [(&str, &str); 4] = [
    ("type_traits", include_str!("include/type_traits.hpp")),
    ("limits", include_str!("include/limits.hpp")),
    ("utility", include_str!("include/utility.hpp")),
    ("algorithm", include_str!("include/algorithm.hpp")),
];
/// Too large to stand in for, so these need libcu++.
const FORWARDED: [&str; 13] = [
    "array",
    "bit",
    "concepts",
    "functional",
    "initializer_list",
    "iterator",
    "numbers",
    "numeric",
    "optional",
    "ratio",
    "span",
    "tuple",
    "variant",
];

fn c_stem(header: &str) -> Option<&str> {
    let stem = header.strip_suffix(".h").or(header.strip_prefix('c'))?;
    (C.iter().any(|(name, _)| *name == stem) || BUILT_IN.contains(&stem)).then_some(stem)
}

pub fn language_of(header: &str) -> Option<Language> {
    let is_cxx = CXX.iter().any(|(name, _)| *name == header) || FORWARDED.contains(&header);
    if is_cxx { Some(Language::Cxx) } else { c_stem(header).map(|_| Language::C) }
}

/// The name under `cuda/std/` of libcu++'s counterpart.
pub fn libcudacxx_name(header: &str) -> Option<String> {
    match c_stem(header) {
        Some("inttypes") => Some("cstdint".into()),
        Some(stem) => (!BUILT_IN.contains(&stem)).then(|| format!("c{stem}")),
        None => Some(header.into()),
    }
}

/// A name for the stand-in that no folder of the application's has too.
pub fn unshadowed(header: &str) -> String {
    format!("cuguard/{header}")
}

pub fn overlay(with_cxx: bool, use_libcudacxx: bool) -> Overlay {
    let config = format!(
        "#define CUGUARD_MAY_USE_LIBCUDACXX {}\n{}",
        u8::from(use_libcudacxx),
        include_str!("include/config.h")
    );
    let mut files: Vec<(String, Cow<str>)> = vec![(unshadowed("config.h"), config.into())];
    let include = |file: &str| Cow::from(format!("#include \"{}\"\n", unshadowed(file)));
    files.extend(C.map(|(stem, text)| (unshadowed(&format!("{stem}.h")), text.into())));
    for (stem, file) in
        C.map(|(stem, _)| (stem, stem)).into_iter().chain(BUILT_IN.map(|stem| (stem, "stdlib")))
    {
        files.extend(
            [format!("{stem}.h"), format!("c{stem}")].map(|name| (name, include(&format!("{file}.h")))),
        );
    }
    if with_cxx {
        for (name, text) in CXX {
            files.extend([
                (unshadowed(&format!("{name}.hpp")), text.into()),
                (name.into(), include(&format!("{name}.hpp"))),
            ]);
        }
        for name in FORWARDED {
            // NVRTC has `std::initializer_list` built in.
            let forward = if name == "initializer_list" {
                String::new()
            } else {
                format!("#include <cuda/std/{name}>\n")
            };
            files.push((name.into(), format!("{forward}{}", include("type_traits.hpp")).into()));
        }
    }
    Overlay::new(files)
}
