//! The `cuguard` command.

mod cache;
mod child;
mod doctor;
mod exec;
mod explain;
mod fetch;
mod journal;
mod library;
mod output;
mod replay;
mod report;
mod rules;
mod run;
mod serve;
mod supply_nvrtc;
mod ui;
mod unpack;
mod wrap;

use std::{ffi::OsString, io::Write, process::ExitCode};

use clap::{Parser, Subcommand};
use cuguard_core::{rules::policy::Policy, settings::Settings, strings::escape::one_line};
use regex::bytes::Regex;

#[derive(Parser)]
#[command(
    name = "cuguard",
    version,
    about = "Repairs, explains and caches run-time CUDA compiles",
    after_help = "\
Examples:
  cuguard run -- python train.py     run a program guarded
  cuguard doctor                     check this machine's CUDA installs
  cuguard explain build.log          diagnose a log

Exit status: 0 all is well; 1 the command's check failed; 2 the command could not do its job."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Arguments>),
    /// Print the path of libcuguard.so
    #[command(after_help = "Examples:\n  export LD_PRELOAD=$(cuguard path)")]
    Path,
    Doctor(doctor::Arguments),
    Fetch(fetch::Arguments),
    Report(report::Arguments),
    Replay(replay::Arguments),
    Explain(explain::Arguments),
    Rules(rules::Arguments),
    Wrap(wrap::Arguments),
    Cache(cache::Arguments),
    Journal(journal::Arguments),
    Serve(serve::Arguments),
    #[command(hide = true)]
    Child,
    #[command(hide = true)]
    Worker,
}

fn main() -> ExitCode {
    let level = if Settings::read(std::env::vars_os(), "/".as_ref()).shows(log::Level::Debug) {
        log::LevelFilter::Debug
    } else {
        log::LevelFilter::Warn
    };
    env_logger::Builder::new()
        .filter_module("cuguard", level)
        .format(|out, record| writeln!(out, "cuguard: {}", record.args()))
        .init();
    let done = match Cli::parse().command {
        Command::Run(arguments) => run::main(*arguments),
        Command::Path => library::print_path(),
        Command::Doctor(arguments) => doctor::main(arguments),
        Command::Fetch(arguments) => fetch::main(arguments),
        Command::Report(arguments) => report::main(arguments),
        Command::Replay(arguments) => replay::main(arguments),
        Command::Explain(arguments) => explain::main(arguments),
        Command::Rules(arguments) => rules::main(arguments),
        Command::Wrap(arguments) => wrap::main(arguments),
        Command::Cache(arguments) => cache::main(arguments),
        Command::Journal(arguments) => journal::main(arguments),
        Command::Serve(arguments) => serve::main(arguments),
        Command::Worker => serve::worker::main(),
        Command::Child => child::main(),
    };
    done.unwrap_or_else(|error| {
        ui::complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

/// The settings that a guarded program would have here.
fn settings() -> Policy {
    settings_with(&[])
}

/// The same, for a command whose answer depends on the rules.
fn settings_with_complaints_shown() -> Policy {
    let policy = settings();
    policy.complaints.iter().for_each(|complaint| log::warn!("warning: {}", one_line(complaint)));
    policy
}

/// The same, where these variables win over the environment's.
fn settings_with(variables: &[(OsString, OsString)]) -> Policy {
    Policy::read(
        variables.iter().cloned().chain(std::env::vars_os()),
        &std::env::current_dir().unwrap_or("/".into()),
    )
}

/// A regular expression over bytes, since logs and sources need not be UTF-8.
fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("a constant pattern")
}

fn exit_code(all_is_well: bool) -> anyhow::Result<ExitCode> {
    Ok(ExitCode::from(u8::from(!all_is_well)))
}
