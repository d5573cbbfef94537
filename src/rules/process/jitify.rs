//! The compiles that Jitify fails on purpose.

use crate::{
    cuda::{compile_log::CompileLog, options::PRE_INCLUDE},
    model::request::Request,
};

/// Jitify fails compiles on purpose, and reads from the log which header to load next.
pub fn is_deliberate_failure(request: &Request, log: &CompileLog) -> bool {
    log.missing_header().is_some()
        && request.options.all(PRE_INCLUDE).any(|option| option.value.ends_with("jitify_preinclude.h"))
}
