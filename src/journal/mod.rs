//! What is kept of a call, and what is said about it.

pub mod call;
pub mod capture;
pub mod console;
pub mod record;
pub mod writer;
