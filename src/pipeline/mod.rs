//! Each guarded call from its start to its outcome.

pub mod compile;
pub mod link;
