//! Deleting keys from one backend, as the users that wrote them.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::AHashMap;

use super::journal::Written;
use crate::config::Timeouts;
use crate::net::{DialError, dial_fresh};
use crate::pool::{Addresses, CallError, Caller};
use crate::protocol::{Identity, Protocol, Verdict, is_removed, overwrite, removal};

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error(transparent)]
    Dial(#[from] DialError),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("it did not answer in time")]
    TimedOut,
    /// The reply is not shown, since it may quote the key.
    #[error(
        "it refused; the user that wrote a key, or the one that wrote last, must be able to log in"
    )]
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

    /// Returns how many keys were left because their writer may neither delete nor set them, and so is
    /// unlikely to have written them. If a writer can no longer log in, `other`'s login is tried.
    pub async fn delete(
        &mut self,
        keys: &[Arc<Written>],
        other: &Identity,
    ) -> Result<usize, DeleteError> {
        let mut by_identity = AHashMap::<_, Vec<_>>::new();
        for written in keys {
            by_identity
                .entry(&written.identity)
                .or_default()
                .push(&written.key[..]);
        }
        let (mut kept, patience) = (0, self.timeouts.request);
        for (identity, keys) in by_identity {
            let deleted = async {
                match self.delete_as(identity, &keys).await {
                    Err(DeleteError::Refused) => match self
                        .delete_as(&identity.with_login_of(other), &keys)
                        .await?
                    {
                        0 => Ok(0),
                        _ => Err(DeleteError::Refused),
                    },
                    deleted => deleted,
                }
            };
            kept += tokio::time::timeout(patience, deleted)
                .await
                .map_err(|_| DeleteError::TimedOut)??;
        }
        Ok(kept)
    }

    async fn delete_as(
        &mut self,
        identity: &Identity,
        keys: &[&[u8]],
    ) -> Result<usize, DeleteError> {
        let protocol = self.protocol;
        let caller = self.connection(identity).await?;
        let (mut left, mut scratch) = (keys.to_vec(), Vec::new());
        for is_retry in [false, true] {
            for key in &left {
                caller.queue(match is_retry {
                    false => removal(protocol, key, &mut scratch),
                    true => overwrite(key, &mut scratch),
                });
            }
            let replies = caller.exchange().await?;
            let is_denied = |reply: &[u8]| reply.starts_with(b"-NOPERM");
            if !replies
                .iter()
                .all(|reply| is_removed(protocol, reply) || is_denied(reply))
            {
                return Err(DeleteError::Refused);
            }
            let denied = left
                .into_iter()
                .zip(&replies)
                .filter(|(_, reply)| is_denied(reply));
            left = denied.map(|(key, _)| key).collect();
        }
        Ok(left.len())
    }

    async fn connection(&mut self, identity: &Identity) -> Result<&mut Caller, DeleteError> {
        if self.connections.len() >= MAX_CONNECTIONS && !self.connections.contains_key(identity) {
            self.connections.clear();
        }
        match self.connections.entry(identity.clone()) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => {
                let dialed = dial_fresh(&self.addresses, b"", self.timeouts.connect).await?;
                let mut caller = Caller::new(self.protocol, dialed);
                match caller.open(identity).await? {
                    Verdict::Fine => Ok(unknown.insert(caller)),
                    _ => Err(DeleteError::Refused),
                }
            }
        }
    }
}
