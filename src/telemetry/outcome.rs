//! The ways a connection can turn out. Their names are metric labels and access log values.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use enum_map::{Enum, EnumMap};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::key::Invalid;
use crate::placement::{Placed, Refusal};

/// Why a client never reached a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Rejected {
    NoData,
    HeaderTimeout,
    HeaderTruncated,
    EmptyKey,
    KeyTooLong,
    BadProxyHeader,
    BadClientHello,
    NoServerName,
    NotAllowed,
    Evicted,
    NoBackend,
    HomeDown,
    HomeDraining,
    HomeFull,
    LocalError,
    Shutdown,
}

impl From<Invalid> for Rejected {
    fn from(invalid: Invalid) -> Self {
        match invalid {
            Invalid::EmptyKey => Self::EmptyKey,
            Invalid::KeyTooLong(_) => Self::KeyTooLong,
            Invalid::ProxyHeader(_) => Self::BadProxyHeader,
            Invalid::ClientHello(_) => Self::BadClientHello,
            Invalid::NoServerName => Self::NoServerName,
        }
    }
}

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoBackend => Self::NoBackend,
            Refusal::HomeDown => Self::HomeDown,
            Refusal::HomeDraining => Self::HomeDraining,
            Refusal::HomeFull => Self::HomeFull,
        }
    }
}

/// [`Placed`], as a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Placement {
    Home,
    Overflow,
    Failover,
}

impl From<Placed> for Placement {
    fn from(placed: Placed) -> Self {
        match placed {
            Placed::Home => Self::Home,
            Placed::Overflow => Self::Overflow,
            Placed::Failover => Self::Failover,
        }
    }
}

/// A failure that is a backend's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum BackendError {
    Connect,
    Timeout,
    Reset,
    Probe,
}

/// What the proxy was doing when its own host ran short of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Operation {
    Accept,
    Connect,
    Pipe,
}

/// How a reload ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Reload {
    Success,
    Failure,
}

/// Why a line was not logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Dropped {
    RateLimit,
    Output,
}

/// A counter for each value of a label.
pub struct Tally<Label: Enum>(EnumMap<Label, AtomicU64>);

impl<Label: Enum> Default for Tally<Label> {
    fn default() -> Self {
        Self(EnumMap::default())
    }
}

impl<Label: Enum> Tally<Label> {
    pub fn add(&self, label: Label, amount: u64) {
        self.0[label].fetch_add(amount, Relaxed);
    }

    pub fn counts(&self) -> impl Iterator<Item = (Label, u64)> {
        self.0
            .iter()
            .map(|(label, count)| (label, count.load(Relaxed)))
    }

    pub fn get(&self, label: Label) -> u64 {
        self.0[label].load(Relaxed)
    }
}
