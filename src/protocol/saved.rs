//! A session as one process hands it to the next.
//!
//! The two may be different versions, so a field may be added here, with a default, but never changed.
//! Input that the session has not taken travels separately, and is framed again from its start.

use serde::{Deserialize, Serialize};

use super::Cause;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedSession {
    Redis(Redis),
    Memcached(Memcached),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Redis {
    pub(super) name: Option<Vec<u8>>,
    pub(super) transaction: Option<Transaction>,
    /// The hash of the watched keys' routing key.
    pub(super) watched: Option<u64>,
    pub(super) ignoring: Option<Ignoring>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Transaction {
    /// The commands after `MULTI`, as arrays.
    Queued {
        commands: Vec<u8>,
        has_keys: bool,
    },
    Aborted,
}

/// What is left of a refused request: these bytes, and then these arguments.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ignoring {
    pub bytes: u32,
    pub arguments: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Memcached {
    pub(super) position: Position,
    pub(super) speaks_text: bool,
    pub(super) failed_retrieval: Option<Cause>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Position {
    Line,
    Keys {
        with_unique: bool,
        expiry: Option<i32>,
        key_bytes: u32,
        other_bytes: u32,
    },
    IgnoringData(usize),
    IgnoringLine,
}
