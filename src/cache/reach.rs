//! Which of the program's name, the working directory and the include folders reached a compile's result.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
};

use crate::{
    cache::{
        header_read::HeaderRead,
        location::{Anchor, Location, Place, is_plain, rename},
        macros,
        macros::Macros,
        survey::Survey,
    },
    cuda::options::{DEBUG, LINE_INFO, LTO},
    model::{outcome::Outputs, request::Request},
    strings::matching::{base_name, contains},
};

/// Their outputs hold paths in a form that cannot be searched.
const OPAQUE: [&str; 3] = [LTO, "gen-opt-lto", "optix-ir"];

pub fn has_debug_information(request: &Request) -> bool {
    request.options.has(DEBUG) || request.options.has(LINE_INFO)
}

pub struct Reach {
    pub pins: BTreeSet<Anchor>,
    /// Paths that reached the log alone.
    pub in_log: Vec<(String, Place)>,
}

fn anchors(header: &HeaderRead) -> impl Iterator<Item = Anchor> {
    header.places.iter().filter_map(|place| place.0)
}

impl Reach {
    pub fn of(
        request: &Request,
        headers: &[HeaderRead],
        survey: &Survey,
        outputs: &Outputs,
        location: &Location,
    ) -> Self {
        let mut reach = Self { pins: BTreeSet::new(), in_log: vec![] };
        if has_debug_information(request) {
            reach.pins.extend(location.all_roots().chain([
                Anchor::Name,
                Anchor::Source,
                Anchor::Cwd,
                Anchor::ShellCwd,
            ]));
        } else if OPAQUE.iter().any(|option| request.options.has(option)) {
            reach.pins.extend(headers.iter().flat_map(anchors).chain([
                Anchor::Name,
                Anchor::Source,
                Anchor::Cwd,
            ]));
        } else {
            reach.through_code(&Macros::of(request, &survey.macros), headers, outputs, location);
        }
        reach.through_log(request, headers, &outputs.log, location);
        reach
    }

    fn through_code(
        &mut self,
        macros: &Macros,
        headers: &[HeaderRead],
        outputs: &Outputs,
        location: &Location,
    ) {
        let has = |needle: &str| {
            outputs.images.values().chain(&outputs.lowered_names).any(|bytes| contains(bytes, needle))
        };
        let mut searched = BTreeMap::new();
        // PTX spells a string as a list of numbers.
        let mut in_code = |needle: &str| {
            *searched.entry(OsString::from(needle)).or_insert_with(|| {
                has(needle)
                    || has(&needle.bytes().map(|byte| byte.to_string()).collect::<Vec<_>>().join(", "))
            })
        };
        if in_code(location.value(Anchor::Name)) || macros.can_spell_the_program_s_name() {
            self.pins.extend([Anchor::Name, Anchor::Source]);
        }
        if has("_INTERNAL_") || has("_GLOBAL__N_") {
            self.pins.insert(Anchor::Name);
        }
        let own_can_spell = macros.can_spell_an_own_header_s_name();
        for header in headers {
            // One search for a root answers for all of its headers.
            let root = anchors(header).find(|anchor| matches!(anchor, Anchor::Root(_)));
            if in_code(root.map_or(&header.path, |root| location.value(root)))
                || (own_can_spell && macros::is_own(&header.path))
            {
                self.pins.extend(anchors(header));
            }
        }
        if location.cwd.len() > 1
            && in_code(&format!("{}/", location.cwd))
            && self.pins.contains(&Anchor::Source)
        {
            self.pins.insert(Anchor::Cwd);
        }
    }

    fn through_log(&mut self, request: &Request, headers: &[HeaderRead], log: &[u8], location: &Location) {
        // The log quotes lines of the source, and a path in one of those must stay.
        let mut searched = BTreeMap::new();
        let mut is_quotable = |path: &str| {
            *searched.entry(OsString::from(path)).or_insert_with(|| {
                request.program.mentions(path)
                    || headers.iter().any(|header| header.text().is_none_or(|text| contains(text, path)))
            })
        };
        if contains(log, location.value(Anchor::Name)) {
            self.pins.insert(Anchor::Name);
            if location.name.starts_with('/') && is_plain(&location.name) && !is_quotable(&location.name) {
                self.in_log.push((location.name.clone(), Place(Some(Anchor::Name), String::new())));
            } else {
                self.pins.insert(Anchor::Source);
            }
        }
        for header in headers.iter().filter(|header| contains(log, base_name(&header.path))) {
            match &header.places[..] {
                [place @ Place(Some(root @ Anchor::Root(_)), _)] if !is_quotable(location.value(*root)) => {
                    self.in_log.push((header.path.clone(), place.clone()))
                }
                _ => self.pins.extend(anchors(header)),
            }
        }
        let known: Vec<_> = self.in_log.iter().map(|(path, _)| (path.as_str(), String::new())).collect();
        let rest = rename(log, &known);
        let is_left =
            |anchor: &Anchor| location.value(*anchor).len() > 1 && contains(&rest, location.value(*anchor));
        self.pins.extend(location.all_roots().chain([Anchor::Source, Anchor::Cwd]).filter(is_left));
    }
}
