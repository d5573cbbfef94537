//! What a report says. Its JSON is this, as it stands.

use cuguard_core::cuda::options::Options;
use serde::Serialize;

use crate::{
    journal::{markers::Fate, read::Reading},
    report::{causes::Cause, kernels::Kernels, versions::OddHost},
};

#[derive(Clone, Copy, Default, Serialize)]
pub struct Outcomes {
    pub ok: u64,
    pub repaired: u64,
    pub failed: u64,
    /// Jitify's failures, which are not counted as failed.
    pub deliberate: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct Caller {
    pub library: String,
    pub compiles: u64,
    pub seconds: f64,
}

#[derive(Default, Serialize)]
pub struct Cache {
    pub hits: u64,
    /// Among the hits.
    pub remote_hits: u64,
    pub misses: u64,
    pub bypassed: u64,
    pub seconds_saved: f64,
}

/// A compile that began and has no record.
#[derive(Serialize)]
pub struct Unfinished {
    pub state: Fate,
    pub id: String,
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub executable: Option<String>,
    pub user: Option<String>,
    pub job: Option<String>,
    pub started: String,
    pub options: Option<Options>,
    pub capture: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub reading: Reading,
    pub hosts: usize,
    pub processes: usize,
    pub ranks: usize,
    pub compiles: Outcomes,
    pub links: Outcomes,
    pub refused_loads: Outcomes,
    pub unguarded: u64,
    pub died: u64,
    pub by_workers: u64,
    pub seconds: f64,
    pub link_seconds: f64,
    pub seconds_waited: f64,
    pub cache: Cache,
    pub link_cache: Cache,
    pub unfinished: Vec<Unfinished>,
    pub causes: Vec<Cause>,
    pub callers: Vec<Caller>,
    #[serde(flatten)]
    pub kernels: Kernels,
    pub odd_hosts: Vec<OddHost>,
}
