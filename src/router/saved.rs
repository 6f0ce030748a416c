//! A routed client in the form in which another process takes it over.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use socket2::Socket;

use super::Parted;
use super::core::{Detached, OwnLink};
use crate::net::{Dialed, Endpoint};
use crate::placement::KeyHash;
use crate::protocol::{ByteQueue, Identity, SavedSession, Session};

/// It may hold a password. It goes with the client's socket, and then one for each link.
#[derive(Serialize, Deserialize)]
pub struct SavedClient {
    session: SavedSession,
    identity: Identity,
    #[serde(with = "serde_bytes")]
    input: Vec<u8>,
    #[serde(with = "serde_bytes")]
    output: Vec<u8>,
    is_closing: bool,
    links: Vec<SavedLink>,
}

#[derive(Serialize, Deserialize)]
struct SavedLink {
    backend: String,
    blocks: bool,
    key: Option<u64>,
}

impl Parted {
    pub fn save(self) -> (SavedClient, Vec<OwnedFd>) {
        let (mut sockets, mut links) = (vec![self.endpoint.into_socket().into()], Vec::new());
        for (own, dialed, _) in self.links {
            sockets.push(dialed.endpoint.into_socket().into());
            links.push(SavedLink {
                backend: own.backend.to_string(),
                blocks: own.blocks,
                key: own.key.map(KeyHash::get),
            });
        }
        let saved = SavedClient {
            session: self.state.session.save(),
            identity: self.state.identity,
            input: self.state.input.to_vec(),
            output: self.state.output,
            is_closing: self.state.is_closing,
            links,
        };
        (saved, sockets)
    }

    /// `None` if the state is inconsistent, or a socket cannot be used.
    pub fn restore(saved: SavedClient, sockets: Vec<OwnedFd>) -> Option<Self> {
        let is_distinct = match &saved.links[..] {
            [] | [_] => true,
            [watching, blocked] => !watching.blocks && blocked.blocks,
            _ => false,
        };
        if !is_distinct || sockets.len() != 1 + saved.links.len() {
            return None;
        }
        let mut endpoints = sockets
            .into_iter()
            .map(|socket| Endpoint::new(Socket::from(socket)).ok());
        let endpoint = endpoints.next()??;
        let link = |(link, endpoint): (SavedLink, Option<Endpoint>)| {
            let own = OwnLink {
                backend: link.backend.into(),
                blocks: link.blocks,
                key: link.key.map(KeyHash::from_raw),
            };
            let endpoint = endpoint?;
            // A link that has broken meanwhile has no peer, and so matches no backend.
            let address = endpoint
                .socket()
                .peer_addr()
                .or_else(|_| endpoint.socket().local_addr())
                .ok()?;
            Some((
                own,
                Dialed {
                    endpoint,
                    address: Arc::new(address),
                    sent_bytes: 0,
                },
                None,
            ))
        };
        let session = Session::restore(saved.session)?;
        let protocol = session.protocol();
        let state = Detached {
            session,
            identity: saved.identity,
            input: ByteQueue::from(saved.input),
            output: saved.output,
            is_closing: saved.is_closing,
            ..Detached::new(protocol)
        };
        Some(Self {
            endpoint,
            state,
            links: saved
                .links
                .into_iter()
                .zip(endpoints)
                .map(link)
                .collect::<Option<_>>()?,
        })
    }
}
