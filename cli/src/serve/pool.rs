//! The workers: how many there are, and what each may use.

use std::{
    env, fs, io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use cuguard_core::{
    files::trusted,
    helper::{
        wire,
        wire::{Job, Setup, Until},
    },
    settings::MAX_WORKERS,
};

use super::lock;
use crate::{library, ui};

const HEARTBEAT: Duration = Duration::from_millis(250);
/// A worker that gets no processor time for this long is stopped, or stuck on a file system.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(5);
const LONGEST_IDLE: Duration = Duration::from_secs(30);
/// A CUB kernel takes about 300 MB. A compile that needs more than this goes back to the host.
const MAX_BYTES_WHILE_COMPILING: u64 = 4 << 30;
/// NVRTC does not give all of its memory back.
const MAX_BYTES_WHILE_IDLE: u64 = 1 << 30;

struct Worker {
    setup: Setup,
    child: Child,
    line: UnixStream,
    idle_since: Instant,
    _scratch: tempfile::TempDir,
}

#[derive(Default)]
struct Workers {
    idle: Vec<Worker>,
    busy: usize,
}

pub struct Pool {
    folder: PathBuf,
    /// The helper's own limit, which comes before that of each program.
    most: Option<usize>,
    workers: Mutex<Workers>,
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
    }
}

impl Worker {
    /// It is a guarded child with an empty cache, so what it stores is just what the host would have.
    fn start(setup: &Setup, folder: &Path) -> Result<Self> {
        trusted::make_folder(folder)?;
        let (scratch, (line, other_end)) = (tempfile::tempdir_in(folder)?, UnixStream::pair()?);
        let mut command = Command::new(env::current_exe()?);
        command
            .arg("worker")
            .env_clear()
            .envs(setup.variables.iter().cloned())
            .envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.env("CUGUARD_CACHE", scratch.path()).envs([
            ("CUGUARD_MODE", "strict"),
            ("CUGUARD_LOG", "off"),
            ("LD_PRELOAD", ""),
        ]);
        // From 12.9 NVRTC would start the driver, for a cache of its own.
        command.envs([("CUDA_CACHE_DISABLE", "1"), ("CUDA_VISIBLE_DEVICES", "")]);
        library::preload(&mut command)?;
        let child =
            command.stdin(OwnedFd::from(other_end)).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        // Where memory runs out, the kernel is to take a worker and not the program.
        _ = fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
        Ok(Self { setup: setup.clone(), child, line, idle_since: Instant::now(), _scratch: scratch })
    }

    /// Its processor time in ticks, and its resident bytes.
    fn usage(&self) -> Option<(u64, u64)> {
        let status = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).ok()?;
        let field = |number: usize| {
            status.rsplit(')').next()?.split_whitespace().nth(number - 3)?.parse::<u64>().ok()
        };
        Some((field(14)? + field(15)?, field(24)? * rustix::param::page_size() as u64))
    }

    fn compile(&mut self, job: &Job, heartbeat: impl Fn() -> io::Result<()>) -> Result<Vec<u8>> {
        use rustix::event::{PollFd, PollFlags, poll};
        let mut moved = (0, Instant::now());
        // A worker that has died shows in the reply.
        _ = wire::send(Until(&self.line, Instant::now() + wire::STORE_DEADLINE), job, &[]);
        while poll(&mut [PollFd::new(&self.line, PollFlags::IN)], Some(&HEARTBEAT.try_into()?)).unwrap_or(0)
            == 0
        {
            let (ticks, bytes) = self.usage().unwrap_or_default();
            ensure!(bytes <= MAX_BYTES_WHILE_COMPILING, "it needed more than 4 GiB");
            moved = if ticks == moved.0 { moved } else { (ticks, Instant::now()) };
            ensure!(moved.1.elapsed() < LONGEST_STANDSTILL, "it stood still");
            heartbeat()?;
        }
        let Ok(((), parcel)) = wire::receive(Until(&self.line, Instant::now() + wire::STORE_DEADLINE)) else {
            thread::sleep(Duration::from_millis(20));
            bail!("it died ({})", ui::or_unknown(self.child.try_wait()?));
        };
        Ok(parcel)
    }
}

impl Pool {
    pub fn new(folder: PathBuf, most: Option<usize>) -> Self {
        // What a helper that was killed has left.
        _ = fs::remove_dir_all(&folder);
        Self { folder, most, workers: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        let workers = lock(&self.workers);
        workers.idle.len() + workers.busy
    }

    /// The worker's files, or None while all are busy.
    pub fn compile(
        &self,
        job: &Job,
        heartbeat: impl Fn() -> io::Result<()>,
    ) -> Result<Option<Vec<u8>>, String> {
        let most = job.most_workers.min(self.most.unwrap_or(MAX_WORKERS));
        let waiting = {
            let mut workers = lock(&self.workers);
            if workers.busy >= most {
                return Ok(None);
            }
            workers.busy += 1;
            workers.idle.retain_mut(|worker| matches!(worker.child.try_wait(), Ok(None)));
            let fitting = workers
                .idle
                .iter()
                .rposition(|worker| worker.setup == job.setup)
                .map(|at| workers.idle.remove(at));
            let room = most - workers.busy;
            workers.idle.truncate(room);
            fitting
        };
        let done = waiting
            .map_or_else(|| Worker::start(&job.setup, &self.folder), Ok)
            .and_then(|mut worker| Ok((worker.compile(job, heartbeat)?, worker)));
        let mut workers = lock(&self.workers);
        workers.busy -= 1;
        let (parcel, mut worker) = done.map_err(|error| {
            format!("a worker gave no answer, so the program compiled for itself: {error:#}")
        })?;
        if worker.usage().is_some_and(|(_, bytes)| bytes <= MAX_BYTES_WHILE_IDLE) {
            worker.idle_since = Instant::now();
            workers.idle.push(worker);
        }
        Ok(Some(parcel))
    }

    pub fn retire_idle(&self) {
        lock(&self.workers).idle.retain(|worker| worker.idle_since.elapsed() < LONGEST_IDLE);
    }

    pub fn retire_all(&self) {
        lock(&self.workers).idle.clear();
    }
}
