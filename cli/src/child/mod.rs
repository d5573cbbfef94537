//! NVIDIA's libraries are only ever loaded in a child process: versions clash, and a broken one can crash.

pub mod gpu;
pub mod nvrtc;

use std::{
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Result, anyhow};
use cuguard_core::{
    cuda::version::Version,
    model::{compiler::CompilerInfo, request::Request},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with `Nvrtc`.
    Describe(PathBuf),
    /// Answered with `ChildCompile`.
    Compile { library: PathBuf, request: Request, load_builtins: bool, launch: bool },
    /// Answered with `Version`.
    Linker(PathBuf),
    /// Answered with `Option<gpu::Driver>`.
    Driver,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Nvrtc {
    pub version: Version,
    pub archs: Vec<u32>,
    pub bundles_headers: bool,
}

impl Nvrtc {
    pub fn at(library: &Path) -> Result<Self> {
        ask(&mut command()?, &Task::Describe(library.into()))
    }

    pub fn info(&self, library: &Path) -> CompilerInfo {
        CompilerInfo {
            version: Some(self.version),
            path: Some(library.into()),
            archs: self.archs.clone(),
            bundles_headers: self.bundles_headers,
            ..CompilerInfo::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ChildCompile {
    pub result: i32,
    pub log: String,
    pub ptx_hash: Option<String>,
    /// What the probe kernel wrote, where it was to be launched.
    pub launched: Option<Result<Vec<f32>, String>>,
}

/// A child with no guard in it, even if this process has one.
pub fn command() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("child").env("CUGUARD_MODE", "off").env("CUDA_CACHE_DISABLE", "1");
    Ok(command)
}

pub fn ask<T: DeserializeOwned>(command: &mut Command, task: &Task) -> Result<T> {
    let mut input = tempfile::tempfile()?;
    input.write_all(&serde_json::to_vec(task)?)?;
    input.rewind()?;
    log::debug!("running {command:?}");
    let output = command.stdin(input).stderr(Stdio::piped()).output()?;
    // A library may have printed lines of its own.
    let last_line = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let answer: Result<T, String> = serde_json::from_slice(last_line).map_err(|_| {
        anyhow!(
            "the child process ended with {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )
    })?;
    answer.map_err(|why| anyhow!(why))
}

pub fn main() -> Result<ExitCode> {
    let mut input = vec![];
    std::io::stdin().read_to_end(&mut input)?;
    let answer = match serde_json::from_slice(&input)? {
        Task::Describe(library) => {
            nvrtc::describe(&library).and_then(|nvrtc| Ok(serde_json::to_value(nvrtc)?))
        }
        Task::Compile { library, request, load_builtins, launch } => {
            nvrtc::compile(&library, &request, load_builtins, launch)
                .and_then(|compiled| Ok(serde_json::to_value(compiled)?))
        }
        Task::Linker(library) => {
            nvrtc::linker_version(&library).and_then(|version| Ok(serde_json::to_value(version)?))
        }
        Task::Driver => Ok(serde_json::to_value(gpu::Driver::find())?),
    };
    writeln!(
        std::io::stdout(),
        "\n{}",
        serde_json::to_string(&answer.map_err(|error| format!("{error:#}")))?
    )?;
    Ok(ExitCode::SUCCESS)
}
