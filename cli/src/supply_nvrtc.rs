//! Offers an NVRTC under the names that programs guess.

use std::{
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use cuguard_core::{
    files::{disk::Disk, trusted},
    settings::Settings,
};

/// Links to NVRTC under the names that programs guess, and to its builtins, which it seeks beside the link.
pub fn folder_of_names(nvrtc: &Path, settings: &Settings) -> Result<PathBuf> {
    let home = nvrtc.parent().context("NVRTC is in no folder")?;
    let siblings = Disk.list_fitting(home, "libnvrtc-builtins*");
    let file_name = nvrtc.file_name().unwrap_or_default().to_string_lossy();
    let release = file_name.split_once(".so").map_or("", |(_, release)| release);
    let guesses = release
        .match_indices('.')
        .map(|(dot, _)| &release[..dot])
        .chain([release])
        .map(|release| (format!("libnvrtc.so{release}"), nvrtc.to_owned()));
    let links: Vec<_> =
        guesses.chain(siblings.into_iter().map(|name| (name.clone(), home.join(name)))).collect();
    let name = format!("names-{}", &blake3::hash(nvrtc.as_os_str().as_encoded_bytes()).to_hex()[..16]);
    let made = trusted::in_own_folder(&settings.own_folders, |own| {
        let folder = trusted::subfolder(own, &name)?;
        for (name, target) in &links {
            symlink(target, folder.join(name)).or_else(|error| {
                if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(folder)
    });
    made.map_err(|why| anyhow!(why))
}
