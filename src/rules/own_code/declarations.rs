//! Whether code declares a name for itself, judged by the tokens on either side of it.

use crate::{cuda::tokens, strings::matching::fits};

/// After one of these, a name is being used.
const BEFORE_A_USE: &str = "return else case do throw sizeof new delete operator const volatile static inline extern constexpr \
    typedef friend mutable register __device__ __shared__ __constant__ __forceinline__";

fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

/// The tokens of the code, with the text of each macro as a statement of its own.
fn statements(text: &[u8]) -> Vec<&str> {
    let mut all = vec![";"];
    for line in tokens::lines(text) {
        match line[..] {
            ["#", "define", name, ref body @ ..] => {
                all.extend([&["define", name, ";"], body, &[";"]].concat())
            }
            ["#", ..] => {}
            _ => all.extend(line),
        }
    }
    all.push(";");
    all
}

pub fn declares(text: &[u8], name: &str) -> bool {
    let all = statements(text);
    (1..all.len() - 1).filter(|&at| all[at] == name).any(|at| match (all[at - 1], all[at + 1]) {
        ("struct" | "class" | "union", next) => ["{", ":", ",", ">", "="].contains(&next),
        ("." | "->", _) => false,
        (_, "=") => true,
        ("}", next) => next == ";",
        ("*" | "&" | ">", "(") => has_a_body(&all[at + 1..]),
        (before, next) => {
            is_name(before) && !fits(BEFORE_A_USE, before) && ["(", ";", "[", "{", ",", ")"].contains(&next)
        }
    })
}

/// Whether a brace follows the parentheses that `tokens` start with.
fn has_a_body(tokens: &[&str]) -> bool {
    const LONGEST_PARAMETER_LIST: usize = 200;
    let mut depth = 0;
    let close = tokens.iter().take(LONGEST_PARAMETER_LIST).position(|&token| {
        depth += i32::from(token == "(") - i32::from(token == ")");
        depth == 0
    });
    close.is_some_and(|close| {
        tokens.get(close + 1).is_some_and(|next| ["{", "const", "noexcept"].contains(next))
    })
}

/// Other than as `name(…)`, which could be the call of a function that is missing.
pub fn uses_as_a_type(text: &[u8], name: &str) -> bool {
    statements(text).windows(3).any(|three| three[1] == name && three[2] != "(")
}

#[test]
fn a_declaration_is_told_from_a_use() {
    for text in [
        "unsigned char\nX(int v);",
        "#  define X 1",
        "typedef unsigned X;",
        "using X = int;",
        "struct X {",
        "typedef struct {} X;",
        "V<T> X(T (a)) {",
        "enum { X = 2 };",
        "template <class X>",
        "void f(float X)",
    ] {
        assert!(declares(text.as_bytes(), "X"), "{text}");
    }
    for text in [
        "return X(1);",
        "a = b * X(c);",
        "if (a > X(c)) {",
        "#define P X\nint a;",
        "struct X;",
        "static X a;",
        "f(const X);",
        "// int X;",
        "a.X = 1;",
        "#ifdef X\n(",
        "API X f();",
    ] {
        assert!(!declares(text.as_bytes(), "X"), "{text}");
    }
}
