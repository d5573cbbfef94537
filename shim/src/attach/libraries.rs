//! The libraries that the guard attaches to.

use crate::{
    elf::{dynamic::Dynamic, objects::Object, slots::Api},
    hooks::{driver, nvjitlink, nvrtc},
};

pub static APIS: [&Api; 3] = [&nvrtc::API, &driver::API, &nvjitlink::API];

/// A symbol that points outside its object has been redirected, by us or by another copy of us.
pub fn is_unattached(api: &Api, object: Object, dynamic: &Dynamic<Object>) -> bool {
    api.needs
        .iter()
        .all(|&function| api.find(dynamic, function).is_some_and(|address| object.contains(address)))
}
