//! The `CUGUARD_*` variables. A bad one gives one complaint and its default.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{private, rules};

pub const NAMES: [&str; 11] = [
    "CUGUARD_MODE",
    "CUGUARD_LOG",
    "CUGUARD_JOURNAL",
    "CUGUARD_JOURNAL_SIZE",
    "CUGUARD_TOOLKITS",
    "CUGUARD_DISABLE",
    "CUGUARD_UNGROUP_DIGITS",
    "CUGUARD_CAPTURE",
    "CUGUARD_CACHE",
    "CUGUARD_CACHE_SIZE",
    "CUGUARD_CACHE_MODE",
];
const TOOLKIT_VARIABLES: [&str; 4] = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "VIRTUAL_ENV"];
const DEFAULT_JOURNAL_SIZE: u64 = 256_000_000;
const DEFAULT_CACHE_SIZE: u64 = 2_000_000_000;
const MIN_SIZE: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Repair,
    Observe,
    Strict,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    Failed,
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheMode {
    #[default]
    Private,
    Shared,
    ReadOnly,
}

const MODES: &[(&str, Mode)] =
    &[("repair", Mode::Repair), ("observe", Mode::Observe), ("strict", Mode::Strict), ("off", Mode::Off)];
const CAPTURES: &[(&str, Option<Capture>)] =
    &[("failed", Some(Capture::Failed)), ("all", Some(Capture::All)), ("off", None)];
const CACHE_MODES: &[(&str, CacheMode)] =
    &[("private", CacheMode::Private), ("shared", CacheMode::Shared), ("read-only", CacheMode::ReadOnly)];
const SWITCH: &[(&str, bool)] = &[
    ("1", true),
    ("true", true),
    ("yes", true),
    ("on", true),
    ("0", false),
    ("false", false),
    ("no", false),
    ("off", false),
];

pub struct Settings {
    pub mode: Mode,
    pub log: env_filter::Filter,
    pub journal: Option<PathBuf>,
    pub journal_size: u64,
    /// Where to look for toolkits, each with the variable that named it.
    pub toolkits: Vec<(&'static str, PathBuf)>,
    pub disabled: Vec<&'static str>,
    pub ungroup_digits: bool,
    pub capture: Option<Capture>,
    pub cache: Option<PathBuf>,
    pub cache_size: u64,
    pub cache_mode: CacheMode,
    /// Candidates for the guard's own folder, as a parent and a name.
    pub own_folders: Vec<(PathBuf, String)>,
    pub complaints: Vec<String>,
}

impl Settings {
    /// Relative paths are taken from `start`, since the host may change its working directory.
    pub fn read(variables: impl IntoIterator<Item = (OsString, OsString)>, start: &Path) -> Self {
        let mut reader = Reader { variables: variables.into_iter().collect(), start, complaints: vec![] };
        reader.complain_of_misspelt_names();
        let journal = reader.path("CUGUARD_JOURNAL");
        let mut capture = reader.choice("CUGUARD_CAPTURE", CAPTURES).flatten();
        if journal.is_none() && capture.take().is_some() {
            reader
                .complaints
                .push("CUGUARD_CAPTURE is ignored: it needs CUGUARD_JOURNAL to name a folder".into());
        }
        Self {
            mode: reader.choice("CUGUARD_MODE", MODES).unwrap_or_default(),
            log: reader.filter(),
            journal,
            journal_size: reader.size("CUGUARD_JOURNAL_SIZE").unwrap_or(DEFAULT_JOURNAL_SIZE),
            toolkits: reader.toolkits(),
            disabled: reader.disabled(),
            ungroup_digits: reader.choice("CUGUARD_UNGROUP_DIGITS", SWITCH).unwrap_or(false),
            capture,
            cache: reader.path("CUGUARD_CACHE"),
            cache_size: reader.size("CUGUARD_CACHE_SIZE").unwrap_or(DEFAULT_CACHE_SIZE),
            cache_mode: reader.choice("CUGUARD_CACHE_MODE", CACHE_MODES).unwrap_or_default(),
            own_folders: reader.own_folders(),
            complaints: reader.complaints,
        }
    }

    pub fn allows(&self, rule: &rules::Rule) -> bool {
        !self.disabled.contains(&rule.name)
    }

    /// Whether compiles run in the C locale.
    pub fn shields_locale(&self) -> bool {
        matches!(self.mode, Mode::Repair | Mode::Strict) && self.allows(&rules::locale::RULE)
    }

    pub fn shows_failures(&self) -> bool {
        self.shows(log::Level::Error)
    }

    pub fn shows(&self, level: log::Level) -> bool {
        self.log.enabled(&log::Metadata::builder().level(level).target("cuguard").build())
    }
}

/// Whether a value of `CUGUARD_MODE` means off. It allocates nothing, so the loader's hook may ask.
pub fn means_off(value: &str) -> bool {
    unquote(value).eq_ignore_ascii_case("off")
}

/// An env file leaves a carriage return or quotes on a value.
fn unquote(value: &str) -> &str {
    let value = value.trim();
    ['"', '\'']
        .iter()
        .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(value)
        .trim()
}

/// So that `Read_Only` is `read-only`.
pub fn same_word(a: &str, b: &str) -> bool {
    let letters = |word: &str| word.replace(['-', '_'], "").to_ascii_lowercase();
    letters(a) == letters(b)
}

struct Reader<'a> {
    variables: Vec<(OsString, OsString)>,
    start: &'a Path,
    complaints: Vec<String>,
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

