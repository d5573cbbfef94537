use crate::{
    cuda::{compile_log::CompileLog, facts, options::ARCH, target::Target},
    model::{compiler::Tool, edit::Meaning},
    rules::{
        context::Context,
        proposal::{Evidence, Proposal},
        rule::{EITHER_TOOL, Rule},
        target::arch_too_new,
    },
    strings::matching::between,
};

pub static RULE: Rule = Rule {
    name: "target-lacks-suffix",
    summary: "An instruction needs the target's `a` or `f` form",
    explanation: "Frameworks pass the GPU's plain capability, such as `sm_90`. Instructions like `wgmma` and `tcgen05` exist only \
        under `sm_90a` or `sm_100a`, because later GPUs may lack them.",
    repair: Some(
        "NVRTC compiles for the same capability with the suffix. `f` comes first, since its cubin runs on the whole family.",
    ),
    assumed_repair: Some(
        "The same, where the code tests for the suffix, and so takes another branch with it.",
    ),
    tools: EITHER_TOOL,
    after,
    ..Rule::BASE
};

/// What the assembler refused, and for which target.
pub fn refused_instruction<'a>(log: &CompileLog<'a>) -> Option<(&'a str, Target)> {
    log.errors.iter().find_map(|error| {
        let target = Target::parse(between(error.message, "not supported on .target '", "'")?)?;
        Some((between(error.message, "'", "'")?, target))
    })
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let Some((instruction, asked)) = refused_instruction(log).filter(|(_, asked)| asked.suffix != Some('a'))
    else {
        return vec![];
    };
    let (taking, compiler, options) =
        (facts::targets_taking(instruction), context.compiler, &context.request.options);
    let forms = ['f', 'a'].map(|suffix| Target { suffix: Some(suffix), ..asked });
    let fitting = forms
        .into_iter()
        .filter(|form| *form != asked && taking.as_ref().is_none_or(|all| all.contains(form)));
    let known = fitting.filter(|form| match compiler.version {
        Some(own) => facts::releases_for(*form).is_some_and(|releases| releases.has(own)),
        None => form.suffix == Some('a') && form.introduced().is_some(),
    });
    let propose = |form: Target| {
        let proposal = RULE.propose(
            format!("{instruction} needs {form}, and the target is {asked}"),
            format!("pass -arch={form}"),
        );
        // Under nvcc the output may be for other machines, which a suffix would shut out.
        let Some(given) = options.last(ARCH).filter(|_| compiler.tool == Tool::Nvrtc) else {
            return proposal.evidence(Evidence::Likely);
        };
        let doubt = arch_too_new::suffix_test(context, asked)
            .map(|test| format!("the code tests {test}, and so takes another branch"));
        let edits = arch_too_new::retarget(options, given.value, form);
        proposal.evidence(Evidence::Likely).repair(
            Meaning::kept_without(doubt),
            format!("compiled for {form}"),
            edits,
        )
    };
    known.map(propose).collect()
}
