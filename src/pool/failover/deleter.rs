//! Deleting keys from one backend, as the users that wrote them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;

use super::journal::Written;
use crate::config::Timeouts;
use crate::net::{DialError, dial_fresh};
use crate::pool::{Addresses, CallError, Caller};
use crate::protocol::{Identity, Protocol, Verdict, is_removed, removal};

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("it did not answer in time")]
    TimedOut,
    /// The reply is not shown, since it may quote the key.
    #[error("it refused; the user that wrote a key must be able to log in and delete it")]
    Refused,
}

pub struct Deleter {
    protocol: Protocol,
    addresses: Addresses,
    timeouts: Timeouts,
    connections: AHashMap<Identity, Caller>,
}

/// More users and databases than this take turns.
const MAX_CONNECTIONS: usize = 16;

impl Deleter {
    pub fn new(protocol: Protocol, addresses: &Addresses, timeouts: Timeouts) -> Self {
        Self {
            protocol,
            addresses: Arc::clone(addresses),
            timeouts,
            connections: AHashMap::new(),
        }
    }

    pub async fn delete(&mut self, keys: &[Arc<Written>]) -> Result<(), DeleteError> {
        let mut by_identity = AHashMap::<_, Vec<_>>::new();
        for written in keys {
            by_identity
                .entry(&written.identity)
                .or_default()
                .push(&written.key[..]);
        }
        for (identity, keys) in by_identity {
            let deleted =
                tokio::time::timeout(self.timeouts.request, self.delete_as(identity, &keys));
            deleted.await.map_err(|_| DeleteError::TimedOut)??;
        }
        Ok(())
    }

    async fn delete_as(&mut self, identity: &Identity, keys: &[&[u8]]) -> Result<(), DeleteError> {
        if self.connections.len() >= MAX_CONNECTIONS && !self.connections.contains_key(identity) {
            self.connections.clear();
        }
        let caller = match self.connections.entry(identity.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let dialed = dial_fresh(&self.addresses, b"", self.timeouts.connect).await?;
                let mut caller = Caller::new(self.protocol, dialed);
                if caller.open(identity).await? != Verdict::Fine {
                    return Err(DeleteError::Refused);
                }
                unknown.insert(caller)
            }
        };
        let mut scratch = Vec::new();
        keys.iter()
            .for_each(|key| caller.queue(removal(self.protocol, key, &mut scratch)));
        let replies = caller.exchange().await?;
        match replies.iter().all(|reply| is_removed(self.protocol, reply)) {
            true => Ok(()),
            false => Err(DeleteError::Refused),
        }
    }
}
