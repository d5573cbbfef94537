use cuguard_core::cuda::options::{INCLUDE_PATH, PRE_INCLUDE};
use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
    process::ExitCode,
    sync::LazyLock,
};

use anyhow::{Context, Result, bail, ensure};
use cuguard_core::{
    cuda::{
        options::{Opt, Options, Origin},
        version::Version,
    },
    journal::{
        capture::{self, Capture},
        record::Record,
    },
    model::{
        finding::Finding,
        request::{Program, Request},
    },
    toolkit::packages::NVRTC,
};
use regex::bytes::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    child::{self, ChildCompile, Nvrtc, Task},
    doctor::inventory::{Inventory, nvrtc_at},
    exit_code, library, ui,
};

/// Compile a capture again, without its application
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cuguard run --journal logs --capture failed -- python train.py
  cuguard replay logs/captures/0123456789abcdef.json
  cuguard replay capture.json --guarded
  cuguard replay capture.json --nvrtc /usr/local/cuda-12.4 --nvrtc /usr/local/cuda-13.0

Exit status 0: it compiles with each NVRTC; 1: it fails with some.")]
pub struct Arguments {
    capture: PathBuf,
    /// An NVRTC library, or an install that has one; may be repeated. By default, one of the captured release
    #[arg(long, value_name = "PATH")]
    nvrtc: Vec<PathBuf>,
    /// Compile under the guard, and not bare
    #[arg(long)]
    guarded: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const MAX_CAPTURE_BYTES: u64 = 1 << 30;
const BUILTINS_FAILED: i32 = 7;

#[derive(Serialize)]
struct Replayed {
    nvrtc: PathBuf,
    version: Version,
    result: i32,
    /// The result and the log are the captured ones.
    reproduced: bool,
    log: String,
    ptx_hash: Option<String>,
    findings: Vec<Finding>,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let capture = read(&arguments.capture)
        .with_context(|| format!("{} is not a capture that can be read", arguments.capture.display()))?;
    let mut libraries: Vec<_> = arguments.nvrtc.iter().map(|path| nvrtc_at(path)).collect::<Result<_>>()?;
    if libraries.is_empty() {
        libraries.push(installed(capture.nvrtc)?);
    }
    let scratch = tempfile::Builder::new().prefix("cuguard-replay-").tempdir()?;
    let stage = Stage::set(&capture, &scratch.path().canonicalize()?)?;
    let replay = |library: &PathBuf| {
        let _progress = ui::spinner(&format!("compiling with {}", library.display()));
        stage
            .replay(&capture, library, arguments.guarded)
            .with_context(|| format!("cannot replay with {}", library.display()))
    };
    let replays: Vec<_> = libraries.iter().map(replay).collect::<Result<_>>()?;
    if arguments.json {
        ui::json(
            &json!({"captured": {"nvrtc": capture.nvrtc, "result": capture.result}, "dropped_options": stage.dropped, "replays": replays}),
        )?;
    } else {
        print(&capture, &stage, &replays)?;
    }
    exit_code(replays.iter().all(|replay| replay.result == 0))
}

fn print(capture: &Capture, stage: &Stage, replays: &[Replayed]) -> std::io::Result<()> {
    ui::line(&format!("captured with NVRTC {}: result {}", ui::or_unknown(capture.nvrtc), capture.result))?;
    stage
        .dropped
        .iter()
        .try_for_each(|option| ui::line(&format!("dropped {option}, which could write files")))?;
    for replay in replays {
        let (style, verdict) = if replay.result == 0 {
            (ui::GOOD, "compiles".into())
        } else {
            (ui::BAD, format!("fails with result {}", replay.result))
        };
        let same = if replay.reproduced { ", as captured" } else { "" };
        ui::styled(
            style,
            &format!("NVRTC {} ({}): {verdict}{same}", replay.version, replay.nvrtc.display()),
        )?;
        if replays.len() > 1 {
            replay
                .log
                .lines()
                .find(|line| line.contains("error"))
                .iter()
                .try_for_each(|error| ui::line(&format!("  {error}")))?;
        } else if !replay.log.is_empty() {
            ui::log(&replay.log)?;
        }
        replay.findings.iter().filter(|_| replay.result == 0).try_for_each(ui::finding)?;
    }
    Ok(())
}

fn read(path: &Path) -> Result<Capture> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    ensure!(fs::metadata(path)?.len() <= MAX_CAPTURE_BYTES, "it is over the limit of 1 GiB");
    let bytes = fs::read(path)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let Head { format } = serde_json::from_str(&text)?;
    ensure!(format <= capture::FORMAT, "its format is {format}, which needs a newer cuguard");
    Ok(serde_json::from_str(&text)?)
}

fn installed(wanted: Option<Version>) -> Result<PathBuf> {
    let found = Inventory::gather(&crate::settings(), None).nvrtc.into_iter().map(|found| found.path);
    match found
        .into_iter()
        .find(|path| Nvrtc::at(path).is_ok_and(|nvrtc| wanted.is_none_or(|wanted| wanted == nvrtc.version)))
    {
        Some(path) => Ok(path),
        None => bail!(
            "NVRTC {} was not found; name any NVRTC with --nvrtc, or {}",
            ui::or_unknown(wanted),
            NVRTC.install_advice(wanted)
        ),
    }
}

