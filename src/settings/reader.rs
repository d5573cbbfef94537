//! Reads values the way that people type them, and collects a complaint for each that makes no sense.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{NAMES, same_word};
use crate::{files::trusted, settings::remote::RemoteUrl};

const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
const MIN_SIZE: u64 = 4096;

/// An env file leaves a carriage return or quotes on a value.
pub fn unquote(value: &str) -> &str {
    let value = value.trim();
    ['"', '\'']
        .iter()
        .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(value)
        .trim()
}

pub struct Reader<'a> {
    pub variables: Vec<(OsString, OsString)>,
    pub start: &'a Path,
    pub complaints: Vec<String>,
}

impl Reader<'_> {
    fn raw(&self, name: &str) -> Option<&OsString> {
        self.variables.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(unquote(&self.raw(name)?.to_string_lossy()).to_owned()).filter(|value| !value.is_empty())
    }

    fn ignore<T>(&mut self, name: &str, value: &str, why: &str) -> Option<T> {
        self.complaints.push(format!("{name}={value} is ignored: {why}"));
        None
    }

    fn resolve(&self, text: &str) -> PathBuf {
        match (text.strip_prefix("~/"), self.raw("HOME")) {
            (Some(rest), Some(home)) => self.start.join(home).join(rest),
            _ => self.start.join(text),
        }
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        let raw = self.raw(name)?;
        if raw.to_str().is_none() {
            Some(self.start.join(raw))
        } else {
            Some(self.resolve(&self.text(name)?))
        }
    }

    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let value = self.text(name)?;
        choices.iter().find(|(word, _)| same_word(word, &value)).map(|(_, choice)| *choice).or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.ignore(name, &value, &format!("it must be one of {}", words.join(", ")))
        })
    }

    pub fn size(&mut self, name: &str) -> Option<u64> {
        let value = self.text(name)?;
        parse_size::parse_size(&value)
            .ok()
            .filter(|&size| size >= MIN_SIZE)
            .or_else(|| self.ignore(name, &value, "it must be a size of at least 4KiB, such as 500M or 2G"))
    }

    pub fn count(&mut self, name: &str, most: usize) -> Option<usize> {
        let value = self.text(name)?;
        let is_none = ["none", "off"].iter().any(|word| same_word(word, &value));
        value
            .parse()
            .ok()
            .filter(|&count| count <= most)
            .or(is_none.then_some(0))
            .or_else(|| self.ignore(name, &value, &format!("it must be a number from 0 to {most}")))
    }

    pub fn remote(&mut self) -> Option<RemoteUrl> {
        const NAME: &str = "CUGUARD_CACHE_REMOTE";
        let endpoint = self.text("AWS_ENDPOINT_URL_S3").or(self.text("AWS_ENDPOINT_URL"));
        // The value stays out of the complaint, since it may hold a password.
        RemoteUrl::new(&self.text(NAME)?, endpoint)
            .map_err(|why| self.complaints.push(format!("{NAME} is ignored: {why}")))
            .ok()
    }

    pub fn filter(&mut self) -> env_filter::Filter {
        let chosen = self.text("CUGUARD_LOG").and_then(|value| {
            let value = value.to_ascii_lowercase().replace(' ', "");
            // To the parser a mistyped level is a module's name, which would silence everything.
            let meant = |part: &str| {
                part.parse::<log::LevelFilter>().is_ok() || part.split('=').next() == Some("cuguard")
            };
            let mut builder = env_filter::Builder::new();
            if value.split(',').any(meant) && builder.try_parse(&value).is_ok() {
                return Some(builder.build());
            }
            self.ignore(
                "CUGUARD_LOG",
                &value,
                "it must be off, error, warn, info or debug, or a filter like cuguard=info",
            )
        });
        chosen.unwrap_or_else(|| env_filter::Builder::new().filter_level(log::LevelFilter::Warn).build())
    }

    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let list = self.text(name).unwrap_or_default();
        list.split(':').map(unquote).filter(|part| !part.is_empty()).map(|part| self.resolve(part)).collect()
    }

    pub fn toolkits(&mut self) -> Vec<(&'static str, PathBuf)> {
        const NAME: &str = "CUGUARD_TOOLKITS";
        let mut roots = vec![];
        for root in self.paths(NAME) {
            if !root.is_dir() {
                self.complaints.push(format!(
                    "{NAME} names {}, which is not a folder; separate folders with ':'",
                    root.display()
                ));
            }
            roots.push((NAME, root));
        }
        roots.extend(TOOLKIT_VARIABLES.iter().filter_map(|&name| Some((name, self.path(name)?))));
        roots
    }

    pub fn words(&self, name: &str) -> Vec<String> {
        let value = self.text(name).unwrap_or_default();
        value.split([',', ' ']).filter(|word| !word.is_empty()).map(String::from).collect()
    }

    pub fn own_folders(&self) -> Vec<(PathBuf, String)> {
        let caches = self.path("XDG_CACHE_HOME").or(self.path("HOME").map(|home| home.join(".cache")));
        let temporary = self.path("TMPDIR").unwrap_or("/tmp".into());
        caches
            .map(|parent| (parent, "cuguard".into()))
            .into_iter()
            .chain([(temporary, format!("cuguard-{}", trusted::user_id()))])
            .collect()
    }

    pub fn complain_of_misspelt_names(&mut self) {
        for (key, _) in &self.variables {
            let Some(key) = key
                .to_str()
                .filter(|key| key.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("cug")))
            else {
                continue;
            };
            let near = |name: &&&str| strsim::damerau_levenshtein(name, &key.to_ascii_uppercase()) <= 1;
            if let Some(meant) = NAMES.iter().find(near).filter(|_| !NAMES.contains(&key)) {
                self.complaints.push(format!("{key} is ignored: did you mean {meant}?"));
            }
        }
    }
}
