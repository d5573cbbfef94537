use std::path::PathBuf;

use cuguard_core::rules::policy::Policy;

use crate::{os::start, runtime::report};

/// Read at first use, so that a program can still set them before it loads NVRTC.
pub fn settings() -> &'static Policy {
    // It never blocks, so a fork cannot catch it half done.
    static SETTINGS: once_cell::race::OnceBox<Policy> = once_cell::race::OnceBox::new();
    if let Some(settings) = SETTINGS.get() {
        return settings;
    }
    // The hook belongs to this library's own copy of std. `shielded` does the talking.
    std::panic::set_hook(Box::new(|_| ()));
    let folder = start::folder().or_else(|| std::env::current_dir().ok()).unwrap_or(PathBuf::from("/"));
    let settings = SETTINGS.get_or_init(|| {
        Box::new(Policy::read(std::env::vars_os().filter(|_| !start::is_privileged()), &folder))
    });
    settings.complaints.iter().for_each(|complaint| report::warn(complaint));
    settings
}
