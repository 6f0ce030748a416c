//! What the core asks its driver to do.

use enum_map::EnumMap;

use super::{ClientId, LinkId};
use crate::protocol::{Cause, Malformed};

/// What the caller has to do, in the order of the fields.
#[derive(Default)]
pub struct Effects {
    pub actions: Vec<Action>,
    pub links_to_write: Vec<LinkId>,
    pub clients_to_write: Vec<ClientId>,
    /// Their [`Status`](super::Status) has changed.
    pub clients_to_wake: Vec<ClientId>,
    pub failures: EnumMap<Cause, u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Connect(LinkId),
    /// Counts against the health of the link's backend.
    Blame(LinkId, Fault),
    Close(LinkId),
    /// The client has stayed long enough to be worth TCP keepalive.
    KeepAlive(ClientId),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it has answered nothing for request_timeout")]
    Silent,
    #[error("it closed a link before it had answered")]
    HungUp,
    #[error("it accepted a link and then did not answer on it")]
    NotOpened,
    #[error(transparent)]
    Malformed(Malformed),
    #[error("it answered \"{0}\"")]
    Unavailable(String),
}
