//! A pool's live state: who its backends are, how they are doing, and who is connected to them.
//!
//! It has three parts. The [`View`] is immutable, and is read without a lock. The counts are behind a
//! mutex that is only ever held for a moment. The control state, from which each new view is made, is
//! behind another, for which no worker waits.

mod assignment;
mod backend;
mod caller;
mod change;
mod control;
mod counts;
mod failover;
mod health;
mod install;
mod passive;
mod probe;
mod saved;
mod shown_keys;
mod snapshot;
pub mod traffic;
mod view;

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

pub use assignment::Assignment;
pub use backend::LiveBackend;
pub use caller::{CallError, Caller};
pub use saved::SavedPool;
pub use snapshot::{BackendSnapshot, HotKey, Snapshot};
pub use view::{Addresses, HomeCheck, View};

use crate::config;
use crate::net::Closed;
use crate::protocol::Cause;
use crate::telemetry::{Tally, Timing};
use control::Control;
use counts::Counts;
use failover::Failover;
use probe::{PoolTurns, ProbePace};
use shown_keys::ShownKeys;
use traffic::PoolTraffic;
use view::Published;

const UPKEEP_INTERVAL: Duration = Duration::from_millis(250);

/// What all the pools of a process share.
pub struct PoolContext {
    workers: usize,
    /// One permit for each descriptor that probes may use.
    probe_slots: Semaphore,
    probe_pace: ProbePace,
    /// The main thread's.
    runtime: Handle,
}

impl PoolContext {
    /// The pools' tasks will run on the current runtime.
    pub fn new(workers: usize, concurrent_probes: usize) -> Self {
        Self {
            workers,
            probe_slots: Semaphore::new(concurrent_probes),
            probe_pace: ProbePace::default(),
            runtime: Handle::current(),
        }
    }
}

pub struct Pool {
    pub name: String,
    pub closed: Tally<Closed>,
    pub failed_requests: Tally<Cause>,
    pub failover: Failover,
    pub connect_timing: Timing,
    pub connection_timing: Timing,
    pub traffic: PoolTraffic,
    /// Every message reads it, so it shares no cache line with what connections write.
    published: CachePadded<Published>,
    counts: Mutex<Counts>,
    /// Taken before `counts`, by whoever takes both.
    control: Mutex<Control>,
    shown_keys: ShownKeys,
    probe_turns: PoolTurns,
    context: Arc<PoolContext>,
}

impl Pool {
    /// A pool with no backends yet.
    pub fn new(name: &str, settings: Arc<config::Pool>, context: Arc<PoolContext>) -> Arc<Self> {
        let pool = Arc::new(Self {
            name: name.into(),
            closed: Tally::default(),
            failed_requests: Tally::default(),
            failover: Failover::default(),
            connect_timing: Timing::of_connects(name),
            connection_timing: Timing::of_connections(name),
            traffic: PoolTraffic::new(context.workers),
            counts: Mutex::new(Counts::new(settings.rules)),
            published: CachePadded::new(Published::new(settings)),
            control: Mutex::default(),
            shown_keys: ShownKeys::default(),
            probe_turns: PoolTurns::default(),
            context,
        });
        pool.context.runtime.spawn(upkeep(Arc::downgrade(&pool)));
        pool
    }

    pub fn view(&self) -> Arc<View> {
        self.published.view()
    }

    /// Rises with every new view, before anyone can act on that view. So a view whose generation
    /// equals this is still in force.
    pub fn generation(&self) -> u64 {
        self.published.generation()
    }

    /// The same for [`View::homes_generation`], which a change of health leaves alone.
    pub fn homes_generation(&self) -> u64 {
        self.published.homes_generation()
    }

    pub fn count_closed(&self, reason: Closed, life: Duration) {
        self.closed.add(reason, 1);
        self.connection_timing.record(life);
    }

    pub fn settings(&self) -> Arc<config::Pool> {
        Arc::clone(&self.view().settings)
    }

    pub fn has_members(&self) -> bool {
        self.view().backends().len() > 0
    }

    /// Whether some backend takes connections and has answered a probe or a connect. A backend starts
    /// as up, so being up alone does not show that.
    pub fn has_live_backend(&self) -> bool {
        (self.view().backends())
            .any(|backend| backend.up && !backend.draining && backend.live.has_answered())
    }
}

async fn upkeep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.advance_ramps(Instant::now());
        pool.sample_traffic(Instant::now());
        pool.connect_timing.upkeep();
        pool.connection_timing.upkeep();
    }
}

/// Replicas must not make their random choices in step, so the seed comes from the system.
fn random_source() -> fastrand::Rng {
    fastrand::Rng::with_seed(ahash::RandomState::new().hash_one(0))
}