    fn path(&self, name: &str) -> Option<PathBuf> {
        let raw = self.raw(name)?;
        if raw.to_str().is_none() {
            Some(self.start.join(raw))
        } else {
            Some(self.resolve(&self.text(name)?))
        }
    }

    fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        let value = self.text(name)?;
        choices.iter().find(|(word, _)| same_word(word, &value)).map(|(_, choice)| *choice).or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.ignore(name, &value, &format!("it must be one of {}", words.join(", ")))
        })
    }

    fn size(&mut self, name: &str) -> Option<u64> {
        let value = self.text(name)?;
        parse_size::parse_size(&value)
            .ok()
            .filter(|&size| size >= MIN_SIZE)
            .or_else(|| self.ignore(name, &value, "it must be a size of at least 4KiB, such as 500M or 2G"))
    }

    fn filter(&mut self) -> env_filter::Filter {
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

    fn toolkits(&mut self) -> Vec<(&'static str, PathBuf)> {
        const NAME: &str = "CUGUARD_TOOLKITS";
        let mut roots = vec![];
        for part in
            self.text(NAME).unwrap_or_default().split(':').map(unquote).filter(|part| !part.is_empty())
        {
            let root = self.resolve(part);
            if !root.is_dir() {
                self.complaints
                    .push(format!("{NAME} names {part}, which is not a folder; separate folders with ':'"));
            }
            roots.push((NAME, root));
        }
        roots.extend(TOOLKIT_VARIABLES.iter().filter_map(|&name| Some((name, self.path(name)?))));
        roots
    }

    fn disabled(&mut self) -> Vec<&'static str> {
        let value = self.text("CUGUARD_DISABLE").unwrap_or_default();
        let mut disabled = vec![];
        for word in value.split([',', ' ']).filter(|word| !word.is_empty()) {
            match rules::named(word) {
                Some(rule) => disabled.push(rule.name),
                None => self.complaints.push(format!(
                    "CUGUARD_DISABLE names {word}, which is no rule; `cuguard rules` lists them"
                )),
            }
        }
        disabled.sort_unstable();
        disabled
    }

    fn own_folders(&self) -> Vec<(PathBuf, String)> {
        let caches = self.path("XDG_CACHE_HOME").or(self.path("HOME").map(|home| home.join(".cache")));
        let temporary = self.path("TMPDIR").unwrap_or("/tmp".into());
        caches
            .map(|parent| (parent, "cuguard".into()))
            .into_iter()
            .chain([(temporary, format!("cuguard-{}", private::user_id()))])
            .collect()
    }

    fn complain_of_misspelt_names(&mut self) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Settings {
        Settings::read(variables.iter().map(|(key, value)| (key.into(), value.into())), Path::new("/start"))
    }

    #[test]
    fn values_as_people_type_them_read_like_clean_ones() {
        let settings = read(&[
            ("CUGUARD_MODE", " \"Strict\"\r"),
            ("CUGUARD_LOG", "INFO\r"),
            ("CUGUARD_JOURNAL", "~/logs\r"),
            ("HOME", "/home/a"),
            ("CUGUARD_CACHE", "kernels "),
            ("CUGUARD_CACHE_SIZE", "5 gb"),
            ("CUGUARD_CACHE_MODE", "ReadOnly"),
            ("CUGUARD_DISABLE", "Header_Mismatch, locale,"),
            ("CUGUARD_TOOLKITS", ":/usr: /etc :"),
        ]);
        assert_eq!(settings.complaints, [""; 0]);
        assert_eq!(
            (settings.mode, settings.cache_mode, settings.cache_size),
            (Mode::Strict, CacheMode::ReadOnly, 5_000_000_000)
        );
        assert!(settings.shows(log::Level::Info) && !settings.shows(log::Level::Debug));
        assert_eq!(
            (settings.journal, settings.cache),
            (Some("/home/a/logs".into()), Some("/start/kernels".into()))
        );
        assert_eq!(settings.disabled, ["header-mismatch", "locale"]);
        assert_eq!(
            settings.toolkits,
            [("CUGUARD_TOOLKITS", "/usr".into()), ("CUGUARD_TOOLKITS", "/etc".into())]
        );
    }

    #[test]
    fn a_bad_setting_gets_one_complaint_and_the_default() {
        for bad in [
            ("CUGUARD_MODE", "fix"),
            ("CUGUARD_LOG", "verbose"),
            ("CUGUARD_LOG", "cuguard=loud"),
            ("CUGUARD_DISABLE", "nope"),
            ("CUGUARD_CAPTURE", "all"),
            ("CUGUARD_JOURNAL_SIZE", "big"),
            ("CUGUARD_TOOLKITS", "/no/such"),
            ("CUGUARD_MOED", "off"),
        ] {
            let settings = read(&[bad]);
            assert!(
                matches!(&settings.complaints[..], [only] if only.contains(bad.0)),
                "{bad:?}: {:?}",
                settings.complaints
            );
            assert!(settings.mode == Mode::Repair && settings.shows(log::Level::Warn));
        }
    }
}
