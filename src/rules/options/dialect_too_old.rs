use crate::{
    cuda::{compile_log::CompileLog, options::STD},
    model::{compiler::Tool, edit::Edit, overlay},
    rules::{
        context::Context,
        proposal::{Evidence, Proposal},
        rule::{EITHER_TOOL, Rule},
    },
    strings::matching::leading_number,
    toolkit::packages::Package,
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
    let in_toolkit = |file: &str| Package::owns_file(file) || overlay::owns_file(file);
    let errors: Vec<_> = log.errors.iter().filter(|error| error.file().is_some_and(in_toolkit)).collect();
    if errors.is_empty() || log.missing_header().is_some() {
        return vec![];
    }
    let (wanted, evidence) = match errors.iter().find_map(|error| named_in(error.message)) {
        Some(named) => (vec![named], Evidence::Certain),
        None => (vec![11, 17], Evidence::Hunch),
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
                proposal.repair(format!("compiled with {flag}"), vec![edit])
            } else {
                proposal
            }
        });
    proposals.collect()
}
