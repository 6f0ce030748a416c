//! The process's life: start, reload, upgrade, drain.
//!
//! All of it runs on the main thread, with probes and the admin port. Workers only serve clients.

mod apply;
mod control;
mod descriptors;
mod error;
mod install;
mod listeners;
mod lookups;
mod port;
mod signals;
mod source;
mod startup;
mod stopping;
mod upgrade;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio_util::task::TaskTracker;

pub use descriptors::raise_limit as raise_descriptor_limit;
pub use error::FatalError;
pub use source::{Overrides, Source};
pub use startup::run;
pub use upgrade::answer_check;
#[cfg(feature = "fuzzing")]
pub use upgrade::tests;

use crate::config::Config;
use crate::discovery::{DnsCache, Resolver};
use crate::proxy::{Listener, Proxy};
use crate::telemetry::log::LogGuard;
use crate::telemetry::process::VERSION;
use descriptors::Budget;
use error::ServerError;
use lookups::Lookups;
use port::Port;
use signals::Delivery;
use upgrade::Predecessor;

struct Server {
    source: Source,
    config: Arc<Config>,
    proxy: Arc<Proxy>,
    budget: Budget,
    dns: DnsCache,
    resolver: Arc<Resolver>,
    lookups: Lookups,
    /// By configured address, as are the ports. During a drain the ports close and these stay.
    listeners: BTreeMap<SocketAddr, Arc<Listener>>,
    ports: BTreeMap<SocketAddr, Port>,
    admin: Option<(SocketAddr, Port)>,
    /// The tasks that accept clients. That of a closed port runs until its queue is empty.
    acceptors: TaskTracker,
    admin_tasks: TaskTracker,
    signals: Delivery,
    /// A rehearsal has none.
    log: Option<Arc<LogGuard>>,
    predecessor: Option<Predecessor>,
    /// Whether another process has the ports, so that this one only drains.
    is_replaced: bool,
}

impl Server {
    fn announce(&mut self) {
        let pid = std::process::id();
        let (workers, max_connections) = (
            self.proxy.workers.len(),
            self.proxy.limiter.counts().max_open,
        );
        tracing::info!(version = VERSION, pid, workers, max_connections, "ready");
        notify_systemd(&[
            sd_notify::NotifyState::MainPid(pid),
            sd_notify::NotifyState::Ready,
        ]);
        self.notify_predecessor();
    }

    fn notify_predecessor(&mut self) {
        self.predecessor.take_if(|channel| !channel.notify());
    }

    fn flush_logs(&self) {
        self.proxy
            .access_log
            .load()
            .iter()
            .for_each(|log| log.flush());
        self.log.iter().for_each(|log| log.flush());
    }
}

/// Does nothing when not run by systemd.
fn notify_systemd(states: &[sd_notify::NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
