//! The remote tier as the helper runs it: a deadline on each read, a queue of uploads, and a pause while the store stalls.

use std::{
    collections::VecDeque,
    fmt, mem,
    sync::{Arc, Condvar, Mutex, PoisonError, mpsc},
    thread,
    time::{Duration, Instant},
};

use cuguard_core::{
    cache::envelope::{FileKind, Name},
    helper::{
        client, wire,
        wire::{Ask, Reply, Status},
    },
    settings::{Settings, remote::RemoteUrl},
};
use serde::Serialize;

use super::{
    lock,
    stores::{self, Store},
};

/// A failure that comes sooner costs a compile nothing, so the next one simply tries again.
const SLOW_FAILURE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const MAX_QUEUED_BYTES: usize = 512 << 20;

#[derive(Default)]
struct State {
    status: Status,
    /// While it is set, reads fail at once, and a thread of its own asks the store.
    is_stalled: bool,
    /// It doubles for a store that answers the probe and then stalls again.
    pause: Duration,
    queue: VecDeque<(Name, Arc<[u8]>)>,
    queued_bytes: usize,
    /// The last upload failed, and waits to be tried again.
    is_upload_failing: bool,
    refusal: Option<String>,
}

pub struct Remote {
    shown: String,
    store: Result<Store, String>,
    state: Mutex<State>,
    work: Condvar,
}

fn probe_name() -> Name {
    Name::new(blake3::hash(b"probe"), FileKind::Accepted)
}

/// On a thread of its own, since a name lookup or a trickle of bytes outlasts any socket's timeout.
fn get_in_time(store: &Store, name: Name) -> Result<Option<Vec<u8>>, String> {
    let (store, (answer, answered)) = (store.clone(), mpsc::channel());
    thread::Builder::new().spawn(move || answer.send(store.get(&name))).map_err(|error| error.to_string())?;
    let late = || format!("it did not answer within {} s", wire::STORE_DEADLINE.as_secs());
    answered.recv_timeout(wire::STORE_DEADLINE).map_err(|_| late())?.map_err(|error| error.to_string())
}

impl Remote {
    pub fn start(url: &RemoteUrl) -> Arc<Self> {
        let remote = Arc::new(Self {
            shown: url.shown(),
            store: stores::open(url).map_err(|error| error.to_string()),
            state: Mutex::default(),
            work: Condvar::new(),
        });
        let (uploader, prober) = (remote.clone(), remote.clone());
        thread::spawn(move || uploader.upload_for_ever());
        // The program's own start hides the first connection, and some of a stall.
        thread::spawn(move || prober.download(probe_name()));
        remote
    }

    fn complaint(&self, why: &str) -> String {
        format!("the remote cache {} cannot be used: {why}", self.shown)
    }

    pub fn status(&self) -> Status {
        let state = lock(&self.state);
        Status { uploads_pending: state.queue.len() as u64, ..state.status.clone() }
    }

    /// Uploads to a store that is down are not waited for.
    pub fn has_finished(&self) -> bool {
        let state = lock(&self.state);
        state.queue.is_empty() || state.is_upload_failing
    }

    pub fn download(self: &Arc<Self>, name: Name) -> Result<Option<Vec<u8>>, String> {
        let store = self.store.as_ref().map_err(|why| self.complaint(why))?;
        {
            let state = lock(&self.state);
            if state.is_stalled {
                return Err(state.status.trouble.clone().unwrap_or_default());
            }
        }
        let (started, queued) = (Instant::now(), self.queued(&name));
        let found = get_in_time(store, name.clone()).map_err(|why| self.complaint(&why));
        let mut state = lock(&self.state);
        state.status.trouble = found.as_ref().err().cloned();
        state.status.downloads += u64::from(matches!(found, Ok(Some(_))));
        if found.is_ok() {
            (state.pause, state.is_stalled) = (Duration::ZERO, false);
        } else if started.elapsed() > SLOW_FAILURE && !mem::replace(&mut state.is_stalled, true) {
            state.pause = (state.pause * 4).clamp(Duration::from_secs(1), LONGEST_PAUSE);
            let (remote, store, pause) = (self.clone(), store.clone(), state.pause);
            thread::spawn(move || remote.wait_for_recovery(&store, pause));
        }
        found.map(|found| found.or(queued))
    }

