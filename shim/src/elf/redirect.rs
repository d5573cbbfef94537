//! Points a library's symbols, or its imports, at functions of ours.

use crate::elf::{
    objects::{self, Object},
    slots::MAX_FUNCTIONS,
};

/// A function's name, or its alias for one release, such as `__nvJitLinkCreate_12_4`.
#[derive(Clone, Copy, Default)]
pub struct Symbol(pub &'static str, pub Option<(u8, u8)>);

impl Symbol {
    /// It allocates nothing.
    pub fn spelled<T>(self, with: impl FnOnce(&str) -> T) -> T {
        let Self(name, Some((major, minor))) = self else { return with(self.0) };
        // Every process comes here at its start, where the code for formatting would cost two page faults.
        let digits = |number: u8| [number / 10, number % 10].map(|digit| b'0' + digit);
        let (major, padded_minor) = (digits(major), digits(minor));
        let (mut text, mut length) = ([b'_'; 64], 1);
        for part in [name.as_bytes(), &major, &padded_minor[usize::from(minor < 10)..]] {
            text[length + 1..][..part.len()].copy_from_slice(part);
            length += 1 + part.len();
        }
        with(str::from_utf8(&text[..length]).unwrap_or_default())
    }
}

#[derive(Clone, Copy, Default)]
pub struct Redirect {
    pub name: Symbol,
    pub from: usize,
    pub to: usize,
}

/// Changes the symbols for lookups to come, and then the words that are bound already. Only objects that
/// were loaded together with this one can have any.
///
/// # Safety
/// Each `to` must be fit to stand in for its `from`.
pub unsafe fn redirect(object: Object, all: &[Redirect], first_new: usize) -> bool {
    let redirects = || all.iter().filter(|redirect| redirect.from != 0);
    let dynamic = object.dynamic();
    for some in all.chunks(MAX_FUNCTIONS) {
        let (mut writes, mut count) = ([(0, 0); 2 * MAX_FUNCTIONS], 0);
        for redirect in some.iter().filter(|redirect| redirect.from != 0) {
            redirect.name.spelled(|name| {
                for (write, definition) in writes[count..]
                    .iter_mut()
                    .zip(dynamic.definitions(name).filter(|definition| definition.address == redirect.from))
                {
                    *write = (definition.value_at, redirect.to.wrapping_sub(object.base));
                    count += 1;
                }
            });
        }
        // SAFETY: the loader adds the base to a symbol's value, which gives `to`.
        if !unsafe { object.write_words(&writes[..count]) } {
            return false;
        }
    }
    objects::each_from(first_new, |user| {
        let dynamic = user.dynamic();
        for binding in dynamic.bindings() {
            let Some(bound) = user.read_word(binding.word_at).filter(|&bound| object.contains(bound)) else {
                continue;
            };
            if let Some(redirect) = redirects().find(|redirect| {
                redirect.from == bound && redirect.name.spelled(|name| dynamic.is_to(binding, name))
            }) {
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

#[test]
fn an_alias_is_spelled_as_nvjitlink_exports_it() {
    let spelled = |release| Symbol("nvJitLinkCreate", release).spelled(str::to_owned);
    assert_eq!(spelled(None), "nvJitLinkCreate");
    assert_eq!(spelled(Some((12, 0))), "__nvJitLinkCreate_12_0");
    assert_eq!(spelled(Some((13, 10))), "__nvJitLinkCreate_13_10");
}
