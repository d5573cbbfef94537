use crate::{
    cuda::compile_log::{CompileLog, Error},
    model::edit::{Edit, Meaning},
    rules::{
        context::Context,
        proposal::{Evidence, Proposal},
        rule::Rule,
    },
    toolkit::packages::Package,
};

pub static RULE: Rule = Rule {
    name: "host-code",
    summary: "A toolkit header with host functions was reached",
    explanation: "NVRTC refuses any host function, even one that nothing calls. Some of Thrust's and CUB's headers have them. They \
        are reached when the application brings standard headers of its own, or includes a private header.",
    repair: Some(
        "Where the function only lacks an annotation, `-default-device` is added. That changes nothing that compiled without it.",
    ),
    after,
    ..Rule::BASE
};

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let in_toolkit = |error: &&Error| error.file().is_some_and(Package::owns_file);
    let Some(error) = log
        .errors
        .first()
        .filter(in_toolkit)
        .filter(|error| error.message.contains("not allowed in JIT mode"))
    else {
        return vec![];
    };
    let message = format!("{} holds host code, which NVRTC cannot compile", error.file().unwrap_or_default());
    let leave_out = RULE.propose(&message, "include only the toolkit's headers for device code, and put the others behind #ifndef __CUDACC_RTC__");
    let may_help = error.message.contains("default-device")
        && !context.request.options.has("device-as-default-execution-space");
    let annotated = may_help.then(|| {
        let edits = vec![Edit::Append("-default-device".into())];
        RULE.propose(&message, "pass -default-device").evidence(Evidence::Likely).repair(
            Meaning::Kept,
            "added -default-device",
            edits,
        )
    });
    annotated.into_iter().chain([leave_out.evidence(Evidence::Likely)]).collect()
}
