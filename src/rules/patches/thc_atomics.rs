//! Restores what `THC/THCAtomics.cuh` brought along up to PyTorch 1.10: all of ATen, c10's CUDA streams and allocator,
//! `at::numeric_limits`, cuBLAS and cuSPARSE. Today that header holds only the atomic functions.

use std::collections::BTreeSet;

use super::{
    mended_copy,
    mending::{Mending, Symptom},
};
use crate::{
    model::overlay,
    rules::{
        own_code,
        prelude::*,
        source::{implicit_include, include_walk, skipped_code, unknown_names},
    },
    toolkit::ownership::{is_installed, is_toolkit_file},
};

const HEADER: &str = "THC/THCAtomics.cuh";
const LIMITS_HEADER: &str = "ATen/cuda/NumericLimits.cuh";
const ALWAYS_RESTORED: [&str; 3] = ["ATen/ATen.h", LIMITS_HEADER, "c10/cuda/CUDACachingAllocator.h"];
/// A machine may lack the headers of cuBLAS and cuSPARSE, so each is restored only for names that fit its patterns.
const RESTORED_IF_USED: [(&str, &str); 2] =
    [("cublas_v2.h", "cublas* CUBLAS_*"), ("cusparse.h", "cusparse* CUSPARSE_*")];
const INFINITY_NAMES: &str = "inf at::inf";
/// Older releases of `LIMITS_HEADER` have this constant, and projects that copied the rest of that header still use it.
const INFINITY_DEFINITION: &str = "namespace at { namespace { constexpr double inf = INFINITY; } }";
/// Names that are known to come from the restored headers. For any other, only a retry can tell it from a typo.
const KNOWN_NAMES: &str = "at::Tensor at::numeric_limits *::getCurrentCUDAStream C10_CUDA_CHECK";
const MAX_NAMES_SHOWN: usize = 3;

static MENDING: Mending = Mending {
    header: HEADER,
    mend,
    summary: "used a copy of THC/THCAtomics.cuh that brings those names along again",
    ..Mending::ALONE
};

/// Returns `rule`'s proposal to mend `HEADER`, if the project includes it and the log has names that it may have declared.
pub fn proposal(rule: &Rule, context: &Context, log: &CompileLog) -> Option<Proposal> {
    let torch = context.on_path(LIMITS_HEADER).filter(|_| context.is_live_call())?.path.clone();
    let names = missing_names(context, log);
    if names.is_empty() || !includes_header(context, &torch) {
        return None;
    }
    let mut lacked: Vec<_> = names.iter().map(String::as_str).collect();
    let mut advice = format!("include {} beside {HEADER}", headers_for(&lacked).join(", "));
    if any_fits(INFINITY_NAMES, &lacked) {
        advice += ", and write INFINITY for inf";
        // Where the restored header still has the constant, a second definition would be an error.
        if disk::text(&torch.join(LIMITS_HEADER))?.contains("double inf =") {
            lacked.retain(|name| !fits(INFINITY_NAMES, name));
        }
    }
    let symptom = Symptom { names: lacked, file: None };
    let edit = mended_copy::in_place_of_original(context, &MENDING, &symptom)?;

    let is_known = any_fits(KNOWN_NAMES, &symptom.names);
    let shown = names.iter().filter(|name| !is_known || fits(KNOWN_NAMES, name)).take(MAX_NAMES_SHOWN);
    let shown = shown.map(String::as_str).collect::<Vec<_>>().join(", ");
    let cause = format!("the code uses {shown}, which {HEADER} brought along only up to PyTorch 1.10");
    let places = log.errors.iter().filter_map(|error| error.place);
    let errors: Vec<_> = places.map(|(file, line)| (PathBuf::from(file), line)).collect();
    let proposal = rule
        .propose(cause, advice)
        .evidence(if is_known { Evidence::Likely } else { Evidence::Hunch })
        .proven_by(move |trial| hides_no_skipped_definition(trial, &torch, &names, &errors));
    Some(proposal.repair(Meaning::Kept, MENDING.summary, vec![edit]))
}

fn mend(text: &str, names: &[&str]) -> Option<String> {
    // The header is that of an old PyTorch, or has been mended already.
    if text.contains("<ATen/ATen.h>") {
        return None;
    }
    let mut lines: Vec<_> = headers_for(names).iter().map(|header| format!("#include {header}")).collect();
    if any_fits(INFINITY_NAMES, names) {
        lines.push(INFINITY_DEFINITION.into());
    }
    Some(format!("{text}\n{}\n", lines.join("\n")))
}

