//! The patches for what PyTorch has taken away from older extensions.

use std::collections::BTreeSet;

use super::{
    mending::{Mending, Symptom},
    patch::Patch,
    thc_atomics,
};
use crate::rules::prelude::*;

pub static DISPATCH_RULE: Rule = Rule {
    name: "torch-dispatch-type",
    summary: "PyTorch's `AT_DISPATCH_*` is given `tensor.type()`",
    explanation: "From PyTorch 2.6 these macros take only a `ScalarType`. Earlier releases also took the result of `type()`.",
    example: Example {
        message: "k.cu(58): error: no suitable conversion function from \"const at::DeprecatedTypeProperties\" to \
            \"c10::ScalarType\" exists",
        fix: "Write `tensor.scalar_type()`, or use PyTorch 2.5.",
    },
    repair: Some(
        "nvcc compiles with a copy of `ATen/Dispatch.h` that takes `type()` again. A `.cpp` file that g++ compiles \
        without nvcc is out of the guard's reach.",
    ),
    tools: NVCC,
    reads_any_pasted_log: true,
    after: |context, log| DISPATCH_ON_TYPE.proposals(context, log),
    ..Rule::BASE
};

pub static REMOVED_RULE: Rule = Rule {
    name: "torch-removed-api",
    summary: "The code uses `AT_CHECK`, `CHECK_EQ` or THC, which PyTorch has removed",
    explanation: "PyTorch 1.5 dropped `AT_CHECK`, the old name of `TORCH_CHECK`, and 1.13 put `TORCH_` before `CHECK_EQ` \
        and its kin. PyTorch 1.11 dropped `THC/THC.h` and most headers beside it, whose functions have other names and arguments in ATen. \
        `THC/THCAtomics.cuh` remains, but no longer brings along ATen, the CUDA streams or `at::inf`.",
    example: Example {
        message: "k.cu:6:10: fatal error: THC/THC.h: No such file or directory",
        fix: "Include `<ATen/cuda/CUDAContext.h>` in its place, and write `C10_CUDA_CHECK` for `THCudaCheck`.",
    },
    repair: Some(
        "nvcc compiles with a copy of `c10/util/Exception.h` that defines those macros again, or a copy of \
        `THC/THCAtomics.cuh` that brings those names along. The rest of THC is only explained.",
    ),
    assumed_repair: Some(
        "The same, where one of those names also stands in code that an `#if` may have left out.",
    ),
    tools: NVCC,
    reads_any_pasted_log: true,
    after: |context, log| {
        let patched = [&OLD_CHECKS, &THC].into_iter().flat_map(|patch| patch.proposals(context, log));
        patched.chain(thc_atomics::proposal(&REMOVED_RULE, context, log)).collect()
    },
    ..Rule::BASE
};

static DISPATCH_ON_TYPE: Patch = Patch {
    rule: &DISPATCH_RULE,
    symptom: |_, log| log.errors.iter().any(is_type_for_scalar_type).then(Symptom::default),
    message: "the code gives a tensor's type() for a ScalarType, which AT_DISPATCH_* took only up to PyTorch 2.5",
    advice: "write scalar_type() in place of type() there, or use PyTorch 2.5",
    mending: Some(Mending {
        header: "ATen/Dispatch.h",
        mend: |text, _| {
            let applies = text.contains("#define AT_DISPATCH_")
                && !text.contains("scalar_type(const at::DeprecatedTypeProperties");
            applies.then(|| format!("{text}{SCALAR_TYPE_OF_TYPE}"))
        },
        summary: "used a copy of ATen/Dispatch.h that takes the scalar_type of a type()",
        ..Mending::ALONE
    }),
};

/// Every `AT_DISPATCH_*` macro passes its argument to `::detail::scalar_type`. This overload is a template so that the
/// class may still be incomplete, and so that it yields to an overload that the project has added itself.
const SCALAR_TYPE_OF_TYPE: &str = "
#ifndef CUGUARD_DISPATCH_ON_TYPE
#define CUGUARD_DISPATCH_ON_TYPE
namespace at { class DeprecatedTypeProperties; }
namespace detail {
template <typename Properties = ::at::DeprecatedTypeProperties>
inline ::c10::ScalarType scalar_type(const ::at::DeprecatedTypeProperties& type) {
  return static_cast<const Properties&>(type).scalarType();
}
}
#endif
";

