//! The process's life: start, reload, upgrade, drain.
//!
//! All of it runs on the main thread, with probes and the admin port. Workers only relay.

mod apply;
mod channel;
mod control;
mod descriptors;
mod error;
mod install;
mod listeners;
mod lookups;
mod port;
mod signals;
mod source;
mod stopping;
mod upgrade;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::TaskTracker;

pub use descriptors::raise_limit as raise_descriptor_limit;
pub use error::FatalError;
pub use source::{Overrides, Source};

use crate::config::Config;
use crate::discovery::{DnsCache, Resolver};
use crate::proxy::{Listener, Proxy, Workers};
use crate::telemetry::log;
use crate::telemetry::process::{COUNTERS, VERSION};
use channel::UpgradeChannel;
use descriptors::Budget;
use error::ServerError;
use lookups::Lookups;
use port::{Inherited, Port};
use signals::{CommandSignals, StopSignals};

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
    /// To the process that this one replaced, while it drains.
    predecessor: Option<UpgradeChannel>,
}

/// Runs the proxy until it has been told to stop and has drained.
pub fn run(mut source: Source) -> Result<(), FatalError> {
    let startup = Startup::new(&mut source)
        .map_err(|error| FatalError::new(error, source.intended_log_format()))?;
    let log_format = startup.config.log.format;
    (startup.serve(source)).map_err(|error| FatalError::new(error, log_format))
}

/// What is set up before there is a log.
struct Startup {
    inherited: Inherited,
    runtime: Runtime,
    commands: CommandSignals,
    config: Arc<Config>,
}

impl Startup {
    fn new(source: &mut Source) -> Result<Self, ServerError> {
        // First, while there is one thread: it takes variables out of the environment.
        let inherited = Inherited::from_environment()?;
        // One thread renders for the admin port, so scrapes cannot take the cores from the workers.
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(1)
            .build()
            .map_err(ServerError::Resources)?;
        // Before the file is read, which can take a while: until now these signals are fatal.
        let commands = CommandSignals::install(&runtime).map_err(ServerError::Resources)?;
        // The counters take the start time from their first use.
        LazyLock::force(&COUNTERS);
        Ok(Self {
            inherited,
            runtime,
            commands,
            config: Arc::new(source.load()?),
        })
    }

    fn serve(mut self, source: Source) -> Result<(), ServerError> {
        let _log = log::install(&self.config.log).map_err(ServerError::Resources)?;
        let served = self.runtime.block_on(async {
            let mut stop = StopSignals::install().map_err(ServerError::Resources)?;
            let (mut server, workers) = Server::new(source, self.config)?;
            tokio::select! {
                started = server.start(&mut self.inherited) => started?,
                () = stop.recv() => return Ok(()),
            }
            self.inherited.close_unused(server.predecessor.is_some());
            server.announce();

            let proxy = Arc::clone(&server.proxy);
            server.control(stop, self.commands).await;
            drop(workers);
            proxy.access_log.load().iter().for_each(|log| log.flush());
            Ok(())
        });
        // A page that is still being rendered must not delay the exit.
        self.runtime.shutdown_background();
        served.inspect(|()| tracing::info!("stopped"))
    }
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
            resolver: Arc::new(Resolver::new(budget.lookups)),
            lookups: Lookups::new(),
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
        self.notify_predecessor();
    }

    /// The first notice says that this process is ready; each later one, that the file has changed.
    fn notify_predecessor(&mut self) {
        self.predecessor.take_if(|channel| !channel.notify());
    }
}

/// Does nothing when not run by systemd.
fn notify_systemd(states: &[sd_notify::NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}
