//! The process's life: start, reload, upgrade, drain.
//!
//! All of it runs on the main thread, with probes, DNS and the admin port. Workers only relay.

mod apply;
mod channel;
mod control;
mod descriptors;
mod error;
mod install;
mod listeners;
mod port;
mod source;
mod stopping;
mod upgrade;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use tokio::runtime::Builder;
use tokio_util::task::TaskTracker;

pub use descriptors::raise_limit as raise_descriptor_limit;
pub use error::ServerError;
pub use source::{Overrides, Source};

use crate::config::Config;
use crate::discovery::DnsCache;
use crate::proxy::{Listener, Proxy, Workers};
use crate::telemetry::log;
use crate::telemetry::process::{COUNTERS, VERSION};
use channel::UpgradeChannel;
use control::Signals;
use descriptors::Budget;
use port::{Inherited, Port};

struct Server {
    source: Source,
    config: Arc<Config>,
    proxy: Arc<Proxy>,
    budget: Budget,
    dns: DnsCache,
    /// By configured address, as are the ports. They outlast the ports during a drain.
    listeners: BTreeMap<SocketAddr, Arc<Listener>>,
    ports: BTreeMap<SocketAddr, Port>,
    admin: Option<(SocketAddr, Port)>,
    /// The tasks that accept clients, those of closed ports included until they have swept them.
    acceptors: TaskTracker,
    admin_tasks: TaskTracker,
    /// To the process that this one replaced, while it drains.
    predecessor: Option<UpgradeChannel>,
}

/// Runs the proxy until it has been told to stop and has drained.
pub fn run(mut source: Source) -> Result<(), ServerError> {
    // First, while there is one thread: it takes variables out of the environment.
    let mut inherited = Inherited::from_environment()?;
    // The counters take the start time from their first use.
    LazyLock::force(&COUNTERS);
    let config = Arc::new(source.load()?);
    let _log = log::install(&config.log).map_err(ServerError::Resources)?;
    // One thread renders for the admin port, so scrapes cannot take the cores from the workers.
    let runtime = Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(1)
        .build();
    runtime.map_err(ServerError::Resources)?.block_on(async {
        let signals = Signals::install().map_err(ServerError::Resources)?;
        let (mut server, workers) = Server::new(source, Arc::clone(&config))?;
        server.apply(config, &mut inherited).await?;
        inherited.close_unused(server.predecessor.is_some());
        server.announce();

        let proxy = Arc::clone(&server.proxy);
        server.control(signals).await;
        drop(workers);
        proxy.access_log.load().iter().for_each(|log| log.flush());
        tracing::info!("stopped");
        Ok(())
    })
}

impl Server {
    fn new(source: Source, config: Arc<Config>) -> Result<(Self, Workers), ServerError> {
        let (proxy, threads, budget) = install::start_workers(&config)?;
        let server = Self {
            source,
            config,
            proxy: Arc::new(proxy),
            budget,
            dns: DnsCache::default(),
            listeners: BTreeMap::new(),
            ports: BTreeMap::new(),
            admin: None,
            acceptors: TaskTracker::new(),
            admin_tasks: TaskTracker::new(),
            predecessor: UpgradeChannel::inherited().map_err(ServerError::Resources)?,
        };
        Ok((server, threads))
    }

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
        self.nudge_predecessor();
    }

    /// The first nudge says that this process is ready; each later one, that the file has changed.
    fn nudge_predecessor(&mut self) {
        self.predecessor.take_if(|channel| !channel.nudge());
    }
}

/// Does nothing when not run by systemd.
fn notify_systemd(states: &[sd_notify::NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
