use crate::{
    cuda::{compile_log::CompileLog, options::LTO, version::Version},
    model::{compiler::Tool, finding::Kind},
    rules::{
        context::Context,
        proposal::Proposal,
        rule::{EITHER_TOOL, Rule},
    },
    toolkit::advice,
};

pub static RULE: Rule = Rule {
    name: "lto-too-new",
    summary: "LTO-IR is newer than nvJitLink",
    explanation: "nvJitLink reads LTO-IR of its own release and earlier. The compile succeeds, and the link then fails with \
        `ERROR 4 in nvvmAddNVVMContainerToProgram`. The guard warns at the compile if an older nvJitLink is loaded by then.",
    tools: EITHER_TOOL,
    before,
    after,
    ..Rule::BASE
};

fn advice(tool: Tool, release: Option<Version>) -> String {
    match release {
        Some(release) => format!("{}, and load no older copy first", advice::for_linker(tool, release)),
        None => "upgrade nvJitLink (pip: nvidia-nvjitlink-cu12 or nvidia-nvjitlink) to at least the compiler's release".into(),
    }
}

fn before(context: &Context) -> Option<Proposal> {
    let (nvrtc, linker) = context.compiler.version.zip(context.host.nvjitlink)?;
    (linker < nvrtc && context.request.options.has(LTO)).then(|| {
        RULE.propose(
            format!("NVRTC {nvrtc} makes LTO-IR that the loaded nvJitLink {linker} may refuse"),
            advice(Tool::Nvrtc, Some(nvrtc)),
        )
        .kind(Kind::Warning)
    })
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let refused = ["in nvvmAddNVVMContainerToProgram", "may need newer version of nvJitLink"]
        .iter()
        .any(|words| log.text.contains(words));
    refused
        .then(|| {
            RULE.propose(
                "nvJitLink was given LTO-IR from a newer CUDA release",
                advice(context.compiler.tool, context.compiler.version),
            )
        })
        .into_iter()
        .collect()
}
