//! Being a good guest: `errno`, signals, stderr and `fork`.

pub mod errno;
pub mod fork;
pub mod signals;
pub mod start;
pub mod stderr;
