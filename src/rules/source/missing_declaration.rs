use Source::*;

use crate::{
    cuda::{compile_log::CompileLog, version::Version},
    model::{
        compiler::Tool,
        edit::{Edit, Folder, PathPosition},
        overlay::Overlay,
    },
    rules::{
        context::Context,
        proposal::{Evidence, Proposal},
        rule::{EITHER_TOOL, Rule},
        stand_ins,
    },
    strings::matching::{fits, identifiers},
};

pub static RULE: Rule = Rule {
    name: "missing-declaration",
    summary: "A toolkit name whose include was compiled out, or was once implicit",
    explanation: "Code includes `cuda_bf16.h` only for `__CUDA_ARCH__ >= 800` but uses the type anyway. Or it relies on what \
        nvcc or an older NVRTC declared unasked: the device runtime, `INFINITY` and `NAN`, and intrinsics like `uint_as_float`.",
    repair: Some(
        "The header is included first, or the name is defined. This happens only after a failure, because some programs \
        define these types themselves.",
    ),
    tools: EITHER_TOOL,
    after,
    ..Rule::BASE
};

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Toolkit(&'static str),
    /// One of the guard's stand-ins. nvcc has the host's header already.
    Standard(&'static str),
    /// The intrinsic that the old name stood for, which is this with the name in place of `{}`.
    Intrinsic(&'static str),
    /// `mulhi` and `mul64hi` chose their intrinsic by signedness.
    Overloads,
    /// A float, by its bits.
    Float(&'static str),
}

/// The first row that fits counts.
const TABLE: [(&str, Source); 17] = [
    (
        "__nv_fp8* __nv_cvt_*_fp8 __nv_cvt_*_fp8x2 __nv_cvt_fp8* __NV_E4M3 __NV_E5M2 __NV_SATFINITE __NV_NOSAT",
        Toolkit("cuda_fp8.h"),
    ),
    ("__nv_fp6* __nv_cvt_*_fp6 __nv_cvt_fp6*", Toolkit("cuda_fp6.h")),
    ("__nv_fp4* __nv_cvt_*_fp4 __nv_cvt_fp4*", Toolkit("cuda_fp4.h")),
    (
        "__nv_bfloat16* nv_bfloat16* __bfloat16* __float2bfloat16* __floats2bfloat162_rn __float22bfloat162_rn __*2bfloat16 \
      __*2bfloat162 __*2bfloat16_rn __*_as_bfloat16 make_bfloat162",
        Toolkit("cuda_bf16.h"),
    ),
    (
        "half half2 __half* __nv_half* nv_half nv_half2 __float2half* __floats2half2_rn __float22half2_rn __*2half __*2half2 \
      __*2half_rn __*_as_half make_half2 __hadd2 __hsub __hsub2 __hmul __hmul2 __hdiv __hfma __hfma2 __hneg",
        Toolkit("cuda_fp16.h"),
    ),
    (
        "cudaGridDependencySynchronize cudaTriggerProgrammaticLaunchCompletion cudaError_t cudaSuccess cudaStream* cudaEvent* \
      cudaGetLastError cudaPeekAtLastError cudaGetErrorString cudaGetErrorName cudaGetDevice* cudaGraphLaunch \
      cudaGraphSetConditional cudaGraphConditionalHandle cudaMalloc cudaFree cudaMem*Async cudaLaunchDevice* \
      cudaGetParameterBuffer*",
        Toolkit("cuda_device_runtime_api.h"),
    ),
    ("INFINITY HUGE_VALF", Float("0x7f800000")),
    ("NAN", Float("0x7fc00000")),
    (
        "HUGE_VAL M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_2_SQRTPI M_E M_LN2 M_LN10 M_LOG2E M_LOG10E M_SQRT2 M_SQRT1_2",
        Standard("math.h"),
    ),
    (
        "CHAR_BIT SHRT_MIN SHRT_MAX USHRT_MAX INT_MIN INT_MAX UINT_MAX LONG_MIN LONG_MAX ULONG_MAX LLONG_MIN LLONG_MAX ULLONG_MAX",
        Standard("limits.h"),
    ),
    ("FLT_MIN FLT_MAX FLT_EPSILON DBL_MIN DBL_MAX DBL_EPSILON", Standard("float.h")),
    (
        "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t intptr_t uintptr_t",
        Standard("stdint.h"),
    ),
    ("float_as_int int_as_float float_as_uint uint_as_float mul24 umul24", Intrinsic("__{}")),
    ("saturate", Intrinsic("__{}f")),
    ("float2int float2uint", Intrinsic("__{}_rz")),
    ("int2float uint2float", Intrinsic("__{}_rn")),
    ("mulhi mul64hi", Overloads),
];

fn look_up<'a>(context: &Context, name: &'a str) -> Option<(&'a str, Source)> {
    let (_, source) = TABLE.iter().find(|(names, _)| fits(names, name))?;
    (context.compiler.tool == Tool::Nvrtc || matches!(source, Toolkit(_) | Intrinsic(_)))
        .then_some((name, *source))
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let mut found: Vec<_> = log.undeclared().filter_map(|name| look_up(context, name)).collect();
    // A word like `half` is as likely a variable that the author forgot to declare.
    let mut evidence = if found.iter().all(|(name, _)| fits("half saturate", name)) {
        Evidence::Hunch
    } else {
        Evidence::Likely
    };
    // Where the type was only declared ahead, the error need not name it.
    if found.is_empty() && log.saying("complete").is_some() {
        let words =
            std::iter::once(log.text.as_bytes()).chain(context.request.program.texts()).flat_map(identifiers);
        let types = words
            .filter(|word| word.starts_with(b"__nv_"))
            .filter_map(|word| look_up(context, str::from_utf8(word).ok()?));
        (found, evidence) = (types.take(1).collect(), Evidence::Hunch);
    }
    let mut missing: Vec<(&str, Source)> = vec![];
    for (name, source) in found {
        let by_name = matches!(source, Intrinsic(_) | Float(_));
        if !missing.iter().any(|&(other, same)| same == source && (!by_name || other == name)) {
            missing.push((name, source));
        }
    }
    if missing.is_empty() {
        return vec![];
    }
    let names = missing.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let (causes, rest): (Vec<_>, (Vec<_>, Vec<_>)) =
        missing.iter().map(|&(name, source)| remedy(context, name, source)).unzip();
    let proposal = RULE.propose(causes.join("; "), rest.0.join("; ")).evidence(evidence);
    vec![proposal.repair(format!("declared {names}"), rest.1.concat())]
}

/// The cause, the advice and the edits.
fn remedy(context: &Context, name: &str, source: Source) -> (String, (String, Vec<Edit>)) {
    let define = |value: String| vec![Edit::Append(format!("-D{name}={value}"))];
    let from_overlay = |overlay, header: &str| {
        vec![Edit::Include(Folder::Overlay(overlay), PathPosition::Last), Edit::PreInclude(header.into())]
    };
    let from_host = format!("{name} is not declared: it comes from the host's headers, which NVRTC lacks");
    let unprefixed = format!("{name} is not declared: CUDA 12 dropped the unprefixed intrinsics");
    match source {
        Toolkit(header) => (
            format!("{name} is used, but {header} is not included at that point"),
            (
                format!("include <{header}>, outside any #if on __CUDA_ARCH__"),
                vec![Edit::PreInclude(header.into())],
            ),
        ),
        Standard(header) => {
            let advice = format!("define {name}, or include libcu++'s header for it");
            (
                from_host,
                (advice, from_overlay(stand_ins::overlay(false, true), &stand_ins::unshadowed(header))),
            )
        }
        Float(bits) => {
            // Only the newer form can initialize a constant.
            let constant = context.compiler.version >= Some(Version::new(12, 4));
            let value = if constant {
                format!("__builtin_bit_cast(float,{bits})")
            } else {
                format!("__int_as_float({bits})")
            };
            (from_host, (format!("define {name} as __int_as_float({bits})"), define(value)))
        }
        Intrinsic(pattern) => (
            unprefixed,
            (format!("call {}", pattern.replace("{}", name)), define(pattern.replace("{}", name))),
        ),
        Overloads => {
            const HEADER: &str = "cuguard/mulhi.h";
            let overlay = Overlay::new([(HEADER, include_str!("../stand_ins/include/mulhi.h"))]);
            (unprefixed, (format!("call __{name} or __u{name}"), from_overlay(overlay, HEADER)))
        }
    }
}
