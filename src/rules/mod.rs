//! One file per fault. Rules only look and answer; the engine acts on their answers.

mod context;

mod arch_too_new;
mod arch_too_old;
mod builtins_missing;
mod cccl_header_renamed;
mod cuda_atomic_moved;
mod debug_broken_module;
mod dialect_too_old;
pub mod grouped_digits;
pub mod header_mismatch;
mod host_header;
mod jitify_guards;
pub mod locale;
mod lto_too_new;
mod missing_declaration;
mod missing_header;
mod numeric_option;
mod nv_target;
mod nvcc_option;
pub mod ptx_too_new;
mod repeated_option;
mod shadowed_header;
mod source_dialect;
mod standard_header;
mod system_header;
mod thrust_const_scan;
mod umbrella_header;
pub mod wrong_gpu;

pub use context::{Context, IncludeDir, Scene};

use crate::{
    compile_log::CompileLog,
    compiler::Tool,
    finding::{Evidence, Lead},
    options::PRE_INCLUDE,
    request::Request,
    settings::same_word,
};

/// In the order in which their repairs are tried.
pub static ALL: &[&Rule] = &[
    &locale::RULE,
    &jitify_guards::RULE,
    &grouped_digits::RULE,
    &builtins_missing::RULE,
    &numeric_option::RULE,
    &nvcc_option::RULE,
    &repeated_option::RULE,
    &arch_too_new::RULE,
    &arch_too_old::RULE,
    &umbrella_header::RULE,
    &system_header::RULE,
    &host_header::RULE,
    &standard_header::RULE,
    &header_mismatch::RULE,
    &shadowed_header::RULE,
    &cccl_header_renamed::RULE,
    &missing_header::RULE,
    &nv_target::RULE,
    &dialect_too_old::RULE,
    &source_dialect::RULE,
    &cuda_atomic_moved::RULE,
    &missing_declaration::RULE,
    &debug_broken_module::RULE,
    &thrust_const_scan::RULE,
    &lto_too_new::RULE,
    &ptx_too_new::RULE,
    &wrong_gpu::RULE,
    #[cfg(feature = "panicking-rule")]
    &Rule { name: "panicking-rule", after: |_, _| panic!("a rule went wrong"), ..Rule::BASE },
];

pub struct Rule {
    /// Public: it appears in journals and in `CUGUARD_DISABLE`.
    pub name: &'static str,
    pub summary: &'static str,
    /// The fault and its cause, for the reference.
    pub explanation: &'static str,
    /// What the guard does about it, where it does more than explain.
    pub repair: Option<&'static str>,
    pub tools: &'static [Tool],
    /// Asked ahead of every compile, so it must be cheap.
    pub before: fn(&Context) -> Option<Lead>,
    /// Asked after a failure. Several leads are alternatives, the best first.
    pub after: fn(&Context, &CompileLog) -> Vec<Lead>,
}

impl Rule {
    const BASE: Self = Self {
        name: "",
        summary: "",
        explanation: "",
        repair: None,
        tools: &[Tool::Nvrtc],
        before: |_| None,
        after: |_, _| vec![],
    };

    pub fn lead(&self, message: impl Into<String>, advice: impl Into<String>) -> Lead {
        Lead::new(self.name, message, advice)
    }
}

const EITHER_TOOL: &[Tool] = &[Tool::Nvrtc, Tool::Nvcc];

pub fn named(name: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| same_word(rule.name, name))
}

fn active<'a>(context: &'a Context) -> impl Iterator<Item = &'static Rule> + 'a {
    ALL.iter()
        .copied()
        .filter(|rule| context.settings.allows(rule) && rule.tools.contains(&context.compiler.tool))
}

pub fn before(context: &Context) -> Vec<Lead> {
    active(context).filter_map(|rule| (rule.before)(context)).collect()
}

/// A fault that is certain and has no repair ends the matter: what later rules see in the log follows from it.
pub fn after(context: &Context, log: &CompileLog) -> Vec<Lead> {
    let mut leads = vec![];
    for rule in active(context) {
        leads.extend((rule.after)(context, log));
        if leads.last().is_some_and(|lead| lead.evidence == Evidence::Certain && lead.repair.is_none()) {
            break;
        }
    }
    leads
}

/// Jitify fails compiles on purpose, and reads from the log which header to load next.
pub fn is_jitify_probe(request: &Request, log: &CompileLog) -> bool {
    log.missing_header().is_some()
        && request.options.all(PRE_INCLUDE).any(|option| option.value.ends_with("jitify_preinclude.h"))
}
