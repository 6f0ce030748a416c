//! Where the configuration comes from, and whether it has changed there.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use toml::de::DeTable;

use crate::config::{Choice, Config, ConfigError, LogFormat, LogLevel, Origin};

/// A file that was refused may have been refused for its size, so a large one is not parsed again.
const MAX_REFUSED_FILE_BYTES: u64 = 1 << 20;

/// Flags that win over the file, at every reload too.
#[derive(Clone, Copy, Default)]
pub struct Overrides {
    pub workers: Option<u32>,
    pub watch: bool,
    pub log_format: Option<LogFormat>,
    pub log_level: Option<LogLevel>,
}

pub struct Source {
    kind: Kind,
    overrides: Overrides,
    /// The file as it was when last read, and when last looked at.
    loaded: Option<Stamp>,
    seen: Option<Stamp>,
    /// The text that was last loaded, until it is put in force.
    pending: Option<String>,
    in_force: String,
}

enum Kind {
    File(PathBuf),
    /// Flags, written out as a file would be, so that they are validated the same way.
    Flags(String),
}

/// Follows links, so it changes when a Kubernetes ConfigMap swaps one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    identity: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        std::fs::metadata(path).ok().map(|file| Self {
            identity: (file.dev(), file.ino()),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

impl Source {
    pub fn file(path: PathBuf, overrides: Overrides) -> Self {
        Self::new(Kind::File(path), overrides)
    }

    pub fn flags(table: &toml::Table, overrides: Overrides) -> Self {
        Self::new(Kind::Flags(table.to_string()), overrides)
    }

    fn new(kind: Kind, overrides: Overrides) -> Self {
        Self {
            kind,
            overrides,
            loaded: None,
            seen: None,
            pending: None,
            in_force: String::new(),
        }
    }

    pub(super) fn load(&mut self) -> Result<Config, ConfigError> {
        self.loaded = self.stamp();
        let text = self.read()?;
        let config = self.parse(&text)?;
        self.pending = Some(text);
        Ok(config)
    }

    /// Says that what was last loaded is now in force.
    pub(super) fn put_in_force(&mut self) {
        if let Some(text) = self.pending.take() {
            self.in_force = text;
        }
    }

    pub(super) fn text_in_force(&self) -> &str {
        &self.in_force
    }

    /// Takes over the text that was in force in the last binary.
    pub(super) fn resume(&mut self, text: String) -> Result<Config, ConfigError> {
        (self.loaded, self.in_force) = (self.stamp(), text);
        self.parse(&self.in_force)
    }

    pub(super) fn differs_from_text_in_force(&self) -> bool {
        !self.read().is_ok_and(|text| text == self.in_force)
    }

    /// Reads the configuration without recording that, so [`Self::has_changed`] is not affected.
    pub(super) fn peek(&self) -> Result<Config, ConfigError> {
        self.parse(&self.read()?)
    }

    fn stamp(&self) -> Option<Stamp> {
        match &self.kind {
            Kind::Flags(_) => None,
            Kind::File(path) => Stamp::of(path),
        }
    }

    fn read(&self) -> Result<String, ConfigError> {
        match &self.kind {
            Kind::Flags(text) => Ok(text.clone()),
            Kind::File(path) => Config::read_file(path),
        }
    }

    fn parse(&self, text: &str) -> Result<Config, ConfigError> {
        let origin = match &self.kind {
            Kind::Flags(_) => Origin::Flags,
            Kind::File(path) => Origin::File(path.clone()),
        };
        let mut config = Config::parse(text, origin)?;
        let Overrides {
            workers,
            watch,
            log_format,
            log_level,
        } = self.overrides;
        config.process.workers = workers.or(config.process.workers);
        config.process.watch |= watch;
        config.log.format = log_format.unwrap_or(config.log.format);
        config.log.level = log_level.unwrap_or(config.log.level);
        Ok(config)
    }

    /// The log format that was asked for, as far as a configuration that cannot be loaded tells.
    pub(super) fn intended_log_format(&self) -> LogFormat {
        let in_file = || {
            let Kind::File(path) = &self.kind else {
                return None;
            };
            let file = std::fs::metadata(path).ok()?;
            if !file.is_file() || file.len() > MAX_REFUSED_FILE_BYTES {
                return None;
            }
            let text = std::fs::read_to_string(path).ok()?;
            let (table, _mistakes) = DeTable::parse_recoverable(&text);
            let format = table.get_ref().get("log")?.get_ref().get("format")?;
            LogFormat::from_word(format.get_ref().as_str()?).ok()
        };
        (self.overrides.log_format.or_else(in_file)).unwrap_or_default()
    }

    /// Whether the file differs from the one last read and has held still since the last call. One
    /// that is being written could be valid and yet lack half its backends.
    pub(super) fn has_changed(&mut self) -> bool {
        let now = self.stamp();
        std::mem::replace(&mut self.seen, now) == now && now != self.loaded
    }
}
