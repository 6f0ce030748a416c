//! A pool's `health` table.

use std::time::Duration;

use serde::Deserialize;

use super::value::{self, Choice};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { probe = \"memcached\" }"
)]
pub struct Health {
    #[serde(deserialize_with = "value::choice")]
    pub probe: Probe,
    #[serde(deserialize_with = "value::period")]
    pub interval: Duration,
    #[serde(deserialize_with = "value::period")]
    pub timeout: Duration,
    #[serde(deserialize_with = "value::count")]
    pub fall: u32,
    #[serde(deserialize_with = "value::count")]
    pub rise: u32,
    #[serde(deserialize_with = "value::count")]
    pub eject_after: u32,
}

impl Default for Health {
    fn default() -> Self {
        Self {
            probe: Probe::Tcp,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(1),
            fall: 3,
            rise: 2,
            eject_after: 3,
        }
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
