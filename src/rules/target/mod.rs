//! A GPU that the compiler does not know.

pub mod arch_too_new;
pub mod arch_too_old;
