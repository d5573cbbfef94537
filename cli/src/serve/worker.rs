//! A worker: it compiles one job after another under the guard, and hands back what the guard has stored.

use std::{
    env, fs, io,
    os::unix::{ffi::OsStrExt, net::UnixStream},
    process::ExitCode,
};

use anyhow::{Context, Result};
use cuguard_core::{
    cache::folder::CacheFolder,
    files::parts,
    helper::{wire, wire::Job},
};
use rustix::fd::AsFd;

use crate::child;

pub fn main() -> Result<ExitCode> {
    let line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let scratch =
        CacheFolder::at(&crate::settings().cache.clone().context("only the helper starts a worker")?);
    while let Ok((job, _)) = wire::receive::<Job>(&line) {
        // Whatever fails here leaves no entry, and the host then compiles for itself.
        _ = compile(&job);
        let mut files = vec![];
        for path in scratch.files() {
            files.extend([path.file_name().unwrap_or_default().as_bytes().to_vec(), fs::read(&path)?]);
            fs::remove_file(path)?;
        }
        wire::send(&line, &(), &parts::join(files.iter().map(Vec::as_slice)))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn compile(job: &Job) -> Result<()> {
    env::set_current_dir(&job.cwd)?;
    // SAFETY: this process has one thread.
    unsafe { env::set_var("PWD", &job.shell_cwd) };
    child::nvrtc::load(&job.setup.builtins)?;
    child::nvrtc::compile(&job.setup.nvrtc, &job.request, false, false).map(drop)
}
