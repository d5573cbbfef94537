use crate::{
    cuda::{
        compile_log::CompileLog,
        options::{INCLUDE_PATH, PRE_INCLUDE},
    },
    model::{
        edit::{Edit, Folder, Meaning, PathPosition},
        overlay,
    },
    rules::{
        context::Context,
        headers::placing::{LIBCUDACXX_SWITCHES, toolkit_folder},
        own_code::{OwnCode, conditions::value_tested, declarations::declares},
        proposal::{Evidence, Proposal},
        rule::Rule,
        stand_ins::{self, Language},
    },
    strings::matching::{between, fits},
    toolkit::CCCL_MARKER,
};

pub static RULE: Rule = Rule {
    name: "standard-header",
    summary: "A standard header that NVRTC lacks",
    explanation: "NVRTC has no C or C++ library. Yet fixed-width integers, sizes, limits, math constants and type traits mean \
        on the device exactly what they mean on the host.",
    repair: Some(
        "Stand-ins go last on the include path. They offer only names whose values, sizes and layouts are those of the host's \
        headers. Some of those come from libcu++, where it is present.",
    ),
    assumed_repair: Some(
        "`std` also gets every other name of libcu++'s, which nothing has compared with the host's. The stand-ins are also used \
        where the code tests a macro of the host's that they lack, or asks type traits about `__int128`.",
    ),
    after,
    ..Rule::BASE
};

/// Glibc defines these, and they have no meaning on the device.
const HOST_MACROS: &str = "LDBL_* DECIMAL_DIG __GLIBC* _GLIBCXX_* __GLIBCXX__ __cpp_lib_* PATH_MAX NAME_MAX BUFSIZ MB_LEN_MAX FP_* \
    _POSIX_* SIG_ATOMIC_* WINT_* *_WIDTH FLT_ROUNDS";
const LONG_LONG: &str = "-DCUGUARD_INT64=long long";

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let Some((header, language)) =
        log.missing_header().and_then(|header| Some((header, stand_ins::language_of(header)?)))
    else {
        return own_int64(context, log).into_iter().chain(uncompared_name(context, log)).collect();
    };
    let advice = match stand_ins::libcudacxx_name(header) {
        Some(name) => format!("under __CUDACC_RTC__, include libcu++'s <cuda/std/{name}> in its place"),
        None => "put the include behind #ifndef __CUDACC_RTC__: what the device has of it is built in".into(),
    };
    let proposal = RULE.propose(format!("NVRTC has no standard library, so no <{header}>"), advice);
    with_stand_ins(
        context,
        proposal,
        language,
        |name| language == Language::Cxx || stand_ins::language_of(name) == Some(Language::C),
        PathPosition::Last,
    )
}

/// With libcu++ first, and then without, since some installs of it are incomplete.
pub fn with_stand_ins(
    context: &Context,
    proposal: Proposal,
    language: Language,
    wanted: impl Fn(&str) -> bool,
    position: PathPosition,
) -> Vec<Proposal> {
    const OWN: &str = "used the guard's stand-ins for standard headers";
    let include = |use_libcudacxx| {
        Edit::Include(Folder::Overlay(stand_ins::overlay(use_libcudacxx, &wanted)), position)
    };
    let (code, on_path) = (context.own_code(), context.on_path(CCCL_MARKER).is_some());
    let meaning = meaning(code, language);
    let elsewhere =
        (language == Language::Cxx && !on_path).then(|| context.find_header(CCCL_MARKER)).flatten();
    let mut edits = vec![include(true)];
    if !on_path && elsewhere.is_none() {
        return vec![proposal.repair(meaning, OWN, edits)];
    }
    edits.extend(elsewhere.map(|dir| Edit::Include(toolkit_folder(context, dir), PathPosition::Last)));
    // The host's integer types have to be declared before libcu++ declares its own.
    let first = stand_ins::unshadowed("config.h");
    let is_first = context.request.options.all(PRE_INCLUDE).any(|option| option.value == first);
    if on_path && !is_first && code.toolkit_switch(LIBCUDACXX_SWITCHES).is_none() {
        edits.push(Edit::PreInclude(first));
    }
    vec![
        proposal.clone().repair(meaning.clone(), "forwarded standard headers to libcu++", edits),
        proposal.repair(meaning, OWN, vec![include(false)]),
    ]
}

fn meaning(code: &OwnCode, language: Language) -> Meaning {
    let is_lacking = |name: &&str| !code.texts_with(name).any(|text| declares(text, name));
    let tested = code.texts_with("if").find_map(|text| value_tested(text, HOST_MACROS).filter(is_lacking));
    let wide = || {
        code.uses("__int128* __uint128_t").and(code.uses(
            "is_integral* is_arithmetic* is_signed* is_unsigned* is_scalar* is_fundamental* numeric_limits",
        ))
    };
    let doubt = tested.map(|name| format!("the code tests the host's {name}, which they lack"));
    Meaning::kept_without(doubt.or_else(|| {
        (language == Language::Cxx)
            .then(wide)?
            .map(|name| format!("what {name} says of __int128 depends on the host's flags"))
    }))
}

fn has_guard_s_headers(context: &Context) -> bool {
    context.request.options.all(INCLUDE_PATH).any(|option| overlay::owns_file(option.value))
}

/// Some code declares the 64-bit types for itself under NVRTC, as `cuda_pipeline.h` does.
fn own_int64(context: &Context, log: &CompileLog) -> Option<Proposal> {
    let redeclared = log
        .errors
        .iter()
        .filter_map(|error| between(error.message, "invalid redeclaration of type name \"", "\""));
    let name = redeclared
        .into_iter()
        .find(|name| fits("int64_t uint64_t *intptr_t *intmax_t *int_least64_t *int_fast64_t", name))?;
    (has_guard_s_headers(context) && !context.request.options.0.iter().any(|entry| entry == LONG_LONG)).then(
        || {
            RULE.propose(
                format!("{name} is also declared by another header, as another type than the host's"),
                "take the integer types from <cuda/std/cstdint> alone",
            )
            .evidence(Evidence::Hunch)
            .repair(
                Meaning::Kept,
                "declared the 64-bit types as long long, as that header does",
                vec![Edit::Append(LONG_LONG.into())],
            )
        },
    )
}

fn uncompared_name(context: &Context, log: &CompileLog) -> Option<Proposal> {
    const ALL_NAMES: &str = "-DCUGUARD_ALL_OF_LIBCUDACXX";
    let name = log
        .errors
        .iter()
        .find_map(|error| between(error.message, "namespace \"std\" has no member \"", "\""))?;
    let is_forwarding = has_guard_s_headers(context) && context.on_path(CCCL_MARKER).is_some();
    (is_forwarding && !context.request.options.0.iter().any(|entry| entry == ALL_NAMES)).then(|| {
        let risk = Meaning::Assumed("its values and layout may not be the host's".into());
        RULE.propose(
            format!("the stand-ins for standard headers do not offer std::{name}"),
            format!("check the name, or use cuda::std::{name} if libcu++ has it"),
        )
        .evidence(Evidence::Likely)
        .repair(risk, "looked for it in libcu++", vec![Edit::Append(ALL_NAMES.into())])
    })
}
