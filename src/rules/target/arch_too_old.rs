//! Explains a target that the compiler no longer supports, and takes it out of nvcc's list of targets.

use std::collections::BTreeMap;

use crate::rules::{
    prelude::*,
    target::{
        arch_too_new::rejected,
        dropped_targets::{NewList, is_dropped, is_supported, lost_gpus, new_lists},
        target_list::{Code, CodeKind, TargetList},
    },
    tools::ptxas_target::{self, Rejection},
};

pub static RULE: Rule = Rule {
    name: "arch-too-old",
    summary: "The GPU is older than the compiler supports",
    explanation: "CUDA 12 dropped Kepler, and CUDA 13 dropped Maxwell, Pascal and Volta. Only an older compiler makes code for \
        those GPUs. Many packages list them by default, beside the GPU that you have.",
    example: Example {
        message: "nvcc fatal   : Unsupported gpu architecture 'sm_61'",
        fix: "Leave the target out of `TORCH_CUDA_ARCH_LIST` or `CMAKE_CUDA_ARCHITECTURES`. To run on that GPU, use CUDA 12.9 or \
        earlier, and the framework's build for it.",
    },
    repair: Some(
        "nvcc's dropped targets are left out of a list that has others, and the finding names the GPUs that are lost. If they had \
        the only PTX that later GPUs run, the highest listed target without `a` or `f` gets PTX. If all have a suffix, the highest \
        gets PTX of its plain form, where the code compiles for that. A lower target gets PTX too, if a GPU between two \
        listed targets would be lost.",
    ),
    assumed_repair: Some(
        "Where no other target is listed, or a newer GPU's code is made from a dropped target, as in `arch=compute_60,code=sm_80`, \
        the target is raised to the oldest that nvcc has. Code for targets before 70 may rely on a warp's threads running in step.",
    ),
    tools: COMPILERS,
    after,
    ..Rule::BASE
};

/// From Volta on, the threads of a warp are scheduled independently.
const FIRST_WITHOUT_LOCKSTEP: u32 = 70;

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    match ptxas_target::rejection(context, log) {
        Some(Rejection::TooOld { message, advice }) => return vec![RULE.propose(message, advice)],
        Some(Rejection::TooNew { .. }) => return vec![],
        None => {}
    }
    let Some((text, asked)) = rejected(context, log).or_else(|| rejected_lto(log)) else { return vec![] };
    let Some(last) = asked.last_supported_by() else { return vec![] };
    let oldest = context.compiler.archs.iter().min();
    if oldest.is_some_and(|&oldest| oldest <= asked.capability) {
        return vec![];
    }
    let is_nvcc = context.compiler.tool == Tool::Nvcc;
    if is_nvcc && let Some(proposals) = for_list(context, log, asked) {
        return proposals;
    }
    let floor = oldest.map_or(String::new(), |oldest| format!(": it has nothing below sm_{oldest}"));
    let mut advice = older_cuda(context, last);
    if is_nvcc {
        advice = format!(
            "leave {text} out of the build's targets, which TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES often sets; \
            to run on that GPU, {advice}"
        );
    }
    vec![
        RULE.propose(
            format!("{} no longer supports {text}{floor}", context.compiler.name_and_path()),
            advice,
        ),
    ]
}

fn rejected_lto<'a>(log: &CompileLog<'a>) -> Option<(&'a str, Target)> {
    let text =
        log.errors.iter().find_map(|error| between(error.message, "Unsupported gpu architecture '", "'"))?;
    Some((text, Code::parse(text)?.target))
}

fn older_cuda(context: &Context, last: Version) -> String {
    let command = advice::for_compiler(context.compiler.tool, last);
    format!("use CUDA {last} or earlier, and the framework's build for it: {command}")
}

