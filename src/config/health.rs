//! A pool's `health` table.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::value::{self, Choice, Name};

const MAX_PASSWORD_BYTES: u64 = 1024;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Health {
    pub probe: Probe,
    /// Whether `probe` is written in the file. If not, it follows the pool's protocol.
    pub names_its_probe: bool,
    pub interval: Duration,
    pub timeout: Duration,
    pub fall: u32,
    pub rise: u32,
    pub eject_after: u32,
    /// Only with the Redis probe.
    pub login: Option<Login>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Login {
    pub username: Option<String>,
    pub password: Secret,
}

/// Text that formatting never shows.
#[derive(Clone, PartialEq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[derive(Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { probe = \"memcached\" }"
)]
struct Table {
    #[serde(deserialize_with = "value::some_choice")]
    probe: Option<Probe>,
    #[serde(deserialize_with = "value::period")]
    interval: Duration,
    #[serde(deserialize_with = "value::period")]
    timeout: Duration,
    #[serde(deserialize_with = "value::count")]
    fall: u32,
    #[serde(deserialize_with = "value::count")]
    rise: u32,
    #[serde(deserialize_with = "value::count")]
    eject_after: u32,
    username: Option<Name>,
    #[serde(deserialize_with = "password_file")]
    password_file: Option<Secret>,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            probe: None,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(1),
            fall: 3,
            rise: 2,
            eject_after: 3,
            username: None,
            password_file: None,
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        Self::try_from(Table::default()).expect("the defaults are valid")
    }
}

impl TryFrom<Table> for Health {
    type Error = &'static str;

    fn try_from(table: Table) -> Result<Self, Self::Error> {
        let username = table.username.map(|name| name.0);
        let (probe, login) = match (table.probe, table.password_file) {
            (_, None) if username.is_some() => {
                return Err("health.username needs a password; add health.password_file");
            }
            (probe, None) => (probe.unwrap_or(Probe::Tcp), None),
            (None | Some(Probe::Redis), Some(password)) => {
                (Probe::Redis, Some(Login { username, password }))
            }
            (Some(_), Some(_)) => {
                return Err(
                    "only the Redis probe logs in; set probe = \"redis\", or remove password_file",
                );
            }
        };
        Ok(Self {
            probe,
            names_its_probe: table.probe.is_some(),
            interval: table.interval,
            timeout: table.timeout,
            fall: table.fall,
            rise: table.rise,
            eject_after: table.eject_after,
            login,
        })
    }
}

fn password_file<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Secret>, D::Error> {
    value::convert(from, |value| {
        let path = value.as_str().ok_or("password_file is a path, in quotes")?;
        let password = read_password(path).map_err(|problem| format!("password_file {problem}"))?;
        Ok(Some(password))
    })
}

/// No message holds any of the file's content.
pub fn read_password(path: &str) -> Result<Secret, String> {
    let unreadable = |error| format!("cannot be read: {error}; check the path and who may read it");
    // Opening a FIFO would block a reload, and with it signals and probes.
    if !std::fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err("is not a regular file; check the path".into());
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_PASSWORD_BYTES + 1).read_to_end(&mut bytes))
        .map_err(unreadable)?;
    if bytes.len() as u64 > MAX_PASSWORD_BYTES {
        return Err(format!(
            "is over the limit of {MAX_PASSWORD_BYTES} bytes; check the path"
        ));
    }
    let text = String::from_utf8(bytes).map_err(|_| "is not UTF-8; save it as UTF-8")?;
    match text
        .trim_start_matches('\u{feff}')
        .trim_end_matches(['\r', '\n'])
    {
        "" => Err("is empty; put the password in it".into()),
        lines if lines.contains(['\r', '\n']) => {
            Err("has more than one line; put only the password in it".into())
        }
        password => Ok(Secret(password.into())),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Tcp,
    Memcached,
    Redis,
}

impl Choice for Probe {
    const WORDS: &[(&str, Self)] = &[
        ("tcp", Self::Tcp),
        ("memcached", Self::Memcached),
        ("redis", Self::Redis),
    ];
}
