//! The slowest compiles, and the kernels that were compiled again, in bounded memory.

use std::{collections::HashMap, mem};

use cuguard_core::journal::record::given;
use serde::Serialize;

use crate::journal::read::{Line, hash_of};

const TOP: usize = 10;
/// As many as a table of 2^21 places holds, which is 36 MB.
const MAX_KERNELS: usize = 1_800_000;

#[derive(Serialize)]
pub struct Kernel {
    pub program: String,
    pub example: String,
    pub compiles: u32,
    pub seconds: f64,
    #[serde(skip)]
    key: u64,
}

#[derive(Default, Serialize)]
pub struct Kernels {
    pub slowest: Vec<Kernel>,
    pub repeated: Vec<Kernel>,
    /// There were too many kernels to remember, so `repeated` may count too few.
    pub repeated_is_partial: bool,
    #[serde(skip)]
    totals: HashMap<u64, (u32, f32)>,
}

/// A kernel's total only grows, so one that has dropped out of the list comes back when it deserves to.
fn rank(top: &mut Vec<Kernel>, record: &Line, key: u64, compiles: u32, seconds: f64) {
    match top.iter().position(|kernel| compiles > 1 && kernel.key == key) {
        Some(at) => (top[at].compiles, top[at].seconds) = (compiles, seconds),
        None if top.get(TOP - 1).is_some_and(|last| last.seconds >= seconds) => return,
        None => top.push(Kernel {
            program: record.program().into(),
            example: record.id(),
            compiles,
            seconds,
            key,
        }),
    }
    top.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    top.truncate(TOP);
}

impl Kernels {
    pub fn add(&mut self, record: &Line, seconds: f64) {
        rank(&mut self.slowest, record, 0, 1, seconds);
        // A vendor's program has no hash, so it repeats nothing.
        let Some(source) = given(&record.source_hash) else { return };
        let key =
            hash_of((source, given(&record.options).map(|options| &options.0), &record.name_expressions));
        if self.totals.len() >= MAX_KERNELS {
            self.forget_the_least();
        }
        let (compiles, total) = self.totals.entry(key).or_default();
        (*compiles, *total) = (compiles.saturating_add(1), *total + seconds as f32);
        if *compiles > 1 {
            rank(&mut self.repeated, record, key, *compiles, f64::from(*total));
        }
    }

    /// Into a new table, since one with many removed places would grow.
    fn forget_the_least(&mut self) {
        let mut repeated: Vec<_> =
            mem::take(&mut self.totals).into_iter().filter(|(_, (compiles, _))| *compiles > 1).collect();
        repeated.sort_unstable_by(|(_, (_, a)), (_, (_, b))| b.total_cmp(a));
        repeated.truncate(MAX_KERNELS / 4);
        repeated.shrink_to_fit();
        self.totals.reserve(MAX_KERNELS);
        self.totals.extend(repeated);
        self.repeated_is_partial = true;
    }
}
