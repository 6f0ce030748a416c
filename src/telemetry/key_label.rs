//! How a key is shown to people.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::{Serialize, Serializer};

use crate::placement::KeyHash;

/// The standard hasher is SipHash under a secret from the operating system, so whoever reads a
/// fingerprint cannot test guesses against it.
static SECRET: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A key's fingerprint or, where the operator has opted in, the key with all but ASCII escaped.
#[derive(Clone, Debug)]
pub struct KeyLabel {
    pub hash: KeyHash,
    pub plain: Option<Box<[u8]>>,
}

impl KeyLabel {
    /// Hides a key that was read while keys were shown, if they no longer are.
    pub fn shown(self, show_keys: bool) -> Self {
        Self {
            plain: self.plain.filter(|_| show_keys),
            ..self
        }
    }
}

impl fmt::Display for KeyLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.plain {
            None => write!(f, "{:016x}", SECRET.hash_one(self.hash)),
            Some(key) => key.escape_ascii().fmt(f),
        }
    }
}

impl Serialize for KeyLabel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
