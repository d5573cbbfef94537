//! NVIDIA's libraries are only ever loaded in a child process: versions clash, and a broken one can crash.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    ptr,
};

use anyhow::{Context, Result, anyhow, ensure};
use cuguard_core::{
    capture::{Job, Text},
    compiler::CompilerInfo,
    disk::Disk,
    version::Version,
};
use libloading::Library;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::gpu;

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with `Nvrtc`.
    Describe(PathBuf),
    /// Answered with `Compiled`.
    Compile { library: PathBuf, job: Job, load_builtins: bool, launch: bool },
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
pub struct Compiled {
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
        Task::Describe(library) => describe(&library).and_then(|nvrtc| Ok(serde_json::to_value(nvrtc)?)),
        Task::Compile { library, job, load_builtins, launch } => {
            compile(&library, &job, load_builtins, launch)
                .and_then(|compiled| Ok(serde_json::to_value(compiled)?))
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

type Program = *mut c_void;
type Strings = *const *const c_char;

/// Calls the NVRTC function of this name, with arguments of these types.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $library.get::<unsafe extern "C" fn($($type),*) -> c_int>($name.as_bytes()).with_context(|| format!("it has no {}", $name))?($($argument),*)
    };
}

/// It is never unloaded.
fn load(path: &Path) -> Result<&'static Library> {
    // SAFETY: the user named this library or installed it, and only this child process is at stake.
    Ok(Box::leak(Box::new(unsafe { Library::new(path) }?)))
}

fn describe(path: &Path) -> Result<Nvrtc> {
    let (nvrtc, mut major, mut minor, mut count) = (load(path)?, 0, 0, 0);
    // SAFETY: the signatures are NVRTC's, and the list has room for `count`.
    unsafe {
        let result = call!(nvrtc, "nvrtcVersion", &mut major => &mut u32, &mut minor => &mut u32);
        ensure!(result == 0, "nvrtcVersion gave {result}, as a link-time stub does");
        let has = |name: &str| nvrtc.get::<*const c_void>(name.as_bytes()).is_ok();
        let mut archs = vec![];
        if has("nvrtcGetSupportedArchs") {
            call!(nvrtc, "nvrtcGetNumSupportedArchs", &mut count => &mut u32);
            archs.resize(count as usize, 0);
            call!(nvrtc, "nvrtcGetSupportedArchs", archs.as_mut_ptr() => *mut u32);
        }
        Ok(Nvrtc {
            version: Version::new(major, minor),
            archs,
            bundles_headers: has("nvrtcInstallBundledHeaders"),
        })
    }
}

/// The strings live until the process ends.
fn c_list<'a>(texts: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<*const c_char>> {
    texts.into_iter().map(|text| Ok(CString::new(text)?.into_raw().cast_const())).collect()
}

/// # Safety
/// `program` is alive.
unsafe fn read(nvrtc: &Library, program: Program, kind: &str) -> Result<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the signatures are NVRTC's, and the buffer has the size that it named.
    unsafe {
        call!(nvrtc, format!("nvrtcGet{kind}Size"), program => Program, &mut size => &mut usize);
        let mut bytes = vec![0; size];
        if size > 0 {
            call!(nvrtc, format!("nvrtcGet{kind}"), program => Program, bytes.as_mut_ptr() => *mut u8);
        }
        Ok(bytes)
    }
}

fn compile(path: &Path, job: &Job, load_builtins: bool, launch: bool) -> Result<Compiled> {
    if let Some(folder) = path.parent().filter(|_| load_builtins) {
        Disk::default()
            .list_fitting(folder, "libnvrtc-builtins*")
            .iter()
            .for_each(|name| _ = load(&folder.join(name)));
    }
    let nvrtc = load(path)?;
    let source_and_name = c_list([&job.source].into_iter().chain(&job.name).map(Text::bytes))?;
    let (source, name) = (source_and_name[0], source_and_name.get(1).copied().unwrap_or(ptr::null()));
    let texts = c_list(job.headers.iter().map(|header| header.text.bytes()))?;
    let names = c_list(job.headers.iter().map(|header| header.name.bytes()))?;
    let options = c_list(job.options.0.iter().map(String::as_bytes))?;
    let mut program = ptr::null_mut();
    // SAFETY: the signatures are NVRTC's, and each list has the length that is passed with it.
    let (result, log, ptx, cubin) = unsafe {
        let created = call!(nvrtc, "nvrtcCreateProgram", &mut program => &mut Program, source => *const c_char, name => *const c_char,
            names.len() as c_int => c_int, texts.as_ptr() => Strings, names.as_ptr() => Strings);
        ensure!(created == 0, "nvrtcCreateProgram gave {created}");
        for expression in c_list(job.name_expressions.iter().map(Text::bytes))? {
            call!(nvrtc, "nvrtcAddNameExpression", program => Program, expression => *const c_char);
        }
        let result = call!(nvrtc, "nvrtcCompileProgram", program => Program, options.len() as c_int => c_int, options.as_ptr() => Strings);
        (
            result,
            read(nvrtc, program, "ProgramLog")?,
            read(nvrtc, program, "PTX")?,
            read(nvrtc, program, "CUBIN").unwrap_or_default(),
        )
    };
    Ok(Compiled {
        result,
        log: String::from_utf8_lossy(&log).trim_end_matches('\0').into(),
        ptx_hash: (result == 0).then(|| blake3::hash(&ptx).to_hex()[..16].into()),
        launched: (launch && result == 0).then(|| {
            gpu::launch_probe(if cubin.is_empty() { ptx } else { cubin }).map_err(|error| error.to_string())
        }),
    })
}
