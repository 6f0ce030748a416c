//! What look-ups find, and how they fail.

use std::fmt;
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;

use crate::config::Host;
use crate::telemetry::process::COUNTERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(ip: IpAddr) -> Self {
        match ip {
            IpAddr::V4(_) => Self::V4,
            IpAddr::V6(_) => Self::V6,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// One record of an SRV answer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    /// Absolute, so that no search domain is added to it.
    pub target: Host,
    pub port: u16,
    pub weight: u16,
}

/// Where a host name leads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Addresses {
    pub ips: Vec<IpAddr>,
    /// The name that has them, after the search list and aliases. Only the system's resolver says.
    pub canonical_name: Option<String>,
    /// The family that got no answer, so that `ips` says nothing about it.
    pub failed_family: Option<Family>,
}

impl Addresses {
    pub fn of(&self, family: Family) -> impl Iterator<Item = IpAddr> {
        (self.ips.iter().copied()).filter(move |&ip| Family::of(ip) == family)
    }

    pub fn has(&self, family: Family) -> bool {
        self.of(family).next().is_some()
    }
}

/// Never empty.
#[derive(Clone)]
pub enum Records {
    Services(Vec<Service>),
    Addresses(Addresses),
}

/// The result of one look-up. One that failed in part has both records and an error.
#[derive(Clone)]
pub struct Outcome {
    pub records: Option<Records>,
    pub error: Option<LookupError>,
}

impl From<LookupError> for Outcome {
    fn from(error: LookupError) -> Self {
        Self {
            records: None,
            error: Some(error),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LookupError {
    #[error("there is no such name")]
    NoSuchName,
    #[error("it has no records of that kind")]
    NoRecords,
    #[error("no answer came in time (dns.timeout)")]
    TimedOut,
    #[error("{0}")]
    Failed(String),
    #[error("for {0} only: {1}")]
    OneFamily(Family, Box<Self>),
    #[error(
        "the search list tries {0} and cannot resolve it ({1}), and a later domain may have another \
         server; mend DNS, or write the name in full with a dot at its end"
    )]
    SearchInterrupted(String, Box<Self>),
    #[error("its SRV record for {0:?} is left out, since that is not a host name")]
    UnusableTarget(String),
}

impl LookupError {
    pub fn failed(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }

    /// Whether a server said that there is nothing, as opposed to failing to say.
    pub fn is_negative_answer(&self) -> bool {
        matches!(self, Self::NoSuchName | Self::NoRecords)
    }
}

/// What a round of look-ups found.
#[derive(Clone, Default)]
pub struct Answers {
    pub(super) services: AHashMap<Host, Vec<Service>>,
    pub(super) hosts: AHashMap<Host, Addresses>,
    pub(super) failures: Vec<(Host, LookupError)>,
}

impl Answers {
    pub(super) fn add_failure(&mut self, name: &Host, error: LookupError) {
        COUNTERS.dns_failures.fetch_add(1, Relaxed);
        tracing::warn!(name = name.without_final_dot(), %error, "cannot resolve; the last good answer, if any, stays");
        self.failures.push((name.clone(), error));
    }
}
