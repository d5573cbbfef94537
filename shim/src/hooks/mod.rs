//! For each library, a table of its API and the hooks that stand in front of it.

#[macro_use]
mod api;
pub mod dlopen;
pub mod driver;
pub mod nvrtc;
mod stubs;
