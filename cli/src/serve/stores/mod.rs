//! The stores that people already run, each through its own client library. No error here may hold a credential.

use std::{env, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use cuguard_core::{cache::storage::Storage, settings::remote::RemoteUrl};

mod redis;
mod web;

pub type Store = Arc<dyn Storage + Send + Sync>;

/// For one request that nobody waits for, such as an upload.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

pub fn open(remote: &RemoteUrl) -> Result<Store> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with only a C compiler for both machines"
    )]
    let provider = rustls::crypto::ring::default_provider();
    _ = provider.install_default();
    const HINT: &str = "its URL is malformed; a password's /, ?, # and @ need %-escapes";
    let url = url::Url::parse(&remote.with_secrets)
        .ok()
        .filter(|url| url.has_host() && !url.path().contains('@'))
        .context(HINT)?;
    // The Redis library takes `#insecure` as leave to trust anyone.
    ensure!(url.fragment().is_none(), HINT);
    Ok(match url.scheme() {
        "redis" | "rediss" => Arc::new(redis::Redis::open(url)?),
        "s3" => Arc::new(web::Web::s3(&url, remote.endpoint.as_deref())?),
        _ => Arc::new(web::Web::http(url)),
    })
}

/// The first of these that is set, without the line end that a secret's file leaves on it.
fn variable(names: &[&str]) -> Option<String> {
    names
        .iter()
        .filter_map(|name| env::var(name).ok())
        .map(|value| value.trim().to_owned())
        .find(|value| !value.is_empty())
}
