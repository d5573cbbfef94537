//! Reading and writing files.

pub mod digest;
pub mod disk;
pub mod mappings;
pub mod opened;
pub mod trusted;
