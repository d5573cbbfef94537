//! Splits C++ into names, numbers and punctuation.

use crate::strings::matching::is_identifier_byte;

/// Without comments, strings and joined line ends. Each other line end is a `\n`.
pub fn of(mut text: &[u8]) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            let past = |from: usize, end: &[u8]| {
                memchr::memmem::find(&text[from..], end).map_or(text.len(), |at| from + at + end.len())
            };
            let (length, counts) = match *text {
                [] => return None,
                [b'/', b'/', ..] => (memchr::memchr(b'\n', text).unwrap_or(text.len()), false),
                [b'/', b'*', ..] => (past(2, b"*/"), false),
                [b'\\', b'\n', ..] => (2, false),
                [b'\\', b'\r', b'\n', ..] => (3, false),
                [quote @ (b'"' | b'\''), ..] => (quoted_length(text, quote), false),
                [b'<' | b'>' | b'=' | b'!', b'=', ..] | [b':', b':', ..] | [b'-', b'>', ..] => (2, true),
                [first, ..] if is_identifier_byte(first) => {
                    let continues = |byte: &&u8| {
                        is_identifier_byte(**byte) || (first.is_ascii_digit() && **byte == b'\'')
                    };
                    (text.iter().take_while(continues).count(), true)
                }
                [first, ..] => (1, first == b'\n' || first.is_ascii_graphic()),
            };
            let token;
            (token, text) = text.split_at(length);
            if counts {
                return str::from_utf8(token).ok();
            }
        }
    })
}

/// An open quote ends with its line, as in the text of an `#error`.
fn quoted_length(text: &[u8], quote: u8) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.get(at).filter(|&&byte| byte != b'\n') {
        at += if byte == b'\\' { 2 } else { 1 };
        if byte == quote {
            break;
        }
    }
    at.min(text.len())
}

/// The tokens of each line that has any.
pub fn lines(text: &[u8]) -> impl Iterator<Item = Vec<&str>> {
    let mut tokens = of(text).peekable();
    std::iter::from_fn(move || {
        while tokens.next_if_eq(&"\n").is_some() {}
        tokens.peek()?;
        Some(tokens.by_ref().take_while(|token| *token != "\n").collect())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn comments_strings_and_joined_lines_hide_nothing_and_add_nothing(
            parts in prop::collection::vec(("[a-z_]{1,4}|1'000|>=|::|[#;({]", r#" |/\* a\n"\*/| "b\\"//" | '"' |\\\r?\n |é "#), 1..12),
        ) {
            let text: String = parts.iter().flat_map(|(token, gap)| [&**token, gap]).chain(["// c\r\n"]).collect();
            let expected: Vec<_> = parts.iter().map(|(token, _)| &**token).collect();
            prop_assert_eq!(lines(text.as_bytes()).collect::<Vec<_>>(), [expected]);
        }

        #[test]
        fn any_bytes_give_no_more_text_than_they_hold(text in "(\\PC|[\\\\\"'/*\n]){0,30}") {
            prop_assert!(of(text.as_bytes()).map(str::len).sum::<usize>() <= text.len());
        }
    }
}
