use crate::{
    cuda::{
        compile_log::CompileLog,
        options::{ARCH, LTO},
        target::{Target, last_supported_by},
    },
    model::edit::Edit,
    rules::{
        context::Context,
        proposal::Proposal,
        rule::{EITHER_TOOL, Rule},
    },
    strings::matching::between,
};

pub static RULE: Rule = Rule {
    name: "arch-too-new",
    summary: "The GPU is newer than the compiler",
    explanation: "Frameworks pass the GPU's own compute capability, and a compiler that is older than the GPU rejects it.",
    repair: Some(
        "NVRTC compiles for the best target that it has and that the GPU runs: a cubin of the same major version, or \
        else PTX, which the driver compiles when it loads it. A caller that asks for the cubin then gets that PTX, which the \
        driver's load calls accept too.",
    ),
    tools: EITHER_TOOL,
    after,
    ..Rule::BASE
};

const REJECTION: &str = "invalid value for --gpu-architecture";

/// The target that the compiler refused.
pub fn rejected<'a>(context: &'a Context, log: &CompileLog<'a>) -> Option<(&'a str, Target)> {
    let by_nvcc = log.errors.iter().find_map(|error| {
        between(error.message, "Unsupported gpu architecture '", "'").or(between(
            error.message,
            "Value '",
            "' is not defined for option 'gpu-",
        ))
    });
    let text = by_nvcc.or_else(|| {
        log.saying(REJECTION).and(context.request.options.last(ARCH)).map(|option| option.value)
    })?;
    Some((text, Target::parse(text)?))
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let (compiler, options) = (context.compiler, &context.request.options);
    let Some((text, asked)) = rejected(context, log) else {
        let advice = "load an NVRTC that knows this GPU: sm_90 needs 11.8, sm_100 and sm_120 need 12.8, and 13 has nothing below sm_75";
        let unnamed = log.saying(REJECTION).filter(|_| !options.has(ARCH));
        return unnamed
            .map(|_| RULE.propose("NVRTC does not know the GPU architecture that it was asked for", advice))
            .into_iter()
            .collect();
    };
    if last_supported_by(asked.capability).is_some() {
        return vec![];
    }
    let advice = asked.introduced().map_or("use a newer CUDA release".into(), |first| {
        format!("use the compiler of CUDA {first} or later")
    });
    let mut message = format!("{} does not know {text}", compiler.name_and_path());
    let (Some(nearest), Some(_)) = (asked.nearest(&compiler.archs), log.saying(REJECTION)) else {
        return vec![RULE.propose(message, advice)];
    };
    if asked.specific {
        message += &format!("; code that is only for {text} is left out of a compile for {nearest}");
    }
    let given = options.all(ARCH).filter(|option| option.value == text);
    let mut edits: Vec<_> = given
        .map(|option| Edit::Replace(option.entries, Some(format!("--gpu-architecture={nearest}"))))
        .collect();
    if asked.real && !nearest.real && !options.has(LTO) {
        edits.push(Edit::PtxAsCubin);
    }
    let how = if nearest.real {
        "which runs on that GPU too"
    } else {
        "as PTX that the driver compiles for that GPU"
    };
    vec![RULE.propose(message, advice).repair(format!("compiled for {nearest}, {how}"), edits)]
}
