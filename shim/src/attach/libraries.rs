//! The libraries that the guard attaches to.

use crate::{
    elf::{objects::Object, slots::Api},
    hooks::{driver, nvrtc},
};

pub static APIS: [&Api; 2] = [&nvrtc::API, &driver::API];

/// A symbol that points outside its object has been redirected, by us or by another copy of us.
pub fn is_unattached(api: &Api, object: Object) -> bool {
    let dynamic = object.dynamic();
    api.needs.iter().all(|&function| {
        dynamic.function(api.names[function]).is_some_and(|address| object.contains(address))
    })
}