/// Returns None if nvcc's list of targets is unknown, or does not explain why nvcc rejected `asked`.
fn for_list(context: &Context, log: &CompileLog, asked: Target) -> Option<Vec<Proposal>> {
    let old = if context.is_live_call() {
        TargetList::of(&context.request.options)
    } else {
        TargetList::in_log(log.text)
    }?;
    let newest_needed = old.targets().filter_map(Target::introduced).max()?;
    // Where nvcc's release is unknown, take the first that both rejects this target and knows all the others.
    let likely_release =
        || facts::releases().find(|&release| is_dropped(asked, release) && release >= newest_needed);
    let release = context.compiler.version.or_else(likely_release)?;
    let dropped: Vec<_> = old.targets().filter(|&target| is_dropped(target, release)).collect();
    if !dropped.iter().any(|target| target.capability == asked.capability) {
        return None;
    }
    let last_with_all = dropped.iter().filter_map(|target| target.last_supported_by()).min()?;
    let names = names_of(&dropped);
    let propose = |new: NewList| {
        let mut message = format!("{} no longer supports {names}", context.compiler.name_and_path());
        let lost = lost_gpus(&old, &new.list, release);
        if !lost.is_empty() {
            let lost: Vec<_> = lost.iter().copied().map(dotted).collect();
            message += &format!(", so GPUs of compute capability {} are lost", lost.join(", "));
        }
        let mut advice = how_to_list(&new.list, &names);
        if let Some(&gpu) = lost.iter().find(|&&gpu| is_supported(gpu, release)) {
            advice +=
                &format!("; this nvcc still supports {}, so add that target to keep its GPUs", dotted(gpu));
        }
        if let Some(oldest) = new.raised_to {
            let newest = new.list.targets().map(|target| target.capability).fold(oldest.capability, Ord::max);
            advice += &format!("; for a GPU newer than {}, list that GPU too", dotted(newest));
        }
        if context.compiler.version.is_none() {
            advice += &later_drops(&new.list).unwrap_or_default();
        }
        if newest_needed <= last_with_all {
            advice += &format!("; to keep the old GPUs, {}", older_cuda(context, last_with_all));
        }
        let (meaning, summary) = describe(&new, &dropped);
        let proposal = RULE.propose(message, advice);
        if context.is_live_call() {
            proposal.repair(meaning, summary, old.edits_to(&new.list))
        } else {
            proposal
        }
    };
    Some(new_lists(&old, release).into_iter().map(propose).collect())
}

/// Warns of the targets in an advised list that a later release has dropped, since the user may have that release.
fn later_drops(list: &TargetList) -> Option<String> {
    let dropped_by = |release| Vec::from_iter(list.targets().filter(|&target| is_dropped(target, release)));
    let release = facts::releases().find(|&release| !dropped_by(release).is_empty())?;
    Some(format!("; CUDA {release} and later have dropped {} too", names_of(&dropped_by(release))))
}

fn describe(new: &NewList, dropped: &[Target]) -> (Meaning, String) {
    let names = names_of(dropped);
    let ptx = match &new.added_ptx[..] {
        [] => String::new(),
        added => format!(", and with PTX of {} for newer GPUs", names_of(added)),
    };
    let Some(oldest) = new.raised_to else {
        return (Meaning::Kept, format!("compiled without {names}{ptx}"));
    };
    let loses_lockstep = oldest.capability >= FIRST_WITHOUT_LOCKSTEP
        && dropped.iter().any(|target| target.capability < FIRST_WITHOUT_LOCKSTEP);
    let risk = if loses_lockstep {
        "the code may rely on a warp's threads running in step, which they no longer do"
    } else {
        "the code may take other branches for that target"
    };
    (Meaning::Assumed(risk.into()), format!("compiled for {oldest} in place of {names}{ptx}"))
}

fn names_of(targets: &[Target]) -> String {
    let names: BTreeMap<_, _> =
        targets.iter().map(|target| (target.capability, target.to_string())).collect();
    Vec::from_iter(names.into_values()).join(", ")
}

/// Writes a compute capability as PyTorch and NVIDIA's list of GPUs do, such as `8.6`.
fn dotted(capability: u32) -> String {
    format!("{}.{}", capability / 10, capability % 10)
}

/// Says how to give the build this list, in the words of PyTorch and of CMake.
fn how_to_list(list: &TargetList, dropped_names: &str) -> String {
    if list.keyword.is_some() {
        return format!(
            "remove {dropped_names} from TORCH_CUDA_ARCH_LIST, CMAKE_CUDA_ARCHITECTURES or the build's own flags"
        );
    }
    let mut kinds_by_target: BTreeMap<_, Vec<CodeKind>> = BTreeMap::new();
    for Code { kind, target } in list.codes() {
        kinds_by_target.entry((target.capability, target.suffix)).or_default().push(kind);
    }
    let (mut torch, mut cmake) = (vec![], vec![]);
    for ((capability, suffix), kinds) in kinds_by_target {
        let (torch_ending, cmake_ending) = if !kinds.contains(&CodeKind::Ptx) {
            ("", "-real")
        } else if kinds.iter().all(|&kind| kind == CodeKind::Ptx) {
            ("+PTX", "-virtual")
        } else {
            ("+PTX", "")
        };
        let suffix = String::from_iter(suffix);
        torch.push(format!("{}{suffix}{torch_ending}", dotted(capability)));
        cmake.push(format!("{capability}{suffix}{cmake_ending}"));
    }
    format!(
        "set TORCH_CUDA_ARCH_LIST=\"{}\" for a PyTorch extension, or pass -DCMAKE_CUDA_ARCHITECTURES=\"{}\" to CMake; \
        if the build writes its own -gencode or -arch flags, change those",
        torch.join(";"),
        cmake.join(";")
    )
}
