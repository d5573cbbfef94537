//! Hands a compile to a worker while another is running in the host, since NVRTC's front end takes one at a time.

use std::{
    path::PathBuf,
    process,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use crate::{
    cache::{
        entry::{Hit, Lookup},
        key,
        storage::Parcel,
        tiers::Files,
        turn::wait_while,
    },
    helper::{
        client,
        wire::{Ask, Job, Reply, Setup},
    },
    model::compiler::CompilerInfo,
    settings::Settings,
};

/// The pid, and how many compiles NVRTC has in that process. A forked child has none of its parent's.
static IN_HOST: AtomicU64 = AtomicU64::new(0);

/// While it lives, this thread counts as compiling in the host.
pub struct InHost(());

impl InHost {
    fn enter_if(may: impl Fn(u64) -> bool) -> Option<Self> {
        let pid = u64::from(process::id());
        let join = |state: u64| {
            Some(if state >> 32 == pid { state } else { pid << 32 })
                .filter(|state| may(state & 0xffff_ffff))
                .map(|state| state + 1)
        };
        IN_HOST.fetch_update(Ordering::AcqRel, Ordering::Acquire, join).ok().map(|_| Self(()))
    }

    pub fn enter() -> Option<Self> {
        Self::enter_if(|_| true)
    }
}

impl Drop for InHost {
    fn drop(&mut self) {
        IN_HOST.fetch_sub(1, Ordering::AcqRel);
    }
}

pub enum Venue {
    Host(Option<InHost>),
    Worker(Hit, Files),
}

fn job(lookup: &Lookup, compiler: &CompilerInfo, most_workers: usize) -> Option<Job> {
    let variables = key::variables("")
        .into_iter()
        .map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let as_text = |path: &PathBuf| path.to_str().map(PathBuf::from);
    Some(Job {
        setup: Setup {
            nvrtc: as_text(compiler.path.as_ref()?)?,
            builtins: as_text(lookup.libraries.builtins.first()?)?,
            digest: lookup.libraries.digest.to_string(),
            variables: variables.collect::<Option<_>>()?,
        },
        request: lookup.request.clone(),
        cwd: lookup.location.cwd.clone(),
        shell_cwd: lookup.location.shell_cwd.clone(),
        most_workers,
    })
}

/// Whichever is free first. A worker's answer is checked like any entry. Also returns how long that took to find.
pub fn choose(
    lookup: &Lookup,
    compiler: &CompilerInfo,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> (Venue, Duration) {
    let (mut venue, mut question) = (None, None);
    let waited = wait_while(|| {
        if let Some(alone) = InHost::enter_if(|running| running == 0 || settings.workers == 0) {
            venue = Some(Venue::Host(Some(alone)));
            return false;
        }
        let question = question.get_or_insert_with(|| {
            job(lookup, compiler, settings.workers).map(|job| Ask::Compile(job.into()))
        });
        match question.as_ref().map(|question| client::ask(settings, question, &[])) {
            Some(Ok((Reply::Busy, _))) => return true,
            Some(Ok((_, parcel))) => {
                venue = lookup
                    .find(&Parcel(parcel), true)
                    .ok()
                    .flatten()
                    .map(|(hit, files)| Venue::Worker(hit, files))
            }
            Some(Err(why)) => warnings.push(why),
            None => {}
        }
        false
    });
    (venue.unwrap_or_else(|| Venue::Host(InHost::enter())), waited)
}
