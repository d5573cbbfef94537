use crate::{
    cuda::{compile_log::CompileLog, version::Version},
    model::edit::{Edit, Meaning},
    rules::{
        blame::is_in_toolkit,
        context::Context,
        proposal::{Evidence, Proposal},
        rule::Rule,
    },
    strings::matching::fits,
    toolkit::{CCCL_MARKER, version::of_cccl},
};

pub static RULE: Rule = Rule {
    name: "int128",
    summary: "128-bit integers need a flag that nvcc does not",
    explanation: "NVRTC accepts `__int128` only with `--device-int128`. Before CCCL 3, libcu++ does not notice that flag, so its \
        traits deny that the type is an integer until `__SIZEOF_INT128__` is defined.",
    repair: Some("The flag is added."),
    assumed_repair: Some(
        "`__SIZEOF_INT128__` is defined too, where the code may ask such a libcu++ about the type. Any header can test that macro.",
    ),
    after,
    ..Rule::BASE
};

const FLAG: &str = "--device-int128";
const MACRO: &str = "-D__SIZEOF_INT128__=16";
const RISK: &str = "any header that tests __SIZEOF_INT128__ then takes another branch";

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let options = &context.request.options;
    let is_defined = options.all("define-macro").any(|option| option.value.starts_with("__SIZEOF_INT128__"));
    let is_blind = || {
        let cccl = context.on_path(CCCL_MARKER).map(|dir| of_cccl(&dir.path, context.disk));
        !is_defined && cccl.is_some_and(|version| version < Some(Version::new(3, 0)))
    };
    let is_refused = log.saying("128-bit integer type").is_some()
        || log.undeclared().any(|name| fits("__int128* __uint128_t", name));
    if is_refused && !options.has("device-int128") {
        let proposal = RULE.propose(
            format!("the code uses 128-bit integers, which NVRTC takes only with {FLAG}"),
            format!("pass {FLAG}"),
        );
        let proposal = proposal.evidence(Evidence::Likely);
        let asks = is_blind() && context.own_code().uses("is_integral* is_arithmetic* is_signed* is_unsigned* is_scalar* is_fundamental* numeric_limits").is_some();
        return vec![match asks {
            true => proposal.repair(
                Meaning::Assumed(RISK.into()),
                format!("added {FLAG} and {MACRO}"),
                [FLAG, MACRO].map(|option| Edit::Append(option.into())).into(),
            ),
            false => proposal.repair(Meaning::Kept, format!("added {FLAG}"), vec![Edit::Append(FLAG.into())]),
        }];
    }
    let in_a_trait = log.errors.first().is_some_and(|error| {
        let lines = || log.details(error).chain([error.message]);
        let is_trait = fits("static* incomplete*", error.message) || is_in_toolkit(error);
        is_trait
            && lines().any(|line| line.contains("int128"))
            && (is_in_toolkit(error) || lines().any(|line| line.contains("std::")))
    });
    if !in_a_trait || !(is_blind() || context.compiler.path.is_none()) {
        return vec![];
    }
    let proposal = RULE.propose(
        "libcu++ before CCCL 3 takes __int128 for an integer only where __SIZEOF_INT128__ is defined, and NVRTC does not define it",
        format!("pass {MACRO} beside {FLAG}, or use CUDA 13"),
    );
    vec![proposal.evidence(Evidence::Likely).repair(
        Meaning::Assumed(RISK.into()),
        format!("added {MACRO}"),
        vec![Edit::Append(MACRO.into())],
    )]
}
