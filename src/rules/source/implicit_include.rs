//! Includes the headers of the standard library, Thrust and CUB that another header used to bring in.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    cuda::facts::declared::{self, LibraryName},
    cxx::Directive,
    rules::{
        options::dialect_too_old::dialect,
        own_code::{self, OwnCode},
        prelude::*,
        source::{
            include_walk, late_switches,
            unknown_names::{self, UnknownName},
        },
    },
    toolkit::ownership::is_installed,
};

pub static RULE: Rule = Rule {
    name: "implicit-include",
    summary: "A name of the standard library, Thrust or CUB is used without its header",
    explanation: "Code relies on one header to bring in another, and this release's does not. g++ 13 stopped bringing in \
        `<cstdint>`, CUB stopped bringing in `<cfloat>` after CUDA 12.4, and Thrust 2 no longer brings in its algorithms. \
        `cuguard explain` also names the header for a file that g++ compiled without nvcc, which the guard cannot repair.",
    example: Example {
        message: "nvcc -c k.cu\nk.cu(3): error: identifier \"FLT_MAX\" is undefined",
        fix: "Include `<cfloat>`.",
    },
    repair: Some(
        "All the headers that the errors call for are included first. If that fails, or comes before a macro that those \
        headers test, they are included after the source's opening includes.",
    ),
    assumed_repair: Some(
        "The same, where the code has its own definition of the name, sets a macro that the headers test and would miss, \
        or has an `#ifndef` fallback whose value differs from the headers'.",
    ),
    tools: NVCC,
    reads_any_pasted_log: true,
    after,
    ..Rule::BASE
};

/// The rule that reports a failure in which only Thrust's execution policies are missing.
pub const THRUST_POLICY: &str = "thrust-policy";

/// The dialect of nvcc and g++ without `-std`.
const DEFAULT_DIALECT: u32 = 17;

/// A name that the code lacks, and its header.
#[derive(Clone)]
pub struct Missing {
    /// The name as the code spells it.
    pub name: String,
    pub header: String,
    is_certain: bool,
}

impl Missing {
    pub fn is_thrust_policy(&self) -> bool {
        fits("thrust::device thrust::host thrust::seq", &self.name)
    }
}

fn after(context: &Context, log: &CompileLog) -> Vec<Proposal> {
    let mut missing = missing_in(context, log);
    if !context.compiler.tool.has_host_compiler() {
        // A log that shows no tool may be NVRTC's, which has other remedies for the standard library.
        let may_be_nvcc = context.known_tool().is_none();
        missing.retain(|missing| may_be_nvcc && fits("thrust::* cub::*", &missing.name));
    }
    if context.settings.disables(THRUST_POLICY) {
        missing.retain(|missing| !missing.is_thrust_policy());
    }
    if missing.iter().all(Missing::is_thrust_policy) { vec![] } else { proposals(&RULE, context, missing) }
}

/// Returns the names in the log's errors for which the table has a header.
pub fn missing_in(context: &Context, log: &CompileLog) -> Vec<Missing> {
    let included: BTreeSet<_> =
        own_code::includes(&context.request.program.source).map(|(header, _)| header).collect();
    let mut missing: Vec<_> = unknown_names::all_in(context, log)
        .into_iter()
        .filter_map(|unknown| look_up(context, log, unknown))
        .filter(|missing| missing.is_certain || !included.contains(&missing.header))
        .filter(|missing| !context.request.options.has_value(PRE_INCLUDE, &missing.header))
        .collect();
    // Only a retry can show that an uncertain name was missing.
    if context.is_pasted_log() {
        missing.retain(|missing| missing.is_certain);
    }
    missing
}

fn look_up(context: &Context, log: &CompileLog, unknown: UnknownName) -> Option<Missing> {
    let UnknownName { mut name, mut is_certain } = unknown;
    let release = context.headers_in_use().map(|headers| headers.version).or(context.compiler.version);
    let in_table = |name: &str| declared::look_up(name, release);
    if let Some(standard) = name.strip_prefix("cuda::").filter(|rest| rest.starts_with("std::")) {
        let header = in_table(standard)?.header;
        let is_there = advice::libcudacxx_has(release, header);
        return is_there.then(|| Missing { header: format!("cuda/std/{header}"), name, is_certain });
    }
    // The table has `std::chrono` and `cub::DeviceScan`, and not their members.
    if let Some((second_scope, _)) = name.match_indices("::").nth(1) {
        name.truncate(second_scope);
    }
    // The name may be one that a `using namespace` was to find, or a variable that the author forgot to declare.
    let through_using = || {
        let namespaces = ["std", "thrust", "cub"].into_iter().filter(|_| context.is_live_call());
        let mut found = namespaces.filter_map(|space| Some((space, in_table(&format!("{space}::{name}"))?)));
        found.find(|(space, _)| {
            context.own_code().lines_near("using namespace").any(|line| opens(&line, space))
        })
    };
    let LibraryName { header, dialect: first_dialect } = match in_table(&name) {
        Some(found) => found,
        None => {
            is_certain = false;
            through_using()?.1
        }
    };
    let is_too_new = first_dialect > dialect(context).filter(|&given| given < 98).unwrap_or(DEFAULT_DIALECT)
        || log.text.contains(&format!("{name}’ is only available from"))
        || log.text.contains(&format!("{name}' is only available from"));
    (!is_too_new).then(|| Missing { name, header: header.into(), is_certain })
}

fn opens(line: &cxx::LogicalLine, namespace: &str) -> bool {
    line.0.windows(3).any(|words| words[0].is("using") && words[1].is("namespace") && words[2].is(namespace))
}

