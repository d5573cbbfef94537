//! Looks for names in the parts of a file that the preprocessor may have skipped. Any mention counts, since a
//! declaration has too many forms to be told from a use by its text.

use std::{iter, ops::Range};

use crate::{
    cxx::{Directive, TokenKind},
    rules::prelude::*,
};

/// Returns one of `names` that the text has, unqualified, in a branch of an `#if`. A branch that holds one of the
/// `compiled_lines` was not skipped, and neither was the body of an include guard.
pub fn name_under_a_condition<'n>(text: &[u8], names: &[&'n str], compiled_lines: &[u32]) -> Option<&'n str> {
    let ends = text.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(offset, _)| offset + 1);
    let line_starts: Vec<_> = iter::once(0).chain(ends).collect();
    let compiled: Vec<_> =
        compiled_lines.iter().filter_map(|&line| line_starts.get((line as usize).checked_sub(1)?)).collect();
    let mentions = unqualified_mentions(text, names);
    let first_in = |branch: Range<usize>| {
        let (offset, name) = mentions.get(mentions.partition_point(|(offset, _)| *offset < branch.start))?;
        (branch.contains(offset) && !compiled.iter().any(|line| branch.contains(line))).then_some(*name)
    };
    branches(text).into_iter().find_map(first_in)
}

/// Returns the offset of each mention of one of `names` that does not follow a scope or an object, in order.
pub fn unqualified_mentions<'n>(text: &[u8], names: &[&'n str]) -> Vec<(usize, &'n str)> {
    let mut is_member = false;
    let mut mentions = vec![];
    for token in cxx::tokens(text) {
        if token.kind == TokenKind::Identifier && !is_member {
            mentions.extend(names.iter().find(|name| token.is(name)).map(|name| (token.span.start, *name)));
        }
        is_member = token.is("::") || token.is(".") || token.is("->");
    }
    mentions
}

/// Returns the byte range of each branch of each `#if`, apart from the include guard.
fn branches(text: &[u8]) -> Vec<Range<usize>> {
    let mut open = vec![];
    let mut branches = vec![];
    for line in cxx::lines(text).skip(lines_of_guard(text)) {
        let Some(Directive::Other { name, .. }) = line.directive() else { continue };
        let here = line.0[0].span.start;
        if fits("elif* else endif", name) {
            branches.extend(open.pop().map(|start| start..here));
        }
        if fits("if* elif* else", name) {
            open.push(here);
        }
    }
    branches
}

/// Returns how many logical lines at the start of the text open its include guard.
fn lines_of_guard(text: &[u8]) -> usize {
    let mut lines = cxx::lines(text);
    let (Some(first), Some(second)) = (lines.next(), lines.next()) else { return 0 };
    match (first.directive(), second.directive()) {
        (Some(Directive::Other { name: "ifndef", rest: [tested] }), Some(Directive::Define { name, .. }))
            if name.is(tested.as_str()) =>
        {
            2
        }
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_found(text: &str, compiled_lines: &[u32]) -> bool {
        name_under_a_condition(text.as_bytes(), &["inf"], compiled_lines).is_some()
    }

    #[test]
    fn any_form_of_declaration_counts_in_a_branch() {
        for declaration in ["float big = 1, inf(2);", ", float inf", "#define inf 1", "enum { inf };"] {
            assert!(is_found(&format!("#ifdef A\n{declaration}\n#endif\nf(inf);"), &[4]), "{declaration}");
            assert!(
                is_found(&format!("#if A\nf(inf);\n#else\n{declaration}\n#endif"), &[2]),
                "{declaration}"
            );
        }
    }

    #[test]
    fn compiled_code_and_members_do_not_count() {
        assert!(!is_found("#ifndef A_H\n#define A_H\nf(inf);\n#endif", &[]));
        assert!(!is_found("#ifdef A\nf(inf);\ng(inf);\n#endif", &[2]));
        assert!(!is_found("#ifdef A\nf(at::inf, a.inf, b->inf, \"inf\"); // inf\n#endif\nf(inf);", &[]));
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_branch_is_found_after_any_code(before in "(#if A\n|#else\n|#endif\n|inf;\n|\n){0,12}") {
            let text = format!("{before}#if B\ninf;\n#endif\n");
            prop_assert!(is_found(&text, &[0, u32::MAX]));
        }
    }
}