fn path_of(text: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(text))
}

/// The captured machine's files, under a folder that stands for its root.
struct Stage {
    scratch: PathBuf,
    root: PathBuf,
    working_directory: PathBuf,
    request: Request,
    dropped: Vec<String>,
}

impl Stage {
    fn set(capture: &Capture, scratch: &Path) -> Result<Self> {
        let root = scratch.join("root");
        let prefix = root.to_str().context("the path of the temporary folder is not UTF-8")?;
        let cwd = path_of(&capture.working_directory);
        let moved = |text: &[u8]| redirect_includes(text, prefix);
        for file in &capture.files {
            let target = inside(&root, &cwd.join(path_of(&file.name)))?;
            fs::write(&target, moved(&file.text))
                .with_context(|| format!("cannot lay out {}", path_of(&file.name).display()))?;
        }
        let working_directory = inside(&root, &cwd.join("x"))?.with_file_name("");
        let mut program = Program::clone(&capture.request.program);
        let absolute =
            |text: &[u8]| [if text.starts_with(b"/") { prefix.as_bytes() } else { b"" }, text].concat();
        (program.source, program.name) = (moved(&program.source), program.name.as_deref().map(absolute));
        for header in &mut program.headers {
            (header.name, header.text) = (absolute(&header.name), moved(&header.text));
        }
        let (options, mut dropped) = (&capture.request.options, vec![]);
        let relocate =
            |path: &str| if path.starts_with('/') { format!("{prefix}{path}") } else { path.into() };
        let options = Options(
            options
                .iter()
                .flat_map(|option| match option.name {
                    INCLUDE_PATH | PRE_INCLUDE => {
                        vec![format!("--{}={}", option.name, relocate(option.value))]
                    }
                    "use-bundled-headers" => {
                        ["", "/cccl"].map(|below| format!("-I{}{below}", relocate(option.value))).into()
                    }
                    _ if could_write(&option) => {
                        dropped.push(options.spelling(&option));
                        vec![]
                    }
                    _ => options.0[option.entries].to_vec(),
                })
                .collect(),
        );
        let request = Request { program: program.into(), options, ..capture.request.clone() };
        Ok(Self { scratch: scratch.into(), root, working_directory, request, dropped })
    }

    fn replay(&self, capture: &Capture, library: &Path, guarded: bool) -> Result<Replayed> {
        let journal = tempfile::tempdir_in(&self.scratch)?;
        let mut command = child::command()?;
        command
            .current_dir(&self.working_directory)
            .env("XDG_CACHE_HOME", &self.scratch)
            .env("TMPDIR", &self.scratch);
        if guarded {
            command
                .env("CUGUARD_MODE", "repair")
                .env("CUGUARD_JOURNAL", journal.path())
                .env_remove("CUGUARD_CACHE")
                .env_remove("CUGUARD_CAPTURE");
            command.env(
                "CUGUARD_TOOLKITS",
                std::env::join_paths(
                    crate::settings()
                        .settings
                        .toolkits
                        .into_iter()
                        .map(|(_, root)| root)
                        .filter(|root| root.is_dir()),
                )?,
            );
            library::preload(&mut command)?;
        }
        let task = Task::Compile {
            library: library.into(),
            request: self.request.clone(),
            load_builtins: capture.result != BUILTINS_FAILED,
            launch: false,
        };
        let ChildCompile { result, log, ptx_hash, .. } = child::ask(&mut command, &task)?;
        let as_captured = |text: &str| text.replace(&*self.root.to_string_lossy(), "");
        let mut findings = vec![];
        for file in fs::read_dir(journal.path())? {
            for line in as_captured(&fs::read_to_string(file?.path())?).lines() {
                findings
                    .extend_from_slice(&serde_json::from_str::<Record>(line)?.findings.unwrap_or_default());
            }
        }
        let log = as_captured(&log);
        let reproduced = result == capture.result && log.starts_with(&*String::from_utf8_lossy(&capture.log));
        Ok(Replayed {
            nvrtc: library.into(),
            version: Nvrtc::at(library)?.version,
            result,
            reproduced,
            log,
            ptx_hash,
            findings,
        })
    }
}

/// An unknown option is kept, since it may be the very fault, unless it can name a place.
fn could_write(option: &Opt) -> bool {
    match option.origin {
        Origin::Unknown => option.name.contains('/') || option.name.contains(".."),
        _ => option.may_use_files(),
    }
}

/// Where `path` lies when `root` stands for `/`, with the folders on the way made. No `..` leads out.
fn inside(root: &Path, path: &Path) -> Result<PathBuf> {
    let mut place = root.to_owned();
    for component in path.components() {
        fs::create_dir_all(&place)?;
        match component {
            Component::Normal(name) => place.push(name),
            Component::ParentDir if place != root => _ = place.pop(),
            _ => {}
        }
    }
    Ok(place)
}

/// An `#include` of an absolute path knows nothing of the include path.
fn redirect_includes(text: &[u8], prefix: &str) -> Vec<u8> {
    static ABSOLUTE: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r#"(#\s*include\s*["<])/"#));
    ABSOLUTE.replace_all(text, |found: &Captures| [&found[1], prefix.as_bytes(), b"/"].concat()).into_owned()
}
