//! The pool as the core sees it, and what happens when it changes.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;

use super::Core;
use super::meter::Meter;
use crate::placement::Epsilon;
use crate::protocol::{Cause, Failure, Identity, Layout};

pub struct Fleet {
    /// Equal only in workers that see the same pool in the same state. They share copies.
    pub id: u64,
    /// The same one for as long as no key has another home.
    pub layout: Rc<Layout>,
    /// In the order of the layout's ranking.
    pub servers: Vec<Server>,
    pub settings: Settings,
    pub remember: Remember,
    pub note_lost_write: NoteLostWrite,
    /// During a failover, links hold on to it until their requests from this fleet have been answered.
    pub token: Option<Arc<()>>,
}

/// Records that a user's key is being written at a stand-in, and not at the backends passed over.
/// `false` means that it cannot, and the write is refused.
pub type Remember = Box<dyn Fn(&Identity, &[u8], usize, &[usize]) -> bool>;

/// Records that a write to a key may not have reached a backend, and that its client cannot be told.
pub type NoteLostWrite = Box<dyn Fn(&[u8], usize, Cause)>;

pub struct Server {
    pub name: Arc<str>,
    /// A hash of its addresses. The same name somewhere else is another server.
    pub place: u64,
    /// Why it takes no requests, if it does not.
    pub refusal: Option<Cause>,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub request_timeout: Duration,
    pub idle_timeout: Option<Duration>,
    pub half_close_timeout: Option<Duration>,
    pub split_transactions: bool,
    pub epsilon: Epsilon,
    /// Zero where there are no copies.
    pub max_stale: Duration,
    /// Keeps the clients' ids apart from those of other workers.
    pub worker: u16,
}

impl Fleet {
    #[inline(always)]
    pub(super) fn refusal(&self, backend: usize) -> Option<Failure> {
        match self.servers.get(backend) {
            Some(server) => Some(Failure::at(server.refusal?, &server.name)),
            None => Some(Cause::NoBackend.into()),
        }
    }

    fn has_the_servers_of(&self, other: &Self) -> bool {
        let same = |(a, b): (&Server, &Server)| a.name == b.name && a.place == b.place;
        self.servers.len() == other.servers.len()
            && self.servers.iter().zip(&other.servers).all(same)
    }
}

impl Core {
    /// Every client has to be [placed](Self::place) again before its next request.
    pub fn set_fleet(&mut self, fleet: Fleet) {
        self.sharing.hurry(Duration::MAX);
        self.send_gatherings();
        let old = &self.common.fleet;
        let same_homes = Rc::ptr_eq(&old.layout, &fleet.layout);
        let same_servers = old.has_the_servers_of(&fleet);
        if !same_homes || old.settings.epsilon != fleet.settings.epsilon {
            self.common.meter = Meter::new(&fleet);
        }
        let old = std::mem::replace(&mut self.common.fleet, fleet);
        self.common.epoch = self.common.epoch.wrapping_add(1);
        if same_homes && same_servers {
            return;
        }

        self.workspace.forget_backends();
        let fleet = &self.common.fleet;
        let identities = fleet
            .servers
            .iter()
            .map(|server| (&server.name, server.place));
        let indexes: AHashMap<_, usize> = identities.zip(0..).collect();
        self.links.renumber(|index| {
            let server = old.servers.get(index)?;
            indexes.get(&(&server.name, server.place)).copied()
        });
        let outdated = self
            .links
            .iter()
            .filter(|(_, link)| link.is_outdated(&fleet.layout));
        for id in outdated.map(|(id, _)| id).collect::<Vec<_>>() {
            self.close_link(id, Cause::KeyMoved);
        }
    }
}
