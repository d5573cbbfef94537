//! Starts a helper in the background. Many ranks may ask at once.

use std::{
    env,
    ffi::OsString,
    fs::{File, OpenOptions},
    io,
    io::ErrorKind,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use cuguard_core::{
    files::disk::Disk,
    helper::{
        address::Address,
        client,
        wire::{Ask, Reply},
    },
    settings::Settings,
};
use rustix::fs::{FlockOperation, OpenOptionsExt, flock};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Long enough for a script's next program to find it.
const IDLE: &str = "5s";

/// None if another still holds it when the time is up, or when it is no longer `worth_waiting` for.
pub(super) fn lock(
    address: &Address,
    name: &str,
    worth_waiting: impl Fn() -> bool,
) -> io::Result<Option<File>> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(address.folder.join(name))?;
    let started = Instant::now();
    while flock(&file, FlockOperation::NonBlockingLockExclusive) == Err(rustix::io::Errno::WOULDBLOCK) {
        if started.elapsed() > LONGEST_WAIT || !worth_waiting() {
            return Ok(None);
        }
        thread::sleep(Duration::from_millis(2));
    }
    Ok(Some(file))
}

/// `variables` are those that the settings have beyond this process's own. The helper stays while `pid` lives.
pub fn ensure_running(settings: &Settings, variables: &[(OsString, OsString)], pid: u32) -> Result<()> {
    let address = Address::of(settings).context("the helper has no folder")?;
    let register = || client::ask(settings, &Ask::StayFor { pid }, &[]).map(drop).map_err(|why| anyhow!(why));
    let is_absent = || address.connect().is_err_and(|error| error.kind() != ErrorKind::WouldBlock);
    // One that is just leaving fails the first, and is absent by the second.
    if !is_absent() && (register().is_ok() || !is_absent()) {
        return register();
    }
    let starting = lock(&address, "starting", is_absent)?;
    if starting.is_some() && is_absent() {
        spawn(variables).context("the helper cannot be started")?;
        let started = Instant::now();
        while is_absent() && started.elapsed() < LONGEST_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    }
    register()
}

fn spawn(variables: &[(OsString, OsString)]) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command
        .args(["serve", "--detached", "--idle", IDLE])
        .envs(variables.iter().cloned())
        .env_remove("LD_PRELOAD");
    // It leaves the working directory.
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
        command.envs(env::var_os(name).and_then(|path| Some((name, std::path::absolute(path).ok()?))));
    }
    // As an orphan in a session of its own, it gets neither the program's `wait` nor its Ctrl-C.
    let detach = || {
        // SAFETY: these may be called between fork and exec.
        match unsafe { (libc::setsid(), libc::fork()) } {
            (_, -1) => Err(io::Error::last_os_error()),
            (_, 0) => Ok(()),
            // SAFETY: as above.
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: `detach` allocates nothing and takes no lock.
    unsafe { command.pre_exec(detach) };
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().map(drop)
}

/// Whoever reads one of the program's pipes would wait for the helper too.
pub(super) fn let_go_of_descriptors() {
    for descriptor in Disk
        .list("/proc/self/fd".as_ref())
        .iter()
        .filter_map(|name| name.parse().ok())
        .filter(|&descriptor| descriptor > 2)
    {
        // SAFETY: this process has opened nothing of its own yet.
        unsafe { libc::close(descriptor) };
    }
}

/// An image's build step kills what it leaves behind.
pub fn wait_for_uploads(settings: &Settings) {
    let is_pending = || matches!(client::ask(settings, &Ask::Status, &[]), Ok((Reply::Status(status), _)) if status.uploads_pending > 0 && status.trouble.is_none());
    while settings.cache_remote.is_some() && is_pending() {
        thread::sleep(Duration::from_millis(20));
    }
}
