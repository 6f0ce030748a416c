//! Failover that keeps invalidation, for bounded pools that are routed by request.
//!
//! A backend that is down or draining is *covered*: its keys go to their next backend, the stand-in,
//! and each key that is written there is remembered. Before the backend serves again, those keys are
//! deleted from it, and afterwards from the stand-ins. So neither can serve a value that was replaced.
//!
//! A backend that has missed a write whose client could not be told is covered in the same way, in a pinned
//! pool too. There it has no stand-in, and its keys are refused until the old value has been deleted.

mod cleaner;
mod deleter;
mod exit;
mod journal;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

pub use journal::SavedJournal;

use super::{Pool, View};
use crate::placement::Mode;
use crate::protocol::{Cause, Identity};
use journal::{Journal, Written};

#[derive(Default)]
pub struct Failover {
    /// Rises whenever a backend is covered or uncovered.
    epoch: AtomicU64,
    journal: Mutex<Journal>,
    /// Workers hold it to read while they send requests by a plan that covers something.
    sending: RwLock<()>,
    /// Set while the last keys are deleted from a backend that is coming back. Otherwise a steady
    /// stream of writes would always leave some more.
    is_paused: AtomicBool,
    has_cleaner: AtomicBool,
    tokens: Mutex<Tokens>,
}

/// Requests keep the token of the plan that they were sent by until they have been answered.
#[derive(Default)]
struct Tokens {
    present: Arc<()>,
    earlier: Vec<Weak<()>>,
}

/// Which backends of a view are covered.
#[derive(Default)]
pub struct Plan {
    pub epoch: u64,
    /// Empty if none is.
    pub covered: Box<[bool]>,
    /// If any is, for the requests that are sent by this plan.
    pub token: Option<Arc<()>>,
}

impl Failover {
    pub fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    /// Whether no write is still on its way to a stand-in that has been relieved.
    fn is_settled(&self) -> bool {
        let earlier = &mut self.tokens.lock().earlier;
        earlier.retain(|token| token.strong_count() > 0);
        earlier.is_empty()
    }

    /// Puts a backend back in service if nothing is left to delete from it, and returns whether it did.
    fn uncover(&self, backend: &str) -> bool {
        let mut journal = self.journal.lock();
        let is_uncovered = journal.uncover(backend);
        if is_uncovered {
            let mut tokens = self.tokens.lock();
            let ended = Arc::downgrade(&std::mem::take(&mut tokens.present));
            tokens.earlier.push(ended);
            self.epoch.fetch_add(1, SeqCst);
        }
        is_uncovered
    }

    pub fn is_covered(&self, backend: &str) -> bool {
        self.journal.lock().is_covered(backend)
    }

    /// Keeps every covered backend covered until the guard is dropped. `None` means: try again shortly.
    pub fn hold(&self) -> Option<RwLockReadGuard<'_, ()>> {
        Some(self.sending.read()).filter(|_| !self.is_paused.load(SeqCst))
    }

    /// Records that `key` is being written at `stand_in`, and not at the backends `passed_over`. Returns
    /// `false` if there is no room for that, and then it must not be written.
    pub fn remember<'a>(
        &self,
        identity: &Identity,
        key: &[u8],
        stand_in: &Arc<str>,
        passed_over: impl Iterator<Item = &'a Arc<str>>,
    ) -> bool {
        let written = Arc::new(Written {
            identity: identity.clone(),
            key: key.into(),
        });
        self.journal.lock().remember(written, stand_in, passed_over)
    }

    pub fn save(&self) -> SavedJournal {
        self.journal.lock().save()
    }
}

impl View {
    /// Whether its requests fail over.
    pub fn fails_over_requests(&self) -> bool {
        self.settings.rules.mode == Mode::Bounded && self.settings.is_by_request()
    }
}

impl Pool {
    /// Covers the backends that `view` shows to be out of service, if that is safe yet.
    pub fn failover_plan(self: &Arc<Self>, view: &View) -> Plan {
        // The epoch rises only after the cleaner has been started, so it has to be read first.
        let (failover, epoch) = (&self.failover, self.failover.epoch());
        if !view.fails_over_requests() && !failover.has_cleaner.load(SeqCst) {
            return Plan {
                epoch,
                ..Plan::default()
            };
        }
        let mut journal = failover.journal.lock();
        let is_out = |backend: &super::view::BackendView| !backend.up || backend.draining;
        let out = view
            .backends()
            .filter(is_out)
            .map(|backend| &backend.live.name);
        if view.fails_over_requests() && journal.cover(&out.collect()) {
            self.start_cleaner();
            failover.epoch.fetch_add(1, SeqCst);
        }
        let covered: Box<[bool]> = view
            .backends()
            .map(|backend| journal.is_covered(&backend.live.name))
            .collect();
        Plan {
            epoch: failover.epoch(),
            token: covered
                .contains(&true)
                .then(|| Arc::clone(&failover.tokens.lock().present)),
            covered: if covered.contains(&true) {
                covered
            } else {
                Box::default()
            },
        }
    }

    /// Has `key` deleted from a memcached that a write of it may not have reached.
    pub fn note_lost_write(self: &Arc<Self>, view: &View, backend: usize, key: &[u8], why: Cause) {
        // A bounded pool that places connections has old values by design.
        let keeps_order = view.fails_over_requests() || view.settings.rules.mode == Mode::Pinned;
        if !keeps_order || backend >= view.backends().len() {
            return;
        }
        let (backend, mut journal) = (view.backend(backend), self.failover.journal.lock());
        let written = Written {
            identity: Identity::default(),
            key: key.into(),
        };
        journal.note_stale(Arc::new(written), &backend.live.name);
        self.start_cleaner();
        // A backend that others are still using is not kept from them. Its key is deleted in a moment.
        let is_away = match why {
            Cause::HomeDown | Cause::NoBackend | Cause::Unreachable | Cause::LinkLost => true,
            Cause::HomeDraining => view.settings.is_by_request(),
            _ => false,
        };
        if !is_away {
            return;
        }
        let is_new = match view.fails_over_requests() {
            true => journal.cover(&[&backend.live.name].into_iter().collect()),
            false => journal.withhold(&backend.live.name),
        };
        if is_new {
            self.failover.epoch.fetch_add(1, SeqCst);
        }
    }

    /// Takes over another process's journal. No request may have been served here yet.
    pub fn restore_failover(self: &Arc<Self>, saved: SavedJournal) {
        let mut journal = self.failover.journal.lock();
        *journal = Journal::restore(saved);
        self.start_cleaner();
        self.failover.epoch.fetch_add(1, SeqCst);
    }

    /// Call it with the journal locked, which is also how the cleaner ends.
    fn start_cleaner(self: &Arc<Self>) {
        if !self.failover.has_cleaner.swap(true, SeqCst) {
            self.context
                .runtime
                .spawn(cleaner::run(Arc::downgrade(self)));
        }
    }
}
