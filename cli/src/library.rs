//! Where libcuguard.so is, and how a command gets it.

use std::{
    ffi::{OsStr, OsString},
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, ensure};
use cuguard_core::{files::disk::Disk, toolkit::expand};

use crate::ui;

const NAME: &str = "libcuguard.so";
/// From the folder above the command: a tarball, `pip install --target`, and pip's other schemes.
const PLACES: [&str; 3] = ["lib", "cuguard", "lib*/python3*/*-packages/cuguard"];

pub fn path() -> Result<PathBuf> {
    let command = std::env::current_exe()?;
    let (beside, prefix) =
        (command.with_file_name(NAME), command.ancestors().nth(2).unwrap_or(Path::new("/")));
    let installed =
        PLACES.iter().flat_map(|place| expand(prefix, place, &Disk)).map(|folder| folder.join(NAME));
    // One prefix can serve several Pythons, and the last install also wrote the command.
    let newest = installed
        .filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file)))
        .max()
        .map(|(_, file)| file);
    let found = Some(beside).filter(|file| file.is_file()).or(newest);
    Ok(found
        .with_context(|| format!("{NAME} is neither beside {} nor in its install", command.display()))?
        .canonicalize()?)
}

pub fn print_path() -> Result<ExitCode> {
    ui::stdout().write_all(&[path()?.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// What the command will see in a variable.
fn value_for(command: &Command, name: &str) -> OsString {
    let chosen =
        command.get_envs().find(|(key, _)| *key == name).map(|(_, value)| value.map(OsStr::to_owned));
    chosen.unwrap_or_else(|| std::env::var_os(name)).unwrap_or_default()
}

fn joined(first: &OsStr, second: &OsStr) -> OsString {
    [first, second].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}

pub fn search_first(command: &mut Command, folder: &Path) {
    command.env("LD_LIBRARY_PATH", joined(folder.as_os_str(), &value_for(command, "LD_LIBRARY_PATH")));
}

/// After the preloads that are there, since sanitizers insist on coming first.
pub fn preload(command: &mut Command) -> Result<()> {
    let (mut library, earlier) = (path()?, value_for(command, "LD_PRELOAD"));
    let text = library.to_string_lossy().into_owned();
    ensure!(!text.contains([':', ';']), "the loader cannot take a path with ':' or ';' in it: {text}");
    if earlier.to_string_lossy().split([':', ' ']).any(|entry| entry == text) {
        return Ok(());
    }
    // LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not.
    if let Some(folder) = library.parent().filter(|_| text.contains(' ')) {
        search_first(command, folder);
        library = NAME.into();
    }
    command.env("LD_PRELOAD", joined(&earlier, library.as_os_str()));
    Ok(())
}
