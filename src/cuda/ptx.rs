//! Reads what the kernels in PTX do.

use crate::strings::matching::fits;

/// Instructions that can change what the host or another thread sees.
const EFFECTS: &str =
    "st.* atom.* red.* sust.* sured.* cp.* multimem.* tcgen05.* wmma.store* stmatrix.* tensormap.* call*";
/// A kernel that calls only these can do no more than complain.
const COMPLAINTS: [&str; 3] = ["vprintf", "__assertfail", "__trap"];

/// The name of the first kernel that computes nothing.
pub fn first_idle_kernel(ptx: &[u8]) -> Option<String> {
    String::from_utf8_lossy(ptx).split(".entry ").skip(1).find_map(|kernel| {
        let (name, body) = (kernel.split('(').next()?, kernel.split_once("\n{")?.1);
        // Inline assembly and calls have braces of their own, but no empty line follows those.
        let body = body.split_once("\n\n}").map_or(body, |(body, _)| body);
        (!body.split(';').any(has_effect)).then(|| name.trim().to_owned())
    })
}

fn has_effect(statement: &str) -> bool {
    let words = || {
        statement
            .lines()
            .flat_map(|line| line.split("//").next().unwrap_or_default().split([' ', '\t', '{', '}']))
    };
    let is_private = |word: &str| fits("st.param* st.local* [%SP*", word);
    words().any(|word| fits(EFFECTS, word) && !word.starts_with("call_"))
        && !words().any(|word| is_private(word) || COMPLAINTS.contains(&word.trim_end_matches(',')))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const IDLE: [&str; 6] = [
        "ld.param.u64 %rd1, [k_param_0]",
        "// st.global\n\ttrap",
        "st.u64 [%SP+0], %rd1",
        "{ // callseq 0\n\tst.param.b64 [param0+0], %rd1",
        "call.uni (retval0), \n\tvprintf, \n\t(param0)",
        "$L__BB0_1:\n\tbar.sync 0",
    ];
    const BUSY: [&str; 3] =
        ["@%p1 st.global.u32 [%rd2], %r1", "{atom.add.u32 %r1, [%rd1], 1", "call.uni \n\t_Z1fv, \n\t()"];

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn one_effect_makes_a_kernel_busy(idle in prop::sample::subsequence(&IDLE[..], 0..6), busy in prop::sample::select(&BUSY[..])) {
            let kernel = |name, more: &str| format!(".visible .entry {name}(\n)\n{{\n\t{};\n\t{more};\n\n}}\n", idle.join(";\n\t"));
            prop_assert_eq!(first_idle_kernel(kernel("a", busy).as_bytes()), None);
            let three = [kernel("a", busy), kernel("b", "ret"), format!(".func f()\n{{\n\t{busy};\n\n}}\n")].concat();
            prop_assert_eq!(first_idle_kernel(three.as_bytes()), Some("b".into()));
        }
    }
}
