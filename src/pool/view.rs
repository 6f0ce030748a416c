//! What a pool publishes for workers to read without a lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ahash::AHashMap;
use arc_swap::ArcSwap;
use socket2::SockAddr;

use super::{LiveBackend, Pool};
use crate::config;
use crate::discovery::MemberList;
use crate::placement::{KeyHash, Mode, Ranking};

/// Where a backend can be reached, in the order to try. Empty while its host name has not resolved.
pub type Addresses = Arc<Vec<Arc<SockAddr>>>;

/// A pool at one moment. It never changes: the pool publishes another.
#[derive(Clone)]
pub struct View {
    /// Never 0.
    pub generation: u64,
    /// The generation of the last change that may have given a key another home. Never 0.
    pub homes_generation: u64,
    pub settings: Arc<config::Pool>,
    /// The pool that has taken over this one's keys, if this one was retired for it.
    pub successor: Option<Arc<Pool>>,
    /// Shared between views, so that a change of health copies only `up`.
    pub(super) members: Arc<Members>,
    pub(super) up: Box<[bool]>,
}

/// The part of a view that only a reload or a DNS answer changes.
#[derive(Default)]
pub(super) struct Members {
    /// Tells this membership from the pool's earlier and later ones.
    pub number: u64,
    pub list: Arc<MemberList>,
    /// In the order of `list`.
    pub live: Vec<Arc<LiveBackend>>,
    pub indexes: AHashMap<Arc<str>, usize>,
}

/// One backend in a view.
#[derive(Clone, Copy)]
pub struct BackendView<'a> {
    /// Its index in the view's ranking.
    pub index: usize,
    pub live: &'a Arc<LiveBackend>,
    pub addresses: &'a Addresses,
    pub up: bool,
    pub draining: bool,
}

/// Whether an open connection is at its key's home.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HomeCheck {
    Home,
    /// The home is the backend with this index, if there is one. The connection may stay.
    Away(Option<usize>),
    /// The key is pinned to another server, so the connection must pass nothing more.
    Moved,
}

impl View {
    pub fn ranking(&self) -> &Ranking {
        &self.members.list.ranking
    }

    /// The backend at an index that this view's ranking gave.
    pub fn backend(&self, index: usize) -> BackendView<'_> {
        BackendView {
            index,
            live: &self.members.live[index],
            addresses: &self.members.list.addresses[index],
            up: self.up[index],
            draining: self.members.list.backends[index].drain,
        }
    }

    /// Every backend, in the order of the ranking's members.
    pub fn backends(&self) -> impl ExactSizeIterator<Item = BackendView<'_>> {
        (0..self.up.len()).map(|index| self.backend(index))
    }

    pub fn find(&self, name: &str) -> Option<BackendView<'_>> {
        Some(self.backend(*self.members.indexes.get(name)?))
    }

    pub fn home(&self, key: KeyHash) -> Option<BackendView<'_>> {
        Some(self.backend(self.ranking().home(key)?))
    }

    /// Checks a connection that `key` has to `backend` at `address`. For a pinned key, the same name
    /// at another address is another server.
    pub fn check_home(&self, key: KeyHash, backend: &LiveBackend, address: &SockAddr) -> HomeCheck {
        let Some(home) = self.home(key) else {
            return HomeCheck::Away(None);
        };
        let same_name = home.live.name == backend.name;
        let same_server = same_name && home.addresses.iter().any(|known| **known == *address);
        match self.settings.rules.mode {
            Mode::Pinned if !same_server => HomeCheck::Moved,
            _ if same_name => HomeCheck::Home,
            _ => HomeCheck::Away(Some(home.index)),
        }
    }
}

/// The view in force, and its generations where one atomic load can read them.
pub(super) struct Published {
    view: ArcSwap<View>,
    generation: AtomicU64,
    homes_generation: AtomicU64,
}

/// Whether a new view may give keys other homes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Homes {
    Same,
    Changed,
}

impl Published {
    pub fn new(settings: Arc<config::Pool>) -> Self {
        Self {
            view: ArcSwap::from_pointee(View {
                generation: 1,
                homes_generation: 1,
                settings,
                successor: None,
                members: Arc::default(),
                up: Box::default(),
            }),
            generation: AtomicU64::new(1),
            homes_generation: AtomicU64::new(1),
        }
    }

    /// While [`Self::publish`] is between its stores, this waits for the last of them.
    pub fn view(&self) -> Arc<View> {
        loop {
            let view = self.view.load_full();
            if view.generation == self.generation() {
                return view;
            }
            std::thread::yield_now();
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    pub fn homes_generation(&self) -> u64 {
        self.homes_generation.load(SeqCst)
    }

    /// Puts `view` in force. The generations rise first, so the old view is known to be out of date
    /// before the new one can be seen. `meanwhile` runs when neither can be had, and must be brief and
    /// not ask for one. The caller holds the pool's control lock.
    pub fn publish(&self, mut view: View, homes: Homes, meanwhile: impl FnOnce()) {
        view.generation = self.generation() + 1;
        if homes == Homes::Changed {
            view.homes_generation = view.generation;
        }
        let view = Arc::new(view);
        self.generation.store(view.generation, SeqCst);
        self.homes_generation.store(view.homes_generation, SeqCst);
        meanwhile();
        self.view.store(view);
    }
}
