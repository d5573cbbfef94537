//! Known defects of headers. Each is a `Patch`: a row that says how a log shows the defect and how the header's text is
//! mended. `mended_copy` then puts the mended text in the header's place, in the same way for every row.

pub mod glibc;
mod mended_copy;
mod mending;
mod patch;
pub mod pybind11;
mod thc_atomics;
pub mod thrust;
pub mod torch;
