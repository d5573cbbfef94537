//! Points a library's symbols, or its imports, at functions of ours.

use crate::elf::{
    objects::{self, Object},
    slots::MAX_FUNCTIONS,
};

#[derive(Clone, Copy, Default)]
pub struct Redirect {
    pub name: &'static str,
    pub from: usize,
    pub to: usize,
}

/// Changes the symbols for lookups to come, and then the words that are bound already. Only objects that
/// were loaded together with this one can have any.
///
/// # Safety
/// Each `to` must be fit to stand in for its `from`.
pub unsafe fn redirect(object: Object, redirects: &[Redirect], first_new: usize) -> bool {
    let redirects = || redirects.iter().filter(|redirect| redirect.from != 0);
    let dynamic = object.dynamic();
    let (mut writes, mut count) = ([(0, 0); 2 * MAX_FUNCTIONS], 0);
    for redirect in redirects() {
        for (write, definition) in writes[count..]
            .iter_mut()
            .zip(dynamic.definitions(redirect.name).filter(|definition| definition.address == redirect.from))
        {
            *write = (definition.value_at, redirect.to.wrapping_sub(object.base));
            count += 1;
        }
    }
    // SAFETY: the loader adds the base to a symbol's value, which gives `to`.
    if !unsafe { object.write_words(&writes[..count]) } {
        return false;
    }
    objects::each_from(first_new, |user| {
        let dynamic = user.dynamic();
        for binding in dynamic.bindings() {
            let Some(bound) = user.read_word(binding.word_at).filter(|&bound| object.contains(bound)) else {
                continue;
            };
            if let Some(redirect) =
                redirects().find(|redirect| redirect.from == bound && dynamic.is_to(binding, redirect.name))
            {
                // SAFETY: the word holds `from`.
                unsafe { user.write_words(&[(binding.word_at, redirect.to)]) };
            }
        }
    });
    true
}

/// Sends the calls that one library makes to these functions to ours. Says whether it makes any, and all now go to ours.
///
/// # Safety
/// Each address must be fit to stand in for the function of that name.
pub unsafe fn replace_imports(address_in_library: usize, replacements: &[(&str, usize)]) -> bool {
    let replace_in = |library: Object| {
        let dynamic = library.dynamic();
        let imports = dynamic.bindings().filter_map(|binding| {
            Some((binding.word_at, replacements.iter().find(|(name, _)| dynamic.is_to(binding, name))?.1))
        });
        // SAFETY: the caller's promise.
        imports
            .map(|write| unsafe { library.write_words(&[write]) })
            .reduce(|all, this| all && this)
            .unwrap_or(false)
    };
    objects::find(|object| object.contains(address_in_library).then(|| replace_in(object))).unwrap_or(false)
}