/// nvcc says "no suitable conversion function from A to B", and g++ "cannot convert A to B".
fn is_type_for_scalar_type(error: &Error) -> bool {
    let sides = error.message.split_once("DeprecatedTypeProperties");
    sides.is_some_and(|(before, after)| before.contains("conver") && after.contains("ScalarType"))
}

static OLD_CHECKS: Patch = Patch {
    rule: &REMOVED_RULE,
    symptom: |context, log| {
        // Other projects have macros of these names too, and glog's `CHECK_EQ` is common.
        let is_torch = context.on_path(EXCEPTION_HEADER).is_some()
            || (context.is_pasted_log() && log.text.contains("torch"));
        if is_torch {
            undeclared(log, "AT_CHECK CHECK_EQ CHECK_NE CHECK_LT CHECK_LE CHECK_GT CHECK_GE CHECK_NOTNULL")
        } else {
            undeclared(log, "AT_CHECK").filter(|_| context.is_pasted_log())
        }
    },
    message: "the code uses {}, which PyTorch has renamed: AT_CHECK in 1.5, and CHECK_EQ and its kin in 1.13",
    advice: "write TORCH_CHECK for AT_CHECK, TORCH_CHECK_EQ for CHECK_EQ and so on, with the same arguments",
    mending: Some(Mending {
        header: EXCEPTION_HEADER,
        mend: |text, names| {
            let is_defined = |name: &&str| text.contains(&format!("#define {name}("));
            let alias = |name: &&str| {
                format!("#ifndef {name}\n#define {name} TORCH_{}\n#endif\n", name.trim_start_matches("AT_"))
            };
            let applies = is_defined(&"TORCH_CHECK") && !names.iter().any(is_defined);
            applies.then(|| format!("{text}\n{}", names.iter().map(alias).collect::<String>()))
        },
        summary: "used a copy of c10/util/Exception.h that defines the old names",
        ..Mending::ALONE
    }),
};

const EXCEPTION_HEADER: &str = "c10/util/Exception.h";

static THC: Patch = Patch {
    rule: &REMOVED_RULE,
    symptom: |_, log| match log.missing_header() {
        Some(header) => is_removed_header(header).then(|| Symptom { names: vec![header], file: None }),
        None => undeclared(log, "THCState* THCuda* THCCeilDiv THCNumerics THArgCheck THError"),
    },
    message: "the code uses {}, of the libraries TH and THC, which PyTorch 1.11 removed",
    advice: "include <ATen/cuda/CUDAContext.h> and <ATen/ceil_div.h> in place of THC's headers, delete the THCState, and \
        write C10_CUDA_CHECK for THCudaCheck, TORCH_CHECK for THArgCheck, at::ceil_div for THCCeilDiv, \
        plain operators and std::numeric_limits for THCNumerics, \
        at::cuda::getCurrentCUDAStream() for THCState_getCurrentStream, raw_alloc and raw_delete of \
        c10::cuda::CUDACachingAllocator for THCudaMalloc and THCudaFree, and at::addmm or at::bmm for THCudaBlas_*; or use PyTorch 1.10",
    mending: None,
};

fn is_removed_header(header: &str) -> bool {
    fits("THC/TH* TH/TH* THC.h TH.h", header) && !fits("THC/THCAtomics.cuh THC/THCDeviceUtils.cuh", header)
}

/// Finds the names that fit `patterns` and that nvcc or g++ reports as undeclared.
fn undeclared<'a>(log: &CompileLog<'a>, patterns: &str) -> Option<Symptom<'a>> {
    const GXX_PHRASES: [&str; 3] = ["was not declared", "does not name a type", "there are no arguments to"];
    let by_gxx =
        log.errors.iter().filter(|error| GXX_PHRASES.iter().any(|words| error.message.contains(words)));
    let quoted = by_gxx.filter_map(|error| error.message.split(['‘', '’', '\'']).nth(1));
    let templates = log.errors.iter().filter_map(|error| error.message.strip_suffix(" is not a template"));
    let names: BTreeSet<_> =
        log.undeclared().chain(quoted).chain(templates).filter(|name| fits(patterns, name)).collect();
    (!names.is_empty()).then(|| Symptom { names: Vec::from_iter(names), file: None })
}
