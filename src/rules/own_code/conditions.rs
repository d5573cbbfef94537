//! Where code branches on a macro's value.

use crate::{
    cuda::tokens,
    strings::matching::{fits, leading_number},
};

/// A repair changes a macro such as `__CUDA_ARCH__` from what was asked for to what is given.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub name: &'a str,
    pub asked: u32,
    pub given: u32,
}

impl Change<'_> {
    /// For each comparison in a line that the change turns round: its operator, and whether it held as asked.
    fn turned<'t>(self, line: &[&'t str]) -> Vec<(&'t str, bool)> {
        let bare: Vec<_> = line.iter().copied().filter(|token| !["(", ")"].contains(token)).collect();
        let turned = bare.windows(3).filter(|three| three.contains(&self.name)).filter_map(|three| {
            let holds = |value| {
                let number =
                    |token: &str| if token == self.name { Some(value) } else { leading_number(token) };
                let order = number(three[0])?.cmp(&number(three[2])?);
                let all = [
                    ("<", order.is_lt()),
                    ("<=", order.is_le()),
                    (">", order.is_gt()),
                    (">=", order.is_ge()),
                    ("==", order.is_eq()),
                    ("!=", order.is_ne()),
                ];
                all.into_iter().find(|(operator, _)| *operator == three[1])
            };
            holds(self.asked).filter(|&as_asked| Some(as_asked) != holds(self.given))
        });
        turned.collect()
    }

    pub fn turns_a_comparison(self, text: &[u8]) -> bool {
        tokens::lines(text).any(|line| !self.turned(&line).is_empty())
    }

    /// Whether statements or kernels drop out, with no other branch that was written for the given value.
    pub fn leaves_code_out(self, text: &[u8]) -> bool {
        // For each open `#if`, whether its branch drops out. For each open brace, whether it is in a function.
        let (mut dropping, mut braces, mut previous) = (vec![], vec![], "");
        let mut lost_at = None;
        for line in tokens::lines(text) {
            let turned = self.turned(&line);
            let drops = turned.iter().any(|(_, held)| *held);
            if turned.contains(&("==", false)) {
                return true;
            }
            match line[..] {
                ["#", "if" | "ifdef" | "ifndef", ..] => dropping.push(drops),
                ["#", "elif" | "else", ..] => {
                    lost_at.take_if(|depth| *depth == dropping.len());
                    dropping.pop();
                    dropping.push(drops);
                }
                ["#", "endif", ..] if lost_at == Some(dropping.len()) => return true,
                ["#", "endif", ..] => _ = dropping.pop(),
                ["#", ..] => {}
                // In an expression, nothing shows whether there is another branch.
                _ if !turned.is_empty() && !line.contains(&"?") => return true,
                _ => {
                    if braces.last() == Some(&true) || line.contains(&"__global__") {
                        lost_at = lost_at.or(dropping.iter().position(|drops| *drops).map(|index| index + 1));
                    }
                    for token in line {
                        match token {
                            "{" => braces.push(
                                braces.last() == Some(&true)
                                    || [")", "const", "noexcept"].contains(&previous),
                            ),
                            "}" => _ = braces.pop(),
                            _ => {}
                        }
                        previous = token;
                    }
                }
            }
        }
        false
    }
}

/// A name that an `#if` takes the value of without asking whether it is defined. If it is not, that is 0.
pub fn value_tested<'t>(text: &'t [u8], patterns: &str) -> Option<&'t str> {
    let mut tests = tokens::lines(text)
        .filter(|line| matches!(line[..], ["#", "if" | "elif", ..]) && !line.contains(&"defined"));
    tests.find_map(|line| line.into_iter().find(|token| fits(patterns, token)))
}

#[test]
fn code_is_left_out_only_where_no_branch_takes_its_place() {
    for (body, left_out) in [
        ("void f() {\n#if A >= 1000\ng();\n#endif\n}", true),
        ("void f() {\n#if defined(A) && (900 < (A))\n#if B\ng();\n#else\nh();\n#endif\n#endif\n}", true),
        ("void f() {\n#if A >= 1200\n#elif A >= 1000\ng();\n#endif\n}", true),
        ("#if A >= 1000\n__global__ void k() {}\n#endif", true),
        ("void f() { if constexpr (A >= 1000) g(); }", true),
        ("#if A == 900\n#define X\n#endif", true),
        ("void f() {\n#if A >= 1000\ng();\n#else\nh();\n#endif\n}", false),
        ("void f() {\n#if A >= 800\ng();\n#endif\n#if A >= 1200\ng();\n#endif\n}", false),
        ("void f() {\n#if A < 1000\ng();\n#endif\n}", false),
        ("namespace n {\n#if A >= 1000\n#define X\nusing T = int;\n#endif\n}", false),
        ("void f() { // A >= 1000\n}", false),
    ] {
        assert_eq!(
            Change { name: "A", asked: 1000, given: 900 }.leaves_code_out(body.as_bytes()),
            left_out,
            "{body}"
        );
    }
}
