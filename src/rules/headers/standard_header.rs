use crate::{
    cuda::compile_log::CompileLog,
    model::edit::{Edit, Folder, PathPosition},
    rules::{
        context::Context,
        proposal::Proposal,
        rule::Rule,
        stand_ins::{self, Language},
    },
    toolkit::CCCL_MARKER,
};

pub static RULE: Rule = Rule {
    name: "standard-header",
    summary: "A standard header that NVRTC lacks",
    explanation: "NVRTC has no C or C++ library. Yet fixed-width integers, sizes, limits, math constants and type traits mean \
        on the device exactly what they mean on the host.",
    repair: Some(
        "Stand-ins go last on the include path. They forward to libcu++ where it is present, and are otherwise small \
        headers of the guard's own.",
    ),
    after,
    ..Rule::BASE
};

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let Some((header, language)) =
        log.missing_header().and_then(|header| Some((header, stand_ins::language_of(header)?)))
    else {
        return vec![];
    };
    let advice = match stand_ins::libcudacxx_name(header) {
        Some(name) => format!("under __CUDACC_RTC__, include libcu++'s <cuda/std/{name}> in its place"),
        None => "put the include behind #ifndef __CUDACC_RTC__: what the device has of it is built in".into(),
    };
    let proposal = RULE.propose(format!("NVRTC has no standard library, so no <{header}>"), advice);
    with_stand_ins(context, proposal, language == Language::Cxx, PathPosition::Last)
}

/// With libcu++ first, and then without, since some installs of it are incomplete.
pub fn with_stand_ins(
    context: &Context,
    proposal: Proposal,
    with_cxx: bool,
    place: PathPosition,
) -> Vec<Proposal> {
    let include =
        |use_libcudacxx| Edit::Include(Folder::Overlay(stand_ins::overlay(with_cxx, use_libcudacxx)), place);
    let on_path = context.on_path(CCCL_MARKER).is_some();
    let elsewhere = (with_cxx && !on_path).then(|| context.find_header(CCCL_MARKER)).flatten();
    let mut edits = vec![include(true)];
    edits.extend(elsewhere.map(|dir| Edit::Include(Folder::Existing(dir.clone()), PathPosition::Last)));
    const OWN: &str = "used the guard's stand-ins for standard headers";
    if !on_path && elsewhere.is_none() {
        return vec![proposal.repair(OWN, edits)];
    }
    vec![
        proposal.clone().repair("forwarded standard headers to libcu++", edits),
        proposal.repair(OWN, vec![include(false)]),
    ]
}
