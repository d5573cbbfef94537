//! Restores what `THC/THCAtomics.cuh` brought along up to PyTorch 1.10: all of ATen, c10's CUDA streams and allocator,
//! and `at::numeric_limits`. Today that header holds only the atomic functions.

use super::{
    mended_copy,
    mending::{Mending, Symptom},
};
use crate::rules::{
    own_code,
    prelude::*,
    source::{implicit_include::project_code, unknown_names},
};

const HEADER: &str = "THC/THCAtomics.cuh";
const LIMITS_HEADER: &str = "ATen/cuda/NumericLimits.cuh";
const INCLUDES: &str = "#include <ATen/ATen.h>\n#include <ATen/cuda/NumericLimits.cuh>\n#include <c10/cuda/CUDACachingAllocator.h>\n";
/// Older releases of `LIMITS_HEADER` have this constant, and projects that copied the rest of that header still use it.
const INFINITY_DEFINITION: &str = "namespace at { namespace { constexpr double inf = INFINITY; } }\n";
/// The names that those headers may declare. The last ones are spelled as inside `namespace at`.
const NAMES: &str = "at::* c10::* AT_DISPATCH_* C10_CUDA_* Tensor numeric_limits inf";

static MENDING: Mending = Mending {
    header: HEADER,
    mend: |text, constants| {
        let infinity = if constants.is_empty() { "" } else { INFINITY_DEFINITION };
        (!text.contains("<ATen/ATen.h>")).then(|| format!("{text}\n{INCLUDES}{infinity}"))
    },
    summary: "used a copy of THC/THCAtomics.cuh that brings those names along again",
    ..Mending::ALONE
};

/// Returns `rule`'s proposal. It is a hunch, since only a retry tells a name of those headers from a typo.
pub fn proposal(rule: &Rule, context: &Context, log: &CompileLog) -> Option<Proposal> {
    let unknown = unknown_names::all_in(context, log).into_iter().map(|unknown| unknown.name);
    let names: Vec<_> = unknown.filter(|name| fits(NAMES, name)).collect();
    if names.is_empty() || !context.is_live_call() || !may_include_header(context) {
        return None;
    }
    let limits = disk::text(&context.on_path(LIMITS_HEADER)?.path.join(LIMITS_HEADER))?;
    let uses_infinity = names.iter().any(|name| base_of(name) == "inf");
    let constants = if uses_infinity && !limits.contains("double inf =") { vec!["inf"] } else { vec![] };
    let edit =
        mended_copy::in_place_of_original(context, &MENDING, &Symptom { names: constants, file: None })?;

    let cause =
        format!("the code uses {}, which {HEADER} brought along only up to PyTorch 1.10", names.join(", "));
    let mut advice = format!(
        "include <ATen/ATen.h>, <{LIMITS_HEADER}> and <c10/cuda/CUDACachingAllocator.h> beside {HEADER}"
    );
    if uses_infinity {
        advice += ", and write INFINITY for inf";
    }
    let proposal = rule.propose(cause, advice).evidence(Evidence::Hunch);
    let proposal = proposal.proven_by(move |trial| has_no_other_meaning(trial, &names));
    Some(proposal.repair(Meaning::Kept, MENDING.summary, vec![edit]))
}

/// Whether the source or one of the project's headers near it includes `HEADER`. This spares a typo in any other
/// extension the time of a second compile.
fn may_include_header(context: &Context) -> bool {
    let program = &context.request.program;
    let on_path = own_code::includes(&program.source)
        .filter_map(|(header, _)| Some(context.on_path(&header)?.path.join(header)));
    let files: Vec<_> = on_path.chain([PathBuf::from(&*program.display_name())]).collect();
    project_code(context.request, &files).includes().contains(HEADER)
}

fn base_of(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

/// Fails if the project defines one of the names itself, even under a false `#if`. The fault may then be a missing `-D`,
/// which PyTorch's name of the same spelling would hide.
fn has_no_other_meaning(trial: &mut Trial, names: &[String]) -> Result<(), String> {
    let read = trial.attempt.headers.as_ref().ok_or("it cannot tell which headers the compiler has read")?;
    let code = project_code(trial.context.request, read);
    let is_defined = |name: &&str| {
        let initializes = |line: cxx::LogicalLine| {
            line.0.windows(2).any(|words| words[0].is(name) && (words[1].is("=") || words[1].is("{")))
        };
        code.defines(name) || !code.definitions(name).is_empty() || code.lines_near(name).any(initializes)
    };
    match names.iter().map(|name| base_of(name)).find(is_defined) {
        Some(name) => {
            Err(format!("the code has its own {name}, further down, in another scope or under an #if"))
        }
        None => Ok(()),
    }
}
