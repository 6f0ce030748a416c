//! The data path: listeners, workers, and the life of one connection.

mod connect;
mod connection;
mod freeze;
mod frozen;
mod greet;
mod limiter;
mod listener;
mod order;
mod record;
mod routed;
mod saved;
mod session;
mod subscription;
mod timers;
mod worker;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::{ArcSwap, ArcSwapOption};
use parking_lot::Mutex;

pub use frozen::{Frozen, Thaw};
pub use limiter::ConnectionLimiter;
pub use listener::{Accepted, Listener, Route, Stop, accept_clients};
pub use saved::{Restorer, SavedConnection};
pub use worker::{Worker, WorkerLimits, Workers};

use crate::pool::{Pool, PoolContext};
use crate::router::Usage;
use crate::telemetry::access::AccessLog;
use crate::telemetry::outcome::Rejected;

/// What the workers, the admin port and the server share.
pub struct Proxy {
    pub workers: Vec<Arc<Worker>>,
    pub limiter: ConnectionLimiter,
    pub context: Arc<PoolContext>,
    pub usage: Arc<Usage>,
    pub topology: ArcSwap<Topology>,
    pub access_log: ArcSwapOption<AccessLog>,
    pub show_keys: AtomicBool,
    pub draining: AtomicBool,
    /// Where connections wait while they are being frozen. `None` at any other time.
    frozen: Mutex<Option<Vec<Frozen>>>,
    /// Each routed client that waits for replies before it can be frozen holds a clone.
    settling: Arc<()>,
}

/// The listeners and pools of the configuration in force.
#[derive(Default)]
pub struct Topology {
    pub listeners: Vec<Arc<Listener>>,
    pub pools: Vec<Arc<Pool>>,
    /// The listeners that the last reload removed.
    pub removed_listeners: Vec<Arc<Listener>>,
}

impl Topology {
    /// The listeners whose counts are reported. A removed one is among them until the next reload if
    /// its closing cost any clients.
    pub fn counted_listeners(&self) -> impl Iterator<Item = &Arc<Listener>> {
        let removed = self.removed_listeners.iter().filter(|removed| {
            removed.rejected.get(Rejected::Shutdown) > 0
                && self
                    .listeners
                    .iter()
                    .all(|listener| listener.name != removed.name)
        });
        self.listeners.iter().chain(removed)
    }
}

impl Proxy {
    pub fn new(workers: Vec<Arc<Worker>>, context: PoolContext, usage: Arc<Usage>) -> Self {
        Self {
            workers,
            limiter: ConnectionLimiter::default(),
            context: Arc::new(context),
            usage,
            topology: ArcSwap::default(),
            access_log: ArcSwapOption::empty(),
            show_keys: AtomicBool::new(false),
            draining: AtomicBool::new(false),
            frozen: Mutex::default(),
            settling: Arc::default(),
        }
    }

    /// Wakes the connections of each pool whose homes may have changed, so that idle ones notice too.
    pub fn review_connections(&self) {
        self.workers.iter().for_each(|worker| worker.review());
    }
}
