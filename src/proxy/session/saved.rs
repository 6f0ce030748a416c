//! A relayed connection in the form in which another process takes it over.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use socket2::SockAddr;

use super::Session;
use crate::net::Endpoint;
use crate::proxy::connect::local_error;
use crate::proxy::frozen::{Frozen, State};
use crate::proxy::record::ConnectionRecord;
use crate::proxy::subscription::Subscription;
use crate::proxy::timers::{SavedTimers, Timers};
use crate::proxy::worker::WorkerState;
use crate::relay::{Relay, SavedRelay};
use crate::router::LinkPermit;
use crate::telemetry::outcome::Operation;

#[derive(Serialize, Deserialize)]
pub struct SavedSession {
    relay: SavedRelay,
    timers: SavedTimers,
    address: SavedAddress,
    /// Whether its backend connection counts towards `max_links`.
    is_link: bool,
}

/// The address that was dialled, which the socket's own peer address need not equal.
#[derive(Serialize, Deserialize)]
enum SavedAddress {
    Ip { address: SocketAddr, scope: u32 },
    Unix(PathBuf),
}

impl SavedAddress {
    fn of(address: &SockAddr) -> Self {
        let scope = address.as_socket_ipv6().map_or(0, |it| it.scope_id());
        match address.as_socket() {
            Some(address) => Self::Ip { address, scope },
            None => Self::Unix(address.as_pathname().map(Into::into).unwrap_or_default()),
        }
    }

    fn restore(self) -> Option<SockAddr> {
        match self {
            Self::Ip { mut address, scope } => {
                if let SocketAddr::V6(address) = &mut address {
                    address.set_scope_id(scope);
                }
                Some(address.into())
            }
            Self::Unix(path) => SockAddr::unix(path).ok(),
        }
    }
}

impl Session {
    pub(super) fn freeze(self, record: ConnectionRecord, is_link: bool) {
        let worker = &self.subscription.worker;
        let saved = self.relay.save(&mut worker.scratch.borrow_mut());
        let Ok((relay, ends)) = saved.map_err(|error| local_error(Operation::Pipe, &error)) else {
            return;
        };
        let saved = SavedSession {
            relay,
            timers: self.timers.save(Instant::now()),
            address: SavedAddress::of(&self.address),
            is_link,
        };
        let frozen = Frozen {
            record,
            state: State::Relayed(saved),
            sockets: ends.map(|end| end.into_socket().into()).into(),
        };
        frozen.deposit(worker);
    }

    /// `None` has reset the connection.
    pub(in crate::proxy) fn restore(
        worker: Rc<WorkerState>,
        record: &ConnectionRecord,
        saved: SavedSession,
        sockets: Vec<OwnedFd>,
    ) -> Option<(Self, Option<LinkPermit>)> {
        let [client, backend] = <[OwnedFd; 2]>::try_from(sockets).ok()?.map(|socket| {
            Endpoint::new(socket.into()).map_err(|error| local_error(Operation::Accept, &error))
        });
        let relay = Relay::restore(saved.relay, [client.ok()?, backend.ok()?]);
        let (pool, view) = record.listener.current_pool();
        let session = Self {
            timers: Timers::restore(saved.timers, &view.settings, relay.phase(), Instant::now()),
            relay,
            address: Arc::new(saved.address.restore()?),
            // With 0, its home is checked before it passes a byte.
            subscription: Subscription::new(worker, pool, 0),
        };
        let link = saved.is_link.then(|| record.proxy.usage.permit_link(false));
        Some((session, link.flatten()))
    }
}
