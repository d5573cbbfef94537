//! What cuguard knows and decides. Nothing here touches the loader or calls NVRTC.
//!
//! Data flows one way: request → attempt → findings → repair → attempt … → outcome → record.
#![forbid(unsafe_code)]

pub mod arch;
pub mod cache;
pub mod capture;
pub mod compile_log;
pub mod compiler;
pub mod console;
pub mod disk;
pub mod engine;
pub mod finding;
pub mod image;
pub mod journal;
pub mod options;
pub mod overlay;
pub mod pipeline;
pub mod private;
pub mod record;
pub mod repair;
pub mod request;
pub mod rules;
pub mod search;
pub mod settings;
pub mod text;
pub mod toolkit;
pub mod version;
pub mod watch;

#[cfg(test)]
mod seeded {
    use proptest::test_runner::{Config, RngSeed};

    pub fn config() -> Config {
        Config { rng_seed: RngSeed::Fixed(2026), failure_persistence: None, ..Config::default() }
    }
}
