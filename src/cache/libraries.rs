//! The content of NVRTC, its builtins and nvJitLink. Hashing 100 MB takes longer than a compile, so it is done
//! once for each state of a file, where the file system can tell one state from the next.

use std::path::{Path, PathBuf};

use crate::{
    cache::folder::CacheFolder,
    files::{
        digest::{file_digest, known_digest, remember_digest},
        disk::Stamp,
    },
    model::compiler::{CompilerInfo, LoadedNvrtc},
};

pub struct Libraries {
    pub digest: blake3::Hash,
    /// Each file that NVRTC could take its builtins from.
    pub builtins: Vec<PathBuf>,
    /// Whether one is loaded already.
    pub has_builtins: bool,
}

pub fn of_nvrtc(
    folder: Option<&CacheFolder>,
    nvrtc: &impl LoadedNvrtc,
    compiler: &CompilerInfo,
) -> Result<Libraries, &'static str> {
    const REPLACED: &str = "NVRTC's file has changed since it was loaded";
    let (path, stamp) = compiler.path.as_ref().zip(nvrtc.loaded_stamp()).ok_or(REPLACED)?;
    let mut hasher = blake3::Hasher::new();
    hasher.update(of_file(folder, path, stamp).ok_or(REPLACED)?.as_bytes());

    let loaded = nvrtc.loaded_builtins();
    let has_builtins = loaded.is_some();
    let builtins = loaded.map_or_else(|| builtins_in_reach(compiler), |loaded| vec![loaded]);
    let digests: Option<Vec<_>> =
        builtins.iter().map(|path| of_file(folder, path, Stamp::of(path)?)).collect();
    let mut digests = digests.ok_or("the builtins library cannot be read")?;
    digests.dedup();
    let [digest] = digests[..] else {
        return Err("it is not certain which builtins library NVRTC will load");
    };
    Ok(Libraries { digest: hasher.update(digest.as_bytes()).finalize(), builtins, has_builtins })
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

pub fn of_file(folder: Option<&CacheFolder>, path: &Path, stamp: Stamp) -> Option<blake3::Hash> {
    known_digest(stamp).or_else(|| {
        let Some(folder) = folder.filter(|_| stamp.vouches_for_content(path)) else {
            return file_digest(path, stamp);
        };
        let label = blake3::hash(format!("{path:?}{stamp:?}").as_bytes()).to_hex();
        match folder.library_digest(&label[..32]) {
            Some(digest) => Some(remember_digest(stamp, digest)),
            None => file_digest(path, stamp).inspect(|digest| folder.remember_library(&label[..32], *digest)),
        }
    })
}
