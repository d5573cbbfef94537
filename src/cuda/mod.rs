//! What NVIDIA's things look like.

pub mod compile_log;
pub mod defines;
pub mod image;
pub mod options;
pub mod target;
pub mod version;
