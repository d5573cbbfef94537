//! Reading and writing files.

pub mod disk;
pub mod mappings;
pub mod opened;
pub mod trusted;
