use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use cuguard_core::cache::store::Store;
use indicatif::DecimalBytes;
use serde_json::json;

use crate::ui;

/// Look after the compile cache
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  cuguard cache stats
  cuguard cache prune --size 500M --dir /scratch/kernels
  cuguard cache clear

`cuguard report` shows hits and the time that they saved.")]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// The cache's folder, in place of CUGUARD_CACHE
    #[arg(long, global = true)]
    dir: Option<PathBuf>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the entries and their size
    Stats,
    /// Remove the least recently used entries until the rest fit
    Prune {
        /// The size to get under, in place of CUGUARD_CACHE_SIZE
        #[arg(long, value_parser = |text: &str| parse_size::parse_size(text))]
        size: Option<u64>,
    },
    /// Remove every entry
    Clear,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let settings = crate::settings();
    let folder =
        arguments.dir.or(settings.cache.clone()).context("name the cache with --dir or CUGUARD_CACHE")?;
    ensure!(folder.is_dir(), "there is no folder {}", folder.display());
    let (store, progress) = (Store::at(&folder), ui::spinner("reading the cache"));
    let removed = match arguments.action {
        Action::Stats => None,
        Action::Prune { size } => Some(store.prune(size.unwrap_or(settings.cache_size))?),
        Action::Clear => Some(store.prune(0)?),
    };
    let usage = store.usage();
    drop(progress);
    if arguments.json {
        ui::json(
            &json!({"folder": folder.to_string_lossy(), "entries": usage.entries, "bytes": usage.bytes, "size_cap": settings.cache_size, "removed": removed}),
        )?;
    } else {
        removed.iter().try_for_each(|removed| {
            ui::line(&format!("removed {} entries, {}", removed.entries, DecimalBytes(removed.bytes)))
        })?;
        ui::line(&format!(
            "{}: {} entries, {} of {}",
            folder.display(),
            usage.entries,
            DecimalBytes(usage.bytes),
            DecimalBytes(settings.cache_size)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
