//! For each library, a table of its API and the hooks that stand in front of it.

#[macro_use]
mod api;
mod c_text;
pub mod dlopen;
pub mod driver;
pub mod nvjitlink;
pub mod nvrtc;
mod stubs;
