//! A core, with what its driver would keep beside it.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Limits;
use crate::placement::{Epsilon, Member, Ranking, Weight};
use crate::protocol::{Layout, Protocol, Session};
use crate::router::core::{
    Action, ClientId, Core, Detached, Fault, Fleet, LinkId, Server, Settings, Usage,
};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub const FLEETS: [&[&str]; 4] = [&["a", "b", "c"], &["a", "b"], &["c", "a", "b"], &["d", "b"]];

/// The backend's end of a link.
#[derive(Default)]
pub struct Peer {
    pub requests: Vec<u8>,
    pub replies: Vec<u8>,
}

pub struct Worker {
    pub core: Core,
    pub links: BTreeMap<LinkId, Peer>,
}

/// One of [`FLEETS`].
pub fn fleet(index: usize) -> Fleet {
    let names = FLEETS[index].iter();
    let members = names.clone().map(|&name| Member::new(name, Weight::ONE));
    let ranking = Ranking::new(members.collect(), Vec::new()).unwrap();
    let server = |&name: &&str| Server {
        name: name.into(),
        place: 0,
        refusal: None,
    };
    Fleet {
        id: index as u64,
        layout: Rc::new(Layout::new(Rc::new(ranking), Box::default())),
        servers: names.map(server).collect(),
        settings: Settings {
            request_timeout: TIMEOUT,
            idle_timeout: None,
            half_close_timeout: None,
            split_transactions: true,
            epsilon: Epsilon::Auto,
            max_stale: Duration::from_millis(100),
            worker: 0,
        },
        token: None,
        remember: Box::new(|_, _, _, _| unreachable!("nothing fails over")),
        note_lost_write: Box::new(|_, _, _| {}),
    }
}

/// A request, and what a client has queued, may have `client_bytes`.
pub fn usage(client_bytes: usize, max_links: usize) -> Arc<Usage> {
    let usage = Arc::<Usage>::default();
    let limits = Limits {
        max_connections: None,
        max_waiting: None,
        max_links: None,
        max_request_bytes: client_bytes,
        max_client_bytes: client_bytes,
        max_queued_bytes: 1 << 30,
    };
    usage.set_limits(&limits, max_links);
    usage
}

impl Worker {
    pub fn new(protocol: Protocol, usage: &Arc<Usage>) -> Self {
        Self {
            core: Core::new(protocol, fleet(0), Arc::clone(usage)),
            links: BTreeMap::new(),
        }
    }

    /// Runs the core, opens and closes links, and returns what it has against its backends.
    pub fn run(&mut self, now: Duration) -> Vec<Fault> {
        self.core.run(now);
        let mut faults = Vec::new();
        for action in std::mem::take(self.core.effects()).actions {
            match action {
                Action::Connect(link) => drop(self.links.insert(link, Peer::default())),
                Action::Close(link) => drop(self.links.remove(&link)),
                Action::Blame(_, fault) => faults.push(fault),
                Action::KeepAlive(_) => {}
            }
        }
        faults
    }

    /// Moves up to `most` bytes to the link's peer.
    pub fn write_link(&mut self, id: LinkId, most: usize) {
        if let Some((output, peer)) = self.core.link_output(id).zip(self.links.get_mut(&id)) {
            let length = most.min(output.length);
            peer.requests.extend(output.parts().flatten().take(length));
            self.core.link_wrote(id, length);
        }
    }

    /// Takes a client out, and passes its session through the form in which an upgrade saves it.
    pub fn hand_over(&mut self, id: ClientId) -> Detached {
        let detached = self.core.remove_client(id).unwrap();
        let saved = rmp_serde::to_vec_named(&detached.session.save()).unwrap();
        let session = Session::restore(rmp_serde::from_slice(&saved).unwrap());
        Detached {
            session: session.expect("a session that was saved is restored"),
            ..detached
        }
    }

    /// Once its clients have been removed: breaks its links, after which it must hold nothing.
    pub fn finish(&mut self, now: Duration) {
        self.core.tick(now + TIMEOUT);
        self.run(now + TIMEOUT);
        // Reads that waited behind one on a broken link are sent on a new one.
        while let Some(&link) = self.links.keys().next() {
            self.core.link_lost(link, true);
            self.run(now + TIMEOUT);
        }
        self.core.tick(now + TIMEOUT);
        assert!(self.core.is_empty() && !self.core.has_work());
    }
}
