//! The files that this process has mapped.

use std::{
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The kernel's name for the first one that is `wanted`. It holds after a `chdir`, and ends in
/// ` (deleted)` once the file is replaced.
pub fn mapped_file(wanted: impl Fn(Range<usize>, &Path) -> bool) -> Option<PathBuf> {
    std::fs::read("/proc/self/maps").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let (start, end) = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let addresses = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let file = Path::new(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]));
        wanted(addresses, file).then(|| file.to_owned())
    })
}

#[test]
fn an_address_leads_to_its_file() {
    let here = an_address_leads_to_its_file as *const () as usize;
    assert_eq!(mapped_file(|addresses, _| addresses.contains(&here)), std::env::current_exe().ok());
}
