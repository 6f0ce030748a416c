//! Putting a configuration in force, at start and at each reload: all of it or none.

use std::net::SocketAddr;
use std::sync::Arc;

use super::listeners::Opened;
use super::lookups::Purpose;
use super::port::Inherited;
use super::upgrade::Predecessor;
use super::{Server, ServerError};
use crate::config::{Config, Listener};
use crate::discovery::{Answers, Scope};
use crate::telemetry::access::AccessLog;
use crate::telemetry::outcome::Reload;
use crate::telemetry::process::COUNTERS;

impl Server {
    /// Puts the first configuration in force, once each of its names has resolved or failed.
    pub(super) async fn start(&mut self, inherited: &mut Inherited) -> Result<(), ServerError> {
        let config = Arc::clone(&self.config);
        let access_log = AccessLog::open(&config.log)?;
        // Before DNS is asked, so that a port that is taken fails at once and early clients queue.
        let opened = self.open_ports(&config, inherited)?;
        let answers = self.round(&config, Scope::Unknown).run().await;
        if self
            .predecessor
            .as_ref()
            .is_some_and(Predecessor::has_given_up)
        {
            return Err(ServerError::TooLate);
        }
        self.apply(config, access_log, opened, answers);
        self.accept();
        Ok(())
    }

    /// Loads the file. If it has new names, the reload ends when their look-ups do.
    pub(super) fn begin_reload(&mut self) {
        self.lookups.cancel_reload();
        let config = match self.source.load() {
            Ok(config) => Arc::new(config),
            Err(error) => return self.refuse_reload(&error.into()),
        };
        let round = self.round(&config, Scope::Unknown);
        if round.is_empty() {
            return self.finish_reload(config, Answers::default());
        }
        // Log rotation does not wait for DNS.
        self.reopen_access_log();
        self.lookups.start(round, Purpose::Reload(config));
    }

    pub(super) fn finish_reload(&mut self, config: Arc<Config>, answers: Answers) {
        let open = || {
            let access_log = AccessLog::open(&config.log)?;
            Ok((
                access_log,
                self.open_ports(&config, &mut Inherited::default())?,
            ))
        };
        match open() {
            Ok((access_log, opened)) => self.apply(config, access_log, opened, answers),
            Err(error) => return self.refuse_reload(&error),
        }
        self.accept();
        self.notify_predecessor();
        tracing::info!("reloaded");
        COUNTERS.reloaded(Reload::Success);
    }

    fn refuse_reload(&self, error: &ServerError) {
        tracing::error!("reload refused, the last good configuration stays: {error}");
        // Log rotation sends SIGHUP too, whatever state the file is in.
        self.reopen_access_log();
        COUNTERS.reloaded(Reload::Failure);
    }

    pub(super) fn reopen_access_log(&self) {
        match AccessLog::open(&self.config.log) {
            Ok(None) => {}
            Ok(Some(log)) => {
                self.proxy.access_log.store(Some(Arc::new(log)));
                tracing::info!("access log reopened");
            }
            Err(error) => tracing::error!("the access log stays in its old file: {error}"),
        }
    }

    /// Cannot fail, since everything that can has been done. New ports are not yet accepted on.
    pub(super) fn apply(
        &mut self,
        config: Arc<Config>,
        access_log: Option<AccessLog>,
        opened: Opened,
        answers: Answers,
    ) {
        self.warn_of_start_only_options(&config);
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        self.config = config;
        self.source.put_in_force();
        self.dns.update(answers, &self.config);
        let listeners = (self.config.listeners.iter())
            .map(|listener| (self.bound_address(listener, &opened), listener.pool.clone()));
        self.dns.set_listeners(listeners.collect(), &self.config);
        self.proxy.access_log.store(access_log.map(Arc::new));
        self.install(opened);
    }

    /// It differs from the configured one for port 0, and may for a socket from systemd.
    fn bound_address(&self, listener: &Listener, opened: &Opened) -> SocketAddr {
        let port = (opened.clients.get(&listener.address)).or(self.ports.get(&listener.address));
        port.map_or(listener.address, |port| port.address)
    }

    fn warn_of_start_only_options(&self, new: &Config) {
        let old = &self.config;
        for (option, changed) in [
            (
                "process.workers",
                old.process.workers != new.process.workers,
            ),
            ("process.relay", old.process.relay != new.process.relay),
            ("log.format", old.log.format != new.log.format),
            ("log.level", old.log.level != new.log.level),
        ] {
            if changed {
                tracing::warn!("{option} takes effect at the next restart or upgrade (SIGUSR2)");
            }
        }
    }
}
