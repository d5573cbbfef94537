//! Where installs keep their libraries.

use std::path::{Path, PathBuf};

use crate::{
    files::disk::Disk,
    toolkit::{
        expand,
        layouts::{LAYOUTS, LIBRARY_FOLDERS},
    },
};

/// Wheels that bundle a copy keep it here, often renamed.
const IN_SITE_PACKAGES: [&str; 2] = ["torch/lib", "*.libs"];

pub fn library_folders(root: &Path, disk: &Disk) -> Vec<PathBuf> {
    let installs =
        LAYOUTS.iter().flat_map(|layout| expand(root, layout.base, disk)).filter(|base| base.is_dir());
    let mut folders: Vec<_> = installs
        .flat_map(|base| LIBRARY_FOLDERS.iter().flat_map(move |folder| expand(&base, folder, disk)))
        .collect();
    folders.extend(IN_SITE_PACKAGES.iter().flat_map(|place| expand(root, place, disk)));
    folders
}

/// The folders where the Python that `file` belongs to may have its wheels. `file` is a program or a library.
pub fn python_roots(file: &Path, disk: &Disk) -> Vec<PathBuf> {
    if let Some(packages) =
        file.ancestors().find(|folder| folder.ends_with("site-packages") || folder.ends_with("dist-packages"))
    {
        return vec![packages.into()];
    }
    let prefix = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let patterns =
        ["lib/python3*/site-packages", "local/lib/python3*/dist-packages", "lib/python3*/dist-packages"];
    prefix
        .into_iter()
        .flat_map(|prefix| patterns.map(|pattern| expand(prefix, pattern, disk)))
        .flatten()
        .collect()
}
