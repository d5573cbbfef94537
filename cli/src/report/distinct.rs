//! Counts different values exactly up to a limit, and beyond it from a sample of their hashes.

use std::{collections::HashSet, mem};

const MAX_COUNTED: usize = 900_000;

#[derive(Default)]
pub struct Distinct {
    sample: HashSet<u64>,
    halvings: u32,
}

impl Distinct {
    pub fn add(&mut self, hash: u64) {
        if self.sample.len() >= MAX_COUNTED {
            self.halvings += 1;
            self.sample = mem::take(&mut self.sample)
                .into_iter()
                .filter(|hash| hash.trailing_zeros() >= self.halvings)
                .collect();
        }
        if hash.trailing_zeros() >= self.halvings {
            self.sample.insert(hash);
        }
    }

    pub fn count(&self) -> usize {
        self.sample.len() << self.halvings
    }
}
