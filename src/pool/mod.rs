//! A pool's live state: who its backends are, how they are doing, and who is connected to them.
//!
//! Membership, health and counts sit behind one lock, so a pick never sees half of a change.

mod assignment;
mod backend;
mod change;
mod health;
mod members;
mod probe;
mod snapshot;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use assignment::Assignment;
pub use snapshot::{BackendSnapshot, HotKey, Snapshot};

use crate::config;
use crate::discovery::MemberList;
use crate::net::Closed;
use crate::placement::{KeyHash, Mode};
use crate::telemetry::{Tally, Timing};
use backend::LiveBackend;
use change::Change;
use members::Members;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);

/// What all the pools of a process share.
pub struct PoolContext {
    pub workers: usize,
    /// One permit for each descriptor that probes may use.
    pub probe_slots: Semaphore,
    /// Goes up whenever a key may have got a new home. Connections read it on every wake-up.
    pub epoch: AtomicU64,
}

pub struct Pool {
    pub name: String,
    pub closed: Tally<Closed>,
    pub connect_timing: Timing,
    pub connection_timing: Timing,
    settings: ArcSwap<config::Pool>,
    members: Mutex<Members>,
    context: Arc<PoolContext>,
}

impl Pool {
    /// A pool with no backends yet. Its tasks run on the current runtime.
    pub fn new(name: &str, settings: Arc<config::Pool>, context: Arc<PoolContext>) -> Arc<Self> {
        let pool = Arc::new(Self {
            name: name.into(),
            closed: Tally::default(),
            connect_timing: Timing::of_connects(name),
            connection_timing: Timing::of_connections(name),
            members: Mutex::new(Members::new(settings.rules)),
            settings: ArcSwap::new(settings),
            context,
        });
        tokio::spawn(upkeep(Arc::downgrade(&pool)));
        pool
    }

    pub fn settings(&self) -> Arc<config::Pool> {
        self.settings.load_full()
    }

    /// Puts new settings and members in force, and logs the difference. Without a list the members
    /// stay.
    pub fn install(self: &Arc<Self>, settings: Arc<config::Pool>, member_list: Option<MemberList>) {
        let before = Arc::clone(&self.members.lock().member_list);
        let after = member_list.map_or_else(|| Arc::clone(&before), Arc::new);
        let old_settings = self.settings.swap(Arc::clone(&settings));
        let change = Change::between((&old_settings, &before), (&settings, &after));
        if change.is_empty() {
            return;
        }
        let ranking = after.ranking.clone();
        let mut members = self.members.lock();
        members.replace(self, after, ranking, old_settings.health != settings.health);
        // Inside the lock, so that no connection reaches a key's new home while one to the old home
        // could still pass a message without noticing.
        self.context.epoch.fetch_add(1, Ordering::SeqCst);
        drop(members);
        change.log(&self.name);
    }

    /// Stops probing a pool that has left the configuration. Its connections carry on.
    pub fn retire(&self) {
        self.members.lock().stop_probes();
    }

    pub fn has_members(&self) -> bool {
        !self.members.lock().states.is_empty()
    }

    /// In pinned mode, the only backend that may serve the key.
    pub fn pinned_home(&self, key: KeyHash) -> Option<Arc<LiveBackend>> {
        let members = self.members.lock();
        let pinned = members.balancer.rules().mode == Mode::Pinned;
        members.home(key).filter(|_| pinned).cloned()
    }
}

async fn upkeep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.members
            .lock()
            .advance_ramps(Instant::now(), pool.settings.load().slow_start);
        pool.connect_timing.upkeep();
        pool.connection_timing.upkeep();
    }
}