/// Returns `rule`'s proposals to include the headers of all these names: first of all, or else after the source's
/// opening includes.
pub fn proposals(rule: &Rule, context: &Context, missing: Vec<Missing>) -> Vec<Proposal> {
    let mut first_names = BTreeMap::new();
    for Missing { name, header, .. } in &missing {
        first_names.entry(header.clone()).or_insert(name.as_str());
    }
    let headers: Vec<_> = first_names.keys().cloned().collect();
    let listed = headers.iter().map(|header| format!("<{header}>")).collect::<Vec<_>>().join(", ");
    let names = first_names.into_values().collect::<Vec<_>>().join(", ");
    let cause = match headers.len() {
        1 => format!("{names} is used, but {listed} is not included"),
        _ => format!("{names} are used, but {listed} are not included"),
    };
    let is_certain = missing.iter().any(|missing| missing.is_certain);
    let proposal = rule
        .propose(cause, format!("include {listed} in the file that has the error"))
        .evidence(if is_certain { Evidence::Likely } else { Evidence::Hunch });
    // NVRTC gets only advice, because Thrust's headers hold host code that NVRTC cannot compile.
    if !context.compiler.tool.has_host_compiler() {
        return vec![proposal];
    }
    let proposal = proposal
        .proven_by(move |trial| has_no_other_meaning(trial, &missing))
        .proven_by(late_switches::proof(context, headers.clone()));
    let first = headers.iter().cloned().map(Edit::PreInclude).collect();
    let mut proposals = vec![proposal.clone().repair(Meaning::Kept, format!("included {listed}"), first)];
    // The second place helps only where a macro configures the headers. Do not spend a compile on it for a hunch.
    if let Some(anchor) = last_opening_include(context).filter(|_| is_certain) {
        let summary = format!("included {listed} after <{anchor}>");
        proposals.push(proposal.repair(Meaning::Kept, summary, vec![include_after(anchor, &headers)]));
        // Where the code wraps Thrust or CUB in a namespace, as PyTorch's cub.cuh does, a header that comes first gives
        // errors that look like the author's, and those end the search.
        if ["_WRAPPED_NAMESPACE", "_NS_PREFIX", "ATen/cuda/cub"]
            .iter()
            .any(|sign| context.request.program.mentions(sign))
        {
            proposals.reverse();
        }
    }
    proposals
}

/// Returns the last header that the source includes before its first line of code, outside any `#if`. A header beside
/// the source does not count, since no folder on the include path can stand in for it.
fn last_opening_include(context: &Context) -> Option<String> {
    let program = &context.request.program;
    let source = PathBuf::from(&*program.display_name());
    let mut depth = 0;
    let mut last = None;
    for line in cxx::lines(&program.source) {
        match line.directive() {
            None => break,
            Some(Directive::Other { name: "if" | "ifdef" | "ifndef", .. }) => depth += 1,
            Some(Directive::Other { name: "endif", .. }) => depth -= 1,
            Some(Directive::Include { header, is_quoted }) if depth == 0 => {
                let header = str::from_utf8(header).ok()?;
                let is_beside = is_quoted && disk::is_file(&source.with_file_name("").join(header));
                if !is_beside && !header.starts_with('/') && !header.contains("..") {
                    last = Some(header.to_owned());
                }
            }
            Some(_) => {}
        }
    }
    last
}

/// Returns the edit that makes the source's own include of `anchor` bring in `headers` after it.
fn include_after(anchor: String, headers: &[String]) -> Edit {
    let includes: String = headers.iter().map(|header| format!("#include <{header}>\n")).collect();
    let text = format!("#include_next <{anchor}>\n#if __INCLUDE_LEVEL__ == 1\n{includes}#endif\n");
    Edit::Include(Folder::Overlay(Overlay::new([(anchor, text)])), PathPosition::First)
}

/// Fails if the project defines one of the names itself, further down, in another scope or under an `#if`. The
/// system's headers and installed Python packages, such as PyTorch, are not the project.
fn has_no_other_meaning(trial: &mut Trial, missing: &[Missing]) -> Result<(), String> {
    let read = trial.attempt.headers.as_ref().ok_or("it cannot tell which headers the compiler has read")?;
    let source = trial.context.request.program.display_name();
    let own: Vec<_> =
        read.iter().filter(|path| !is_installed(&path.to_string_lossy(), &source)).cloned().collect();
    let code = OwnCode::of(trial.context.request, Some(&include_walk::reachable(own, |_| None)));
    let is_defined = |name: &str| match name.split_once("::") {
        Some((namespace, member)) => {
            let extends = |line: cxx::LogicalLine| {
                !opens(&line, namespace)
                    && line.0.windows(2).any(|words| words[0].is("namespace") && words[1].is(namespace))
            };
            let extends_it = |text: &[u8]| cxx::lines(text).any(extends);
            let mut texts = code.texts().into_iter().filter(|text| contains(text, member));
            code.defines(member) && texts.any(extends_it)
        }
        // A name such as `uint32_t` states its meaning, and libraries such as GLM repeat it in their own namespace.
        None if fits("int*_t uint*_t", name) => !code.definitions(name).is_empty(),
        None => !code.definitions(name).is_empty() || code.defines(name) || code.has_variable(name),
    };
    match missing.iter().find(|missing| is_defined(&missing.name)) {
        Some(Missing { name, .. }) => {
            Err(format!("the code has a {name} of its own, further down, in another scope or under an #if"))
        }
        None => Ok(()),
    }
}
