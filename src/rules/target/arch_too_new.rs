use crate::{
    cuda::{
        assembly::Assembly,
        compile_log::CompileLog,
        facts,
        options::{ARCH, DEBUG, LTO, Options},
        ptx::first_idle_kernel,
        target::Target,
        version::Version,
    },
    model::edit::{Edit, Meaning},
    rules::{
        context::Context,
        own_code::conditions::Change,
        proposal::Proposal,
        rule::{EITHER_TOOL, Rule},
    },
    strings::matching::between,
    toolkit::advice,
};

pub static RULE: Rule = Rule {
    name: "arch-too-new",
    summary: "The GPU is newer than the compiler",
    explanation: "Frameworks pass the GPU's own compute capability, and a compiler that is older than the GPU rejects it.",
    repair: Some(
        "NVRTC compiles for the best target that it has and that the GPU runs: a cubin of the same major version, or else PTX. \
        For a caller that asked for a cubin, the driver then makes one, where a context is current. With a driver but no \
        context, the cubin calls give the PTX. With no driver they fail, and the log says why. Options for the assembler are \
        applied, or named as lost. Target 101 is compiled as 110, its name from CUDA 13 on.",
    ),
    assumed_repair: Some(
        "The same, where the code can tell: it tests for a suffix that is dropped, it has statements for the GPU and no `#else`, \
        or a kernel comes out empty. `sm_860` is compiled as `sm_86`.",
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
        let advice = "run cuguard explain on a log that shows the -arch option, or cuguard doctor, to learn which release knows this GPU";
        let unnamed = log.saying(REJECTION).filter(|_| !options.has(ARCH));
        return unnamed
            .map(|_| RULE.propose("NVRTC does not know the GPU architecture that it was asked for", advice))
            .into_iter()
            .collect();
    };
    if !asked.is_plausible() {
        return vec![mistyped(context, text, asked)];
    }
    if asked.last_supported_by().is_some() {
        return vec![];
    }
    let nearest = asked.nearest(&compiler.archs).filter(|_| log.saying(REJECTION).is_some());
    let (message, advice) = if asked.capability == 101 && compiler.version >= Some(Version::new(13, 0)) {
        (": CUDA 13 renamed target 101 to 110", format!("pass -arch={}", Target { capability: 110, ..asked }))
    } else {
        (
            "",
            asked.introduced().map_or("use a newer CUDA release".into(), |first| {
                format!(
                    "use the compiler of CUDA {first} or later: {}",
                    advice::for_compiler(compiler.tool, first.max(facts::oldest_release()))
                )
            }),
        )
    };
    let proposal =
        RULE.propose(format!("{} does not know {text}{message}", compiler.name_and_path()), advice);
    let Some(nearest) = nearest else { return vec![proposal] };
    let mut edits = retarget(options, text, nearest);
    let assembled_later = asked.real && !nearest.real && !options.has(LTO) && !options.has("optix-ir");
    edits.extend(
        assembled_later.then(|| Edit::AssembleLater(Assembly::new(RULE.name, asked.capability, options))),
    );
    let how = if nearest.real {
        "which runs on that GPU too"
    } else {
        "as PTX that the driver compiles for that GPU"
    };
    vec![proposal.repair(meaning(context, asked, nearest), format!("compiled for {nearest}, {how}"), edits)]
}

pub fn retarget(options: &Options, text: &str, target: Target) -> Vec<Edit> {
    let given = options.all(ARCH).filter(|option| option.value == text);
    given.map(|option| Edit::Replace(option.entries, Some(format!("--gpu-architecture={target}")))).collect()
}

fn mistyped(context: &Context, text: &str, asked: Target) -> Proposal {
    let message = format!("no GPU has the compute capability of {text}");
    // The form of `__CUDA_ARCH__`, with one zero more.
    let meant = Target { capability: asked.capability / 10, ..asked };
    if !asked.capability.is_multiple_of(10) || !meant.is_plausible() {
        return RULE.propose(message, "pass the GPU's major and minor number, such as -arch=sm_86 for 8.6");
    }
    let edits = retarget(&context.request.options, text, meant);
    let risk = Meaning::Assumed("another target may have been meant".into());
    RULE.propose(format!("{message}, which looks like a slip for {meant}"), format!("pass -arch={meant}"))
        .repair(risk, format!("compiled for {meant}"), edits)
}

fn meaning(context: &Context, asked: Target, given: Target) -> Meaning {
    let (code, options) = (context.own_code(), &context.request.options);
    let changed = (asked.capability, asked.suffix) != (given.capability, given.suffix);
    if let Some(test) = suffix_test(context, asked).filter(|_| asked.suffix.is_some() && changed) {
        return Meaning::Assumed(format!("the code tests {test}, and so can tell that from {asked}"));
    }
    let change = Change { name: "__CUDA_ARCH__", asked: asked.capability * 10, given: given.capability * 10 };
    // Only optimized PTX shows whether a kernel came out empty.
    let is_opaque = options.has(DEBUG) || options.has(LTO) || options.has("optix-ir");
    if code
        .texts_with(change.name)
        .any(|text| if is_opaque { change.turns_a_comparison(text) } else { change.leaves_code_out(text) })
    {
        return Meaning::Assumed(format!("the code has a part for {asked} that {given} leaves out"));
    }
    if asked.real && !given.real && options.all("ptxas-options").any(|option| option.value.contains("fmad")) {
        return Meaning::Assumed("the assembler's choice of fused multiply-add is lost".into());
    }
    if code.uses("__CUDA_ARCH* __CUDA_MINIMUM_ARCH__ NV_PROVIDES_SM_* NV_IS_EXACTLY_SM_*").is_none() {
        return Meaning::Kept;
    }
    Meaning::KeptUnless(|ptx| {
        first_idle_kernel(ptx).map(|name| format!("the kernel {name} then comes out empty"))
    })
}

/// A macro with which the code can tell whether the target has a suffix.
pub fn suffix_test<'a>(context: &'a Context, asked: Target) -> Option<&'a str> {
    let suffix_tests = format!(
        "__CUDA_ARCH_FEAT_SM{0}* NV_HAS_FEATURE_SM_{0}* __CUDA_ARCH_HAS_FEATURE__ __CUDA_ARCH_SPECIFIC__ __CUDA_ARCH_FAMILY_SPECIFIC__",
        asked.capability
    );
    context.own_code().uses(&suffix_tests)
}
