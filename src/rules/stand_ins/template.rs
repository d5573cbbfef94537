//! Spells out what would be long and repetitive in the stand-ins' text.

use crate::cuda::version::Version;

pub const FORWARDED_NAMES: &str = include_str!("forwarded.txt");
const INTEGER_TYPES: &str = include_str!("include/integer_types.h");

pub fn expand(text: &str) -> String {
    let expand_line = |line: &str| match line.split_once(' ') {
        Some(("CUGUARD_FORWARD", header)) => format!("#include <cuda/std/{header}>\n{}", names_from(header)),
        Some(("CUGUARD_NAMES", header)) => names_from(header),
        Some(("CUGUARD_FOR_EACH_TYPE", pattern)) => {
            let types = INTEGER_TYPES
                .lines()
                .filter_map(|line| line.strip_prefix("typedef ")?.strip_suffix(';')?.rsplit(' ').next());
            types.map(|name| pattern.replace('$', name) + "\n").collect()
        }
        // As from the host's headers, these values win over libcu++'s and any earlier ones.
        Some(("#define", definition)) if !definition.starts_with("CUGUARD") => {
            format!("#undef {}\n{line}\n", definition.split([' ', '(']).next().unwrap_or_default())
        }
        _ => format!("{line}\n"),
    };
    text.lines().map(expand_line).collect()
}

fn names_from(header: &str) -> String {
    let groups = FORWARDED_NAMES.lines().filter_map(|line| {
        let mut words = line.split(' ');
        words.next().filter(|first| *first == header)?;
        let (dialect, cccl) = (words.next()?, words.next()?.parse::<Version>().ok()?);
        let declare = |name: &str| match name.split_once("::") {
            Some((inner, _)) => format!("namespace {inner} {{ using ::cuda::std::{name}; }}\n"),
            None => format!("using ::cuda::std::{name};\n"),
        };
        let (names, cccl): (String, _) =
            (words.map(declare).collect(), cccl.major * 1_000_000 + cccl.minor * 1000);
        Some(format!(
            "#if __cplusplus >= 20{dialect}00L && _LIBCUDACXX_CUDA_API_VERSION >= {cccl}\n{names}#endif\n"
        ))
    });
    format!(
        "namespace std {{\n{}#ifdef CUGUARD_ALL_OF_LIBCUDACXX\nusing namespace ::cuda::std;\n#endif\n}}\n",
        groups.collect::<String>()
    )
}
