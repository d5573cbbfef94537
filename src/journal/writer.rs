//! One process's file of records.

use std::{
    ffi::OsString,
    fs::{self, File, OpenOptions},
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{
    files::trusted,
    journal::record::{self, Record},
};

/// Those of torchrun, Open MPI, PMIx, MPICH, MVAPICH and Slurm. The innermost launcher comes first.
const RANK_VARIABLES: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];

#[derive(Clone, Debug)]
pub struct Process {
    host: String,
    pid: u32,
    process: String,
    rank: Option<u32>,
}

impl Process {
    pub fn this_one(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let pid = std::process::id();
        Self {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            pid,
            // A forked child has its parent's random state, but neither its pid nor its moment.
            process: format!("{:016x}", RandomState::new().hash_one((pid, SystemTime::now()))),
            rank: RANK_VARIABLES.iter().find_map(|name| variable(name)?.to_str()?.trim().parse().ok()),
        }
    }
}

/// It keeps no descriptor, since the host may close any and reuse its number.
pub struct Journal {
    process: Process,
    path: PathBuf,
    size_cap: u64,
}

impl Journal {
    pub fn new(folder: &Path, size_cap: u64, process: Process) -> Self {
        let host: String = process.host.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '-').collect();
        let path = folder.join(format!("{host}-{}-{}.jsonl", process.pid, process.process));
        Self { process, path, size_cap }
    }

    pub fn is_this_process_s(&self) -> bool {
        self.process.pid == std::process::id()
    }

    pub fn append(&mut self, time: SystemTime, record: Record) -> io::Result<()> {
        let time = humantime::format_rfc3339_micros(time.max(SystemTime::UNIX_EPOCH)).to_string();
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        let mut line = Vec::with_capacity(2048);
        let Process { host, pid, process, rank } = &self.process;
        let (host, process) = (Some(host.into()), process.into());
        serde_json::to_writer(
            &mut line,
            &Record {
                format: record::FORMAT,
                time: time.into(),
                host,
                pid: *pid,
                process,
                rank: Some(*rank),
                thread,
                ..record
            },
        )?;
        line.push(b'\n');
        let (mut file, mut length) = self.open()?;
        // The file and its predecessor share the cap.
        if length > 0 && length + line.len() as u64 > self.size_cap / 2 {
            fs::rename(&self.path, self.path.with_extension("old.jsonl"))?;
            (file, length) = self.open()?;
        }
        // Half a line would also spoil the next record.
        file.write_all(&line).inspect_err(|_| _ = file.set_len(length))
    }

    fn open(&self) -> io::Result<(File, u64)> {
        use rustix::fs::OFlags;
        let mut options = OpenOptions::new();
        options
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
        let mut file = match (options.open(&self.path), self.path.parent()) {
            (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
                trusted::make_folder(folder)?;
                options.open(&self.path)?
            }
            (opened, _) => opened?,
        };
        // In the place of a closed stdout or stderr, it would receive what other threads print.
        if file.as_raw_fd() < 3 {
            file = file.try_clone()?;
        }
        let length = file.metadata()?.len();
        Ok((file, length))
    }
}
