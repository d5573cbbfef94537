//! The loaded objects, their symbol tables, and how to point those elsewhere.

pub mod dynamic;
pub mod objects;
pub mod redirect;
pub mod slots;
