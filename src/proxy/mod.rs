//! The data path: listeners, workers, and the story of one connection.

mod connect;
mod connection;
mod gate;
mod greet;
mod listener;
mod visit;
mod watch;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::{ArcSwap, ArcSwapOption};

pub use gate::Gate;
pub use listener::{Listener, Route, Stop, accept_clients};
pub use worker::{Worker, Workers};

use crate::pool::{Commons, Pool};
use crate::telemetry::access::AccessLog;

/// What the workers, the admin port and the server share.
pub struct Proxy {
    pub workers: Vec<Arc<Worker>>,
    pub gate: Gate,
    pub commons: Arc<Commons>,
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
    pub fn new(workers: Vec<Arc<Worker>>, commons: Commons) -> Self {
        Self {
            workers,
            gate: Gate::default(),
            commons: Arc::new(commons),
            topology: ArcSwap::default(),
            access_log: ArcSwapOption::empty(),
            show_keys: AtomicBool::new(false),
            draining: AtomicBool::new(false),
        }
    }

    /// Makes every open connection, idle ones too, look again at where its key lives.
    pub fn review_connections(&self) {
        self.commons.epoch.fetch_add(1, Ordering::SeqCst);
        self.workers
            .iter()
            .for_each(|worker| worker.wake_connections());
    }

    fn epoch(&self) -> u64 {
        self.commons.epoch.load(Ordering::SeqCst)
    }
}