    /// The next program may ask for what the last one has only just compiled.
    fn queued(&self, name: &Name) -> Option<Vec<u8>> {
        lock(&self.state).queue.iter().rfind(|(queued, _)| queued == name).map(|(_, sealed)| sealed.to_vec())
    }

    fn wait_for_recovery(&self, store: &Store, pause: Duration) {
        thread::sleep(pause);
        while get_in_time(store, probe_name()).is_err() {
            thread::sleep(Duration::from_secs(1));
        }
        let mut state = lock(&self.state);
        (state.is_stalled, state.status.trouble) = (false, None);
    }

    /// The error may be that of an earlier upload, which nobody was waiting for.
    pub fn queue_upload(&self, name: Name, sealed: Vec<u8>) -> Result<(), String> {
        self.store.as_ref().map_err(|why| self.complaint(why))?;
        let mut state = lock(&self.state);
        if state.queued_bytes + sealed.len() > MAX_QUEUED_BYTES {
            state.status.uploads_lost += 1;
            return Err(format!("uploads to {} are dropped, since 512 MiB are waiting", self.shown));
        }
        state.queued_bytes += sealed.len();
        state.queue.push_back((name, sealed.into()));
        self.work.notify_one();
        state.refusal.take().map_or(Ok(()), Err)
    }

    /// One at a time, so that a manifest follows its object.
    fn upload_for_ever(&self) {
        let Ok(store) = &self.store else { return };
        let mut tries = 0;
        loop {
            let waited = self.work.wait_while(lock(&self.state), |state| state.queue.is_empty());
            let (name, sealed) = waited.unwrap_or_else(PoisonError::into_inner).queue[0].clone();
            let uploaded = store.add(&name, &sealed);
            // What a store refuses while it answers reads, it will go on refusing.
            let is_down = uploaded.is_err() && get_in_time(store, probe_name()).is_err();
            tries = if uploaded.is_err() && !is_down { tries + 1 } else { 0 };
            let mut state = lock(&self.state);
            state.is_upload_failing = is_down;
            match uploaded {
                Ok(()) => state.status.uploads += 1,
                Err(error) if is_down => {
                    state.status.trouble.get_or_insert(self.complaint(&error.to_string()));
                    drop(state);
                    thread::sleep(Duration::from_millis(500));
                    continue;
                }
                Err(_) if tries < 2 => continue,
                Err(error) => {
                    state.status.uploads_lost += 1;
                    state.refusal = Some(format!("the remote cache {} refuses uploads: {error}", self.shown));
                }
            }
            tries = 0;
            state.queue.pop_front();
            state.queued_bytes -= sealed.len();
        }
    }
}

/// For `cache stats` and `doctor`.
#[derive(Serialize)]
pub struct RemoteState {
    pub url: String,
    pub reachable: bool,
    pub error: Option<String>,
    /// None while none is running.
    pub helper: Option<Status>,
}

pub fn describe_remote(url: &RemoteUrl, settings: &Settings) -> RemoteState {
    let error = stores::open(url)
        .map_err(|error| error.to_string())
        .and_then(|store| get_in_time(&store, probe_name()))
        .err();
    let helper = match client::ask(settings, &Ask::Status, &[]) {
        Ok((Reply::Status(status), _)) => Some(status),
        _ => None,
    };
    RemoteState { url: url.shown(), reachable: error.is_none(), error, helper }
}

impl fmt::Display for RemoteState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "remote tier {}: {}; ", self.url, self.error.as_deref().unwrap_or("it answers"))?;
        match &self.helper {
            None => write!(f, "no helper is running"),
            Some(Status { pid, downloads, uploads, uploads_pending, uploads_lost, .. }) => {
                write!(
                    f,
                    "helper {pid} has read {downloads} files and written {uploads}, with {uploads_pending} waiting and {uploads_lost} lost"
                )
            }
        }
    }
}
