//! The local folder and the remote store, as one.

use std::{io, path::PathBuf};

use crate::{
    cache::{
        envelope,
        envelope::Name,
        folder::CacheFolder,
        obstacle::Obstacle,
        storage::{Storage, ThroughHelper},
    },
    model::outcome::Tier,
    settings::Settings,
};

/// Names and sealed bytes. What another file refers to comes before that file.
pub type Files = Vec<(Name, Vec<u8>)>;

pub struct Tiers<'a> {
    pub local: CacheFolder,
    settings: &'a Settings,
}

impl<'a> Tiers<'a> {
    /// None where no cache is wanted. With only a remote one, the local tier is in the guard's own folder.
    pub fn open(settings: &'a Settings) -> Option<Result<Self, Obstacle>> {
        let top = match &settings.cache {
            None if settings.cache_remote.is_none() => return None,
            None => CacheFolder::usual_place(settings),
            Some(top) => Ok(top.clone()),
        };
        let open = |top: PathBuf| {
            CacheFolder::open(&top, settings.cache_mode, settings.cache_size)
                .map_err(|error| Obstacle::Folder(top, error))
        };
        Some(
            top.map_err(|why| Obstacle::Folder("its usual place".into(), io::Error::other(why)))
                .and_then(open)
                .map(|local| Self { local, settings }),
        )
    }

    /// `find` returns its answer, and the files that gave it.
    pub fn find_local<T>(
        &self,
        find: impl FnOnce(&dyn Storage) -> io::Result<Option<(T, Files)>>,
    ) -> Option<(T, Tier)> {
        let (found, files) = find(&self.local).ok()??;
        files.iter().for_each(|(name, _)| self.local.mark_used(name));
        Some((found, Tier::Local))
    }

    /// What it finds is kept in the local tier.
    pub fn find_remote<T>(
        &self,
        warnings: &mut Vec<String>,
        find: impl FnOnce(&dyn Storage) -> io::Result<Option<(T, Files)>>,
    ) -> Option<(T, Tier)> {
        self.settings.cache_remote.as_ref()?;
        let (found, files) =
            find(&ThroughHelper(self.settings)).map_err(|error| warnings.push(error.to_string())).ok()??;
        _ = self.store_locally(&files).map_err(|obstacle| obstacle.reason(warnings));
        Some((found, Tier::Remote))
    }

    pub fn check_writable(&self) -> Result<(), Obstacle> {
        if self.local.is_writable() { Ok(()) } else { Err("the cache is read-only".into()) }
    }

    fn store_locally(&self, files: &Files) -> Result<(), Obstacle> {
        self.check_writable()?;
        if !self.local.has_room_for(files.iter().map(|(_, sealed)| sealed.len())) {
            return Err("it is too large for CUGUARD_CACHE_SIZE".into());
        }
        files
            .iter()
            .try_for_each(|(name, sealed)| self.local.add(name, sealed))
            .map_err(|error| Obstacle::Folder(self.local.top.clone(), error))
    }

    pub fn store(&self, files: &Files, warnings: &mut Vec<String>) -> Result<(), Obstacle> {
        self.check_writable()?;
        if self.settings.cache_remote.is_some() {
            let uploaded =
                files.iter().try_for_each(|(name, sealed)| ThroughHelper(self.settings).add(name, sealed));
            warnings.extend(uploaded.err().map(|error| error.to_string()));
        }
        self.store_locally(files)
    }
}

pub fn seal(name: Name, content: &[u8]) -> Result<(Name, Vec<u8>), &'static str> {
    (content.len() < envelope::MAX_BYTES)
        .then(|| name.seal(content))
        .map(|sealed| (name, sealed))
        .ok_or("its outputs are larger than 256 MiB")
}
