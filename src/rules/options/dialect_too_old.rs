use crate::{
    cuda::{compile_log::CompileLog, options::STD},
    model::{
        compiler::Tool,
        edit::{Edit, Meaning},
    },
    rules::{
        blame::is_in_toolkit,
        context::Context,
        own_code::conditions::Change,
        proposal::{Evidence, Proposal},
        rule::{EITHER_TOOL, Rule},
    },
    strings::matching::leading_number,
};

pub static RULE: Rule = Rule {
    name: "dialect-too-old",
    summary: "The C++ dialect is too old for the toolkit's own headers",
    explanation: "CCCL 3, in CUDA 13, needs C++17. Applications that pinned `-std=c++11` long ago now fail inside NVIDIA's \
        headers. NVRTC 11 with no `-std` is older still.",
    repair: Some(
        "Under NVRTC, the dialect is raised to the one that the header asks for. Under nvcc that would change \
        the host code too, so it is only explained.",
    ),
    assumed_repair: Some(
        "The same, where the application's own code tests for the dialect, and so could take another branch.",
    ),
    tools: EITHER_TOOL,
    after,
    ..Rule::BASE
};

/// The dialect in force, such as 17.
pub fn dialect(context: &Context) -> Option<u32> {
    match context.request.options.last(STD) {
        Some(option) => leading_number(option.value.strip_prefix("c++")?),
        None => context
            .compiler
            .version
            .filter(|_| context.compiler.tool == Tool::Nvrtc)
            .map(|version| if version.major < 12 { 3 } else { 17 }),
    }
}

/// The first dialect that a message names.
pub fn named_in(message: &str) -> Option<u32> {
    let lower = message.to_ascii_lowercase();
    lower
        .split("c++")
        .skip(1)
        .find_map(|rest| leading_number(rest.trim_start()))
        .filter(|dialect| (11..98).contains(dialect))
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let errors: Vec<_> = log.errors.iter().filter(|error| is_in_toolkit(error)).collect();
    if errors.is_empty() || log.missing_header().is_some() {
        return vec![];
    }
    let (wanted, evidence) = match errors.iter().find_map(|error| named_in(error.message)) {
        Some(named) => (vec![named], Evidence::Certain),
        None if is_in_toolkit(&log.errors[0]) => (vec![11, 17], Evidence::Hunch),
        None => return vec![],
    };
    let (current, options) = (dialect(context), &context.request.options);
    let proposals =
        wanted.into_iter().filter(|&wanted| current.is_none_or(|current| current < wanted)).map(|wanted| {
            let flag = format!("--std=c++{wanted}");
            let has =
                current.map_or(String::new(), |current| format!(", and the compile is in C++{current:02}"));
            let edit = options.last(STD).map_or(Edit::Append(flag.clone()), |pinned| {
                Edit::Replace(pinned.entries, Some(flag.clone()))
            });
            let proposal = RULE
                .propose(format!("the toolkit's headers need C++{wanted}{has}"), format!("pass {flag}"))
                .evidence(evidence);
            if context.compiler.tool == Tool::Nvrtc {
                proposal.repair(
                    meaning(context, current.unwrap_or(3), wanted),
                    format!("compiled with {flag}"),
                    vec![edit],
                )
            } else {
                proposal
            }
        });
    proposals.collect()
}

fn meaning(context: &Context, current: u32, wanted: u32) -> Meaning {
    let value = |dialect| match dialect {
        ..11 => 199_711,
        11 => 201_103,
        14 => 201_402,
        17 => 201_703,
        _ => 202_002,
    };
    let (code, change) =
        (context.own_code(), Change { name: "__cplusplus", asked: value(current), given: value(wanted) });
    let compared = code.texts_with(change.name).any(|text| change.turns_a_comparison(text));
    let test = code.uses("__cpp_*").or(compared.then_some(change.name));
    Meaning::kept_without(test.map(|name| format!("the code tests {name}, and so may take another branch")))
}
