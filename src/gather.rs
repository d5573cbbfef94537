//! `collect` into a B-tree sorts first, and each sort adds 7 kB to a library that must stay under 2 MB.

pub trait Gather: Iterator + Sized {
    /// Like `collect`, one item at a time.
    fn gather<C: Default + Extend<Self::Item>>(self) -> C {
        let mut all = C::default();
        all.extend(self);
        all
    }
}

impl<I: Iterator> Gather for I {}
