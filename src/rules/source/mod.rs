//! Rules about source code that one release of the toolkit accepts and another rejects.

pub mod anonymous_struct;
pub mod cuda_atomic_moved;
mod directives;
pub mod implicit_include;
pub mod include_walk;
mod late_switches;
mod lost_fallbacks;
pub mod missing_declaration;
pub mod needs_other_cuda;
pub mod removed_api;
pub mod removed_in_13;
pub mod skipped_code;
pub mod source_dialect;
pub mod thrust_policy;
pub mod unknown_names;
