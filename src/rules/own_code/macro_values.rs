//! Every header that an include through macros could name.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use crate::{
    rules::own_code::includes::{directives, is_literal},
    strings::matching::is_identifier_byte,
};

/// For one include. A macro that holds its own name would go on for ever.
const MAX_SPELLINGS: usize = 1000;
const MAX_PATH_BYTES: usize = 4096;

/// What follows each macro's name in its definitions, under any condition.
#[derive(Default)]
pub struct MacroValues(BTreeMap<String, BTreeSet<String>>);

impl MacroValues {
    pub fn read(&mut self, text: &[u8]) {
        for definition in directives(text, "define") {
            let (name, rest) = definition.split_at(words(definition).next().map_or(0, |name| name.end));
            self.0.entry(name.into()).or_default().insert(rest.into());
        }
    }

    /// Macros are expanded in every order, so the preprocessor's is among them. None where there are too many to follow.
    pub fn headers_named_by(&self, argument: &str) -> Option<Vec<String>> {
        let (mut pending, mut seen, mut headers) = (vec![argument.to_owned()], BTreeSet::new(), vec![]);
        while let Some(spelling) = pending.pop() {
            // A macro of the toolkit's, whose definition is not read, is taken to quote its argument.
            let inner = match is_literal(&spelling) {
                true => &spelling,
                false => spelling.rsplit('(').next()?.split(')').next()?.trim_ascii(),
            };
            headers.push(inner.trim_matches(['"', '<', '>']).into());
            for word in words(&spelling).filter(|_| !spelling.starts_with('"')) {
                for definition in self.0.get(&spelling[word.clone()]).into_iter().flatten() {
                    if let Some(expanded) = expand(&spelling[..word.start], definition, &spelling[word.end..])
                        && seen.insert(expanded.clone())
                    {
                        (seen.len() <= MAX_SPELLINGS).then(|| pending.push(expanded))?;
                    }
                }
            }
        }
        Some(headers)
    }
}

/// The text with one macro replaced. None if its arguments are missing, or if no path is that long.
fn expand(before: &str, definition: &str, after: &str) -> Option<String> {
    (definition.len() <= MAX_PATH_BYTES).then_some(())?;
    let (parameters, body, (arguments, after)) = match definition.strip_prefix('(') {
        Some(rest) => rest.split_once(')').and_then(|(list, body)| Some((list, body, call(list, after)?)))?,
        None => ("", definition, (vec![], after)),
    };
    let names = parameters.split(',').map(|name| match name.trim_ascii() {
        "..." => "__VA_ARGS__",
        name => name.trim_end_matches('.'),
    });
    let mut expanded = before.to_owned();
    for pasted in body.split("##").map(str::trim_ascii) {
        let mut copied = 0;
        for word in words(pasted) {
            if let Some((_, argument)) =
                names.clone().zip(&arguments).find(|(name, _)| *name == &pasted[word.clone()])
            {
                let gap = &pasted[copied..word.start];
                let (gap, quote) =
                    gap.trim_ascii_end().strip_suffix('#').map_or((gap, ""), |gap| (gap, "\""));
                expanded += &[gap, quote, argument, quote].concat();
                copied = word.end;
                (expanded.len() <= MAX_PATH_BYTES).then_some(())?;
            }
        }
        expanded += &pasted[copied..];
    }
    Some(expanded + after).filter(|expanded| expanded.len() <= MAX_PATH_BYTES)
}

/// The arguments that `text` starts with, and what follows them. The last parameter takes any that are left.
fn call<'a>(parameters: &str, text: &'a str) -> Option<(Vec<&'a str>, &'a str)> {
    let (text, commas) = (text.trim_ascii_start().strip_prefix('(')?, parameters.split(',').count() - 1);
    let (mut arguments, mut start, mut depth) = (vec![], 0, 0);
    for (at, byte) in text.bytes().enumerate() {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        if depth < 0 || (depth == 0 && byte == b',' && arguments.len() < commas) {
            arguments.push(text[start..at].trim_ascii());
            start = at + 1;
        }
        if depth < 0 {
            arguments.resize(commas + 1, "");
            return Some((arguments, &text[start..]));
        }
    }
    None
}

fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    text.as_bytes().split(|&byte| !is_identifier_byte(byte)).filter_map(move |word| {
        let range = start..start + word.len();
        start = range.end + 1;
        (!word.is_empty()).then_some(range)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::rules::own_code::includes::{computed_includes, includes, spliced};

    #[test]
    fn a_macro_that_holds_its_own_name_is_given_up() {
        let mut values = MacroValues::default();
        values.read(b"#define A A/b");
        assert_eq!(values.headers_named_by("A"), None);
    }

    #[test]
    fn parameters_are_filled_quoted_and_pasted() {
        let mut values = MacroValues::default();
        values.read(
            b"#define IN(x) <dir/x.h>\n#define TEXT(x) # x\n#define STR(x) TEXT(x)\n#define JOIN(a, b) a ## b\n\
              #define CAT(a,b) JOIN(a,b)\n#define N 8\n#define sm_8 \"eight.h\"\n#define PASTED a##b.h\n\
              #define LAST(first, ...) STR(__VA_ARGS__)\n#define NONE() <none.h>\n#define ALIAS IN\n",
        );
        for (argument, header) in [
            ("IN(a)", "dir/a.h"),
            ("IN (N)", "dir/8.h"),
            ("ALIAS(a)", "dir/a.h"),
            ("STR(CAT(tile_, N).h)", "tile_8.h"),
            ("IN(CAT(CAT(a, b), N))", "dir/ab8.h"),
            ("CAT(sm_, N)", "eight.h"),
            ("STR(PASTED)", "ab.h"),
            ("LAST(x, a,b.h)", "a,b.h"),
            ("NONE()", "none.h"),
        ] {
            assert!(values.headers_named_by(argument).unwrap().contains(&header.into()), "{argument}");
        }
        assert_eq!(values.headers_named_by("IN").unwrap(), ["IN"]);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_header_is_found_however_it_is_written(
            folder in "[a-g]{1,4}", name in "[i-z]{1,4}\\.h", gap in "[ \t]{1,2}", end in r#"( ?// "é"| ?/\* <x> \*/)?\r?\n"#,
            start in r"(/\* a\n? \*/ ?)?", joint in r"(\\\r?\n)?",
            (definition, argument) in prop::sample::select(vec![
                (r#""{0}/{1}""#, "M"), ("<{0}/{1}>", "M"), ("{0}/{1}", "STR(M)"), ("STR( {0}/{1} )", "M"), ("{0}", "A(B(M/{1}))"),
            ]),
        ) {
            let text = format!("{start}#{gap}define M{gap}{joint}{definition}{end}#include{gap}{joint}{argument}{end}{start}#include{joint}<{{0}}//{{1}}>{end}")
                .replace("{0}", &folder).replace("{1}", &name);
            let text = String::from_utf8(spliced(text.as_bytes()).into()).unwrap();
            prop_assert_eq!(includes(text.as_bytes()).collect::<Vec<_>>(), [format!("{folder}//{name}")]);
            let (mut values, header) = (MacroValues::default(), format!("{folder}/{name}"));
            values.read(text.as_bytes());
            let computed: Vec<_> = computed_includes(text.as_bytes()).collect();
            prop_assert_eq!(computed.len(), 1);
            prop_assert!(values.headers_named_by(computed[0]).is_some_and(|headers| headers.contains(&header)));
        }

        #[test]
        fn any_text_names_a_bounded_number_of_headers(text in "(#include ?|#define [AB]( |\\(x(,y)?\\))|[ABxy#,()\"<>/*é \n]){0,30}") {
            let mut values = MacroValues::default();
            values.read(text.as_bytes());
            for argument in computed_includes(text.as_bytes()) {
                prop_assert!(values.headers_named_by(argument).is_none_or(|headers| headers.len() <= MAX_SPELLINGS + 1));
            }
        }
    }
}
