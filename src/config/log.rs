//! `[log]`.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use toml::Value;

use super::value::{self, Choice};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [log] table")]
pub struct Log {
    #[serde(deserialize_with = "value::choice")]
    pub format: LogFormat,
    #[serde(deserialize_with = "value::choice")]
    pub level: LogLevel,
    #[serde(deserialize_with = "access_target")]
    pub access: Option<AccessTarget>,
    pub show_keys: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Choice for LogFormat {
    const WORDS: &[(&str, Self)] = &[("text", Self::Text), ("json", Self::Json)];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

impl Choice for LogLevel {
    const WORDS: &[(&str, Self)] = &[
        ("error", Self::Error),
        ("warn", Self::Warn),
        ("info", Self::Info),
        ("debug", Self::Debug),
    ];
}

/// Where the access log goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessTarget {
    Stdout,
    Stderr,
    File(PathBuf),
}

impl fmt::Display for AccessTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stdout => f.write_str("stdout"),
            Self::Stderr => f.write_str("stderr"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

fn access_target<'de, D: Deserializer<'de>>(from: D) -> Result<Option<AccessTarget>, D::Error> {
    value::convert(from, |value| {
        let refusal = || {
            format!(
                "access cannot be {value}; use a file's path, \"stdout\", \"stderr\" or \"off\""
            )
        };
        let text = match value {
            Value::String(text) => text,
            Value::Boolean(false) => return Ok(None),
            _ => return Err(refusal()),
        };
        match text.trim().to_lowercase().as_str() {
            "off" | "none" | "false" => Ok(None),
            "stdout" | "-" => Ok(Some(AccessTarget::Stdout)),
            "stderr" => Ok(Some(AccessTarget::Stderr)),
            "" | "on" | "true" => Err(refusal()),
            _ => Ok(Some(AccessTarget::File(text.into()))),
        }
    })
}