/// Returns the headers to restore for these names, each in angle brackets.
fn headers_for(names: &[&str]) -> Vec<String> {
    let used = RESTORED_IF_USED.iter().filter(|(_, patterns)| any_fits(patterns, names));
    ALWAYS_RESTORED.iter().chain(used.map(|(header, _)| header)).map(|header| format!("<{header}>")).collect()
}

fn any_fits(patterns: &str, names: &[&str]) -> bool {
    names.iter().any(|name| fits(patterns, name))
}

/// Returns the unknown names that no other repair is meant for. Code that lacks only a standard name may have been written
/// for a later PyTorch, and so must not get all of ATen.
fn missing_names(context: &Context, log: &CompileLog) -> Vec<String> {
    let standard = implicit_include::missing_in(context, log);
    let is_for_another_repair = |name: &str| {
        fits("std::* thrust::* cub::* THC* AT_CHECK CHECK_*", name)
            || standard.iter().any(|missing| missing.name == name)
    };
    let unknown = unknown_names::all_in(context, log).into_iter().map(|unknown| unknown.name);
    unknown.filter(|name| !is_for_another_repair(name)).collect()
}

/// Whether the project includes `HEADER`. Without this check, each typo in any PyTorch extension would cost a retry.
fn includes_header(context: &Context, torch: &Path) -> bool {
    let includes_it = |file: &PathBuf| {
        disk::content(file).is_some_and(|(text, _)| own_code::includes(&text).any(|(name, _)| name == HEADER))
    };
    context.request.options.has_value(PRE_INCLUDE, HEADER)
        || project_files(context, torch, &[]).iter().any(includes_it)
}

/// Returns the source, the project's files among those that were `read`, and the project's headers that they include.
fn project_files(context: &Context, torch: &Path, read: &[PathBuf]) -> Vec<PathBuf> {
    let source = context.request.program.display_name();
    let is_own = |path: &PathBuf| {
        let name = path.to_string_lossy();
        // `torch` has its links resolved, but the compiler names a header by the folder in its option.
        let is_torch = path.starts_with(torch)
            || path.parent().and_then(disk::real_path).is_some_and(|dir| dir.starts_with(torch));
        !is_torch && !is_installed(&name, &source) && !overlay::owns_file(&name) && !is_toolkit_file(path)
    };
    let on_path = |header: &str| Some(context.on_path(header)?.path.join(header)).filter(is_own);
    let mut roots: Vec<_> = read.iter().filter(|path| is_own(path)).cloned().collect();
    roots.push(PathBuf::from(&*source));
    for header in context.request.options.items(PRE_INCLUDE) {
        roots.extend(
            Some(PathBuf::from(&header)).filter(|path| disk::is_file(path)).or_else(|| on_path(&header)),
        );
    }
    include_walk::reachable(roots, on_path)
}

/// Fails if code that the preprocessor may have skipped has one of the names. The fault may then be a missing `-D`,
/// which PyTorch's name of the same spelling would hide. The first attempt's `errors` show code that was not skipped.
fn hides_no_skipped_definition(
    trial: &mut Trial,
    torch: &Path,
    names: &[String],
    errors: &[(PathBuf, u32)],
) -> Result<(), String> {
    let read = trial.attempt.headers.as_ref().ok_or("it cannot tell which headers the compiler has read")?;
    let source = PathBuf::from(&*trial.context.request.program.display_name());
    let compiled: BTreeSet<_> =
        read.iter().chain([&source]).filter_map(|path| disk::real_path(path)).collect();
    let errors: Vec<_> = errors.iter().map(|(file, line)| (disk::real_path(file), *line)).collect();
    let names: Vec<_> = names.iter().filter_map(|name| name.rsplit("::").next()).collect();
    for file in project_files(trial.context, torch, read) {
        let (text, _) = disk::content(&file).ok_or_else(|| format!("it cannot read {}", file.display()))?;
        let real = disk::real_path(&file);
        let found = if real.as_ref().is_some_and(|real| compiled.contains(real)) {
            let lines: Vec<_> = errors.iter().filter(|(at, _)| *at == real).map(|(_, line)| *line).collect();
            skipped_code::name_under_a_condition(&text, &names, &lines)
        } else {
            skipped_code::unqualified_mentions(&text, &names).first().map(|(_, name)| *name)
        };
        if let Some(name) = found {
            return Err(format!("{} may have its own {name}, which an #if has left out", file.display()));
        }
    }
    Ok(())
}
