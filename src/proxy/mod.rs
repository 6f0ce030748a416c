//! The data path: listeners, workers, and the story of one connection.

mod connect;
mod connection;
mod greet;
mod limiter;
mod listener;
mod record;
mod timers;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};

pub use limiter::ConnectionLimiter;
pub use listener::{Listener, Route, Stop, accept_clients};
pub use worker::{Worker, Workers};

use crate::pool::{Pool, PoolContext};
use crate::telemetry::access::AccessLog;

/// What the workers, the admin port and the server share.
pub struct Proxy {
    pub workers: Vec<Arc<Worker>>,
    pub limiter: ConnectionLimiter,
    pub context: Arc<PoolContext>,
    pub topology: ArcSwap<Topology>,
    pub access_log: ArcSwapOption<AccessLog>,
    pub show_keys: AtomicBool,
    pub draining: AtomicBool,
}

/// The listeners and pools of the configuration in force.
#[derive(Default)]
pub struct Topology {
    pub listeners: Vec<Arc<Listener>>,
    pub pools: Vec<Arc<Pool>>,
}

impl Proxy {
    pub fn new(workers: Vec<Arc<Worker>>, context: PoolContext) -> Self {
        Self {
            workers,
            limiter: ConnectionLimiter::default(),
            context: Arc::new(context),
            topology: ArcSwap::default(),
            access_log: ArcSwapOption::empty(),
            show_keys: AtomicBool::new(false),
            draining: AtomicBool::new(false),
        }
    }

    /// Makes every open connection, idle ones too, look again at where its key lives.
    pub fn review_connections(&self) {
        self.context.epoch.fetch_add(1, Ordering::SeqCst);
        self.workers
            .iter()
            .for_each(|worker| worker.wake_connections());
    }

    fn epoch(&self) -> u64 {
        self.context.epoch.load(Ordering::SeqCst)
    }
}
