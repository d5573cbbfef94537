//! The content of NVRTC and its builtins. Hashing 100 MB takes longer than a compile, so it is done
//! once for each state of a file.

use std::path::{Path, PathBuf};

use super::store::Store;
use crate::{
    cache::obstacle::Obstacle,
    files::{
        digest::{file_digest, known_digest, remember_digest},
        disk::Stamp,
        opened::is_settled,
    },
    model::compiler::{CompilerInfo, LoadedNvrtc},
};

/// Also returns each file that NVRTC could take its builtins from.
pub(super) fn digest(
    store: &Store,
    nvrtc: &impl LoadedNvrtc,
    compiler: &CompilerInfo,
) -> Result<(blake3::Hash, Vec<PathBuf>), Obstacle> {
    const REPLACED: &str = "NVRTC's file has changed since it was loaded";
    let (path, stamp) = compiler.path.as_ref().zip(nvrtc.loaded_stamp()).ok_or(REPLACED)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(of_file(store, path, stamp).ok_or(REPLACED)?.as_bytes());
    let builtins = nvrtc.loaded_builtins().map_or_else(|| builtins_in_reach(compiler), |loaded| vec![loaded]);
    let digests: Option<Vec<_>> =
        builtins.iter().map(|path| of_file(store, path, Stamp::of(path)?)).collect();
    let mut digests = digests.ok_or("the builtins library cannot be read")?;
    digests.dedup();
    let [digest] = digests[..] else {
        return Err("it is not certain which builtins library NVRTC will load".into());
    };
    Ok((hasher.update(digest.as_bytes()).finalize(), builtins))
}

fn builtins_in_reach(compiler: &CompilerInfo) -> Vec<PathBuf> {
    let Some(name) = compiler.builtins_name() else { return vec![] };
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside =
        [&compiler.path, &compiler.loaded_as].into_iter().flatten().map(|file| file.with_file_name(&name));
    let mut files: Vec<_> =
        beside.chain(std::env::split_paths(&search_path).map(|folder| folder.join(&name))).collect();
    files.dedup();
    files.into_iter().filter_map(|file| file.canonicalize().ok()).collect()
}

fn of_file(store: &Store, path: &Path, stamp: Stamp) -> Option<blake3::Hash> {
    known_digest(stamp).or_else(|| {
        let label = blake3::hash(format!("{path:?}{stamp:?}").as_bytes()).to_hex();
        if let Some(digest) = store.library_digest(&label[..32]) {
            return Some(remember_digest(stamp, digest));
        }
        let settled = is_settled(&stamp);
        file_digest(path, stamp).inspect(|digest| {
            if settled {
                store.remember_library(&label[..32], *digest);
            }
        })
    })
}
