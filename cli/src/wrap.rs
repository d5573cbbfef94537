use std::{
    ffi::OsString,
    io::Write,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Output, Stdio},
};

use anyhow::Result;
use cuguard_core::{
    cuda::options::Options,
    files::disk::Disk,
    journal::console::{self, Console},
    model::{
        compiler::{Attempt, Compiler, CompilerInfo, Host, Tool},
        outcome::Status,
        overlay,
        request::{Program, Request},
    },
    repair::preflight,
    rules::context::Surroundings,
    settings::Mode,
    strings::{escape::one_line, matching::between},
};

use crate::{
    exec::{become_command, cannot_start},
    ui,
};

/// Run nvcc, and repair or explain a failed build
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cuguard wrap nvcc -arch=sm_75 -c kernel.cu
  cmake -B build '-DCMAKE_CUDA_COMPILER_LAUNCHER=cuguard;wrap'

The output and the exit status are nvcc's. CUGUARD_MODE, _LOG, _DISABLE, _ASSUME, _RULES and _TOOLKITS apply.")]
pub struct Arguments {
    /// nvcc and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

struct Nvcc<'a> {
    program: &'a OsString,
    /// The build as it was asked for, which has run already.
    first: Option<Attempt>,
    last: Option<Output>,
}

fn attempt_of(output: &Output) -> Attempt {
    let result = output.status.code().unwrap_or(128 + output.status.signal().unwrap_or(0));
    Attempt { result, log: [&output.stderr[..], &output.stdout].concat(), ..Attempt::default() }
}

impl Compiler for Nvcc<'_> {
    fn attempt(&mut self, request: &Request) -> Attempt {
        self.first.take().unwrap_or_else(|| {
            log::debug!("trying {} {}", self.program.display(), one_line(&request.options.0.join(" ")));
            self.last = Command::new(self.program).args(&request.options.0).output().ok();
            self.last.as_ref().map_or(Attempt { result: 126, ..Attempt::default() }, attempt_of)
        })
    }
}

fn pass_on(output: &Output) -> Result<ExitCode> {
    ui::stdout().write_all(&output.stdout)?;
    ui::stderr().write_all(&output.stderr)?;
    Ok(ExitCode::from(attempt_of(output).result as u8))
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let (settings, program) = (crate::settings(), &arguments.command[0]);
    let mut command = Command::new(program);
    command.args(&arguments.command[1..]);
    // A source on standard input cannot be read twice.
    let options: Option<Options> =
        arguments.command[1..].iter().map(|argument| argument.to_str().filter(|&text| text != "-")).collect();
    let Some(options) = options.filter(|_| settings.mode != Mode::Off) else {
        return Ok(become_command(command));
    };
    let first = match command.stdin(Stdio::inherit()).output() {
        Ok(output) if output.status.code().is_some_and(|code| code != 0) => output,
        Ok(output) => return pass_on(&output),
        Err(error) => return Ok(cannot_start(&command, &error)),
    };

    let source = options.0.iter().find(|entry| {
        [".cu", ".cpp", ".cc", ".cxx"].iter().any(|ending| entry.ends_with(ending)) && !entry.starts_with('-')
    });
    let text = Program {
        name: source.map(|name| name.clone().into()),
        source: source.and_then(|name| std::fs::read(name).ok()).unwrap_or_default(),
        headers: vec![],
    };
    let request = Request { program: text.into(), options, ..Request::default() };
    let (info, host, disk) =
        (describe(program), Host { caller: Some(program.to_string_lossy().into()), ..Host::default() }, Disk);
    let mut nvcc = Nvcc { program, first: Some(attempt_of(&first)), last: None };
    let outcome = preflight::guard(&request, &mut nvcc, &Surroundings::new(&info, &host, &settings, &disk));

    let (name, mut console) = (request.program.display_name(), Console::new());
    let mut said: String =
        settings.complaints.iter().map(|complaint| console.warning(&settings, complaint)).collect();
    let status = match nvcc.last.filter(|_| outcome.status == Status::Repaired) {
        Some(mut repaired) => {
            let stand_in = info.path.unwrap_or(program.into());
            // Reading back a pipe, as `/dev/stdout` may be, would never end.
            let (files, streams): (Vec<_>, Vec<_>) = dependency_files(&request.options)
                .into_iter()
                .partition(|path| path.is_file() && !path.starts_with("/dev/stdout"));
            for file in files {
                if let Ok(listed) = std::fs::read_to_string(&file) {
                    std::fs::write(&file, without_overlays(&listed, &stand_in))?;
                }
            }
            if !streams.is_empty() || request.options.0.iter().any(|entry| is_dependencies_only(entry)) {
                repaired.stdout =
                    without_overlays(&String::from_utf8_lossy(&repaired.stdout), &stand_in).into();
            }
            said.extend(outcome.findings.iter().map(|finding| console.finding(&settings, &name, finding)));
            pass_on(&repaired)?
        }
        None => {
            said.extend(settings.shows_failures().then(|| console::diagnosis(&name, &outcome)));
            pass_on(&first)?
        }
    };
    ui::stderr().write_all(said.as_bytes())?;
    Ok(status)
}

fn describe(program: &OsString) -> CompilerInfo {
    let banner = Command::new(program)
        .arg("--version")
        .output()
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let path = which::which(program).ok().and_then(|path| path.canonicalize().ok());
    CompilerInfo {
        tool: Tool::Nvcc,
        version: between(&banner, "release ", ",").and_then(|release| release.parse().ok()),
        path,
        ..CompilerInfo::default()
    }
}

fn is_dependencies_only(entry: &str) -> bool {
    ["-M", "-MM", "--generate-dependencies", "--generate-nonsystem-dependencies"].contains(&entry)
}

fn dependency_files(options: &Options) -> Vec<PathBuf> {
    let output = options.last("output-file").map(|option| PathBuf::from(option.value));
    let with_compile = |entry: &String| {
        ["-MD", "-MMD"].contains(&entry.as_str()) || entry.ends_with("dependencies-with-compile")
    };
    match (options.last("dependency-output"), output) {
        (Some(named), _) => vec![named.value.into()],
        (None, Some(output)) if options.0.iter().any(|entry| is_dependencies_only(entry)) => vec![output],
        (None, _) if !options.0.iter().any(with_compile) => vec![],
        (None, Some(output)) => vec![output.with_extension("d")],
        (None, None) => options
            .0
            .iter()
            .filter(|entry| entry.ends_with(".cu"))
            .filter_map(|source| Some(Path::new(Path::new(source).file_name()?).with_extension("d")))
            .collect(),
    }
}

/// An overlay can be deleted at any time, and `make` stops at a prerequisite that is gone. So each becomes
/// the header that it was copied from, or else a file that lasts.
fn without_overlays(rules: &str, lasting: &Path) -> String {
    const ESCAPED_SPACE: &str = "\0";
    let replace = |piece: &str| {
        let word = piece.trim_end().trim_end_matches(':');
        let path = word.replace(ESCAPED_SPACE, " ");
        if !overlay::owns_file(&path) {
            return piece.to_owned();
        }
        let original = overlay::original_of(Path::new(&path)).unwrap_or(lasting.to_string_lossy().into());
        original.replace(' ', ESCAPED_SPACE) + &piece[word.len()..]
    };
    rules
        .replace("\\ ", ESCAPED_SPACE)
        .split_inclusive(char::is_whitespace)
        .map(replace)
        .collect::<String>()
        .replace(ESCAPED_SPACE, "\\ ")
}
