//! What a tier of the cache offers.

use std::{io, io::ErrorKind};

use crate::{
    cache::{
        envelope::{FileKind, Name},
        manifest::Manifest,
    },
    files::parts,
    helper::{
        client,
        wire::{Ask, Reply},
    },
    settings::Settings,
};

/// It moves sealed files and checks nothing. Whoever reads one opens it.
pub trait Storage {
    fn get(&self, name: &Name) -> io::Result<Option<Vec<u8>>>;
    fn put(&self, name: &Name, sealed: &[u8]) -> io::Result<()>;

    /// Like `put`, but a manifest keeps the variants that are there.
    fn add(&self, name: &Name, sealed: &[u8]) -> io::Result<()> {
        let older = if name.kind == FileKind::Manifest { self.get(name)? } else { None };
        match older.and_then(|older| Manifest::open(name, &older).zip(Manifest::open(name, sealed))) {
            Some((older, newer)) => self.put(name, &newer.followed_by(older).seal(name)?),
            None => self.put(name, sealed),
        }
    }
}

/// The remote tier, as the host reaches it.
pub struct ThroughHelper<'a>(pub &'a Settings);

impl Storage for ThroughHelper<'_> {
    fn get(&self, name: &Name) -> io::Result<Option<Vec<u8>>> {
        let (reply, body) =
            client::ask(self.0, &Ask::Get { name: name.as_str().into() }, &[]).map_err(io::Error::other)?;
        Ok(matches!(reply, Reply::Found).then_some(body))
    }

    /// It returns once the helper has the bytes.
    fn put(&self, name: &Name, sealed: &[u8]) -> io::Result<()> {
        client::ask(self.0, &Ask::Put { name: name.as_str().into() }, sealed)
            .map(drop)
            .map_err(io::Error::other)
    }

    /// The helper merges manifests, behind the caller's back.
    fn add(&self, name: &Name, sealed: &[u8]) -> io::Result<()> {
        self.put(name, sealed)
    }
}

/// A worker's answer: names and files in turn.
pub struct Parcel(pub Vec<u8>);

impl Storage for Parcel {
    fn get(&self, name: &Name) -> io::Result<Option<Vec<u8>>> {
        let parts: Vec<_> = parts::split(&self.0).collect();
        Ok(parts.chunks_exact(2).find(|pair| pair[0] == name.as_str().as_bytes()).map(|pair| pair[1].into()))
    }

    fn put(&self, _: &Name, _: &[u8]) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
