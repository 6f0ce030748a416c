//! From the first instruction to the main loop, and from there to the exit.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio_util::task::TaskTracker;

use super::lookups::Lookups;
use super::port::Inherited;
use super::signals::{CommandSignals, Delivery, StopSignals};
use super::upgrade::{Handover, Predecessor};
use super::{FatalError, Server, ServerError, Source, install};
use crate::config::Config;
use crate::discovery::{DnsCache, Resolver};
use crate::telemetry::log;
use crate::telemetry::process::COUNTERS;

/// Runs the proxy until it has been told to stop and has drained.
pub fn run(mut source: Source) -> Result<(), FatalError> {
    let (startup, runtime) = Startup::new(&mut source)
        .map_err(|error| FatalError::new(error, source.intended_log_format()))?;
    let log_format = startup.config.log.format;
    (startup.run(source, runtime)).map_err(|error| FatalError::new(error, log_format))
}

/// What is set up before there is a log.
struct Startup {
    handover: Option<Handover>,
    inherited: Inherited,
    predecessor: Option<Predecessor>,
    commands: CommandSignals,
    stop: Option<StopSignals>,
    signals: Delivery,
    config: Arc<Config>,
}

impl Startup {
    fn new(source: &mut Source) -> Result<(Self, Runtime), ServerError> {
        // These come first, while there is one thread: they change the environment, and may fork.
        let mut handover = Handover::receive().map_err(ServerError::Handover)?;
        let inherited = Inherited::from_environment().map_err(ServerError::Inherited)?;
        let predecessor =
            Predecessor::inherited(handover.is_none()).map_err(ServerError::Resources)?;
        // One thread renders for the admin port, so scrapes cannot take the cores from the workers.
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(1)
            .build()
            .map_err(ServerError::Resources)?;
        // Before the file is read, which can take a while: until now these signals are fatal.
        let commands = CommandSignals::install(&runtime).map_err(ServerError::Resources)?;
        // A new process may die of a stop signal while it reads. One that has connections must drain.
        let stop = handover.is_some().then(|| StopSignals::install(&runtime));
        let stop = stop.transpose().map_err(ServerError::Resources)?;
        let signals = Delivery::start().map_err(ServerError::Resources)?;
        // The counters take the start time from their first use.
        LazyLock::force(&COUNTERS);
        let config = match &mut handover {
            Some(handover) => handover.config(source)?,
            None => source.load()?,
        };
        let startup = Self {
            handover,
            inherited,
            predecessor,
            commands,
            stop,
            signals,
            config: Arc::new(config),
        };
        Ok((startup, runtime))
    }

    fn run(mut self, source: Source, runtime: Runtime) -> Result<(), ServerError> {
        let is_rehearsal = self.handover.as_ref().is_some_and(|it| it.is_rehearsal);
        let log = (!is_rehearsal).then(|| log::install(&self.config.log).map(Arc::new));
        let log = log.transpose().map_err(ServerError::Resources)?;
        let stop = self.stop.map_or_else(|| StopSignals::install(&runtime), Ok);
        let mut stop = stop.map_err(ServerError::Resources)?;
        let served = runtime.block_on(async {
            let handed_over = self.handover.as_ref().map_or(0, |it| it.descriptors);
            let (proxy, workers, budget) =
                install::start_workers(&self.config, handed_over + self.inherited.count())?;
            let mut server = Server {
                source,
                config: self.config,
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
                signals: self.signals,
                log: log.clone(),
                predecessor: self.predecessor,
                is_replaced: false,
            };
            match self.handover {
                Some(handover) if is_rehearsal => return server.rehearse(handover),
                Some(handover) => server.resume(handover)?,
                None => tokio::select! {
                    started = server.start(&mut self.inherited) => started?,
                    () = stop.recv() => return Ok(()),
                },
            }
            self.inherited.close_unused(server.predecessor.is_some());
            server.announce();

            server.control(stop, self.commands).await;
            drop(workers);
            server.flush_logs();
            Ok(())
        });
        // A page that is still being rendered must not delay the exit.
        runtime.shutdown_background();
        served.inspect(|()| tracing::info!("stopped"))
    }
}
