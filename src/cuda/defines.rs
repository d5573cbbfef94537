//! Reads the numbers that a header defines.

use crate::strings::matching::leading_number;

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
