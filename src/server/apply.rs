//! Putting a configuration in force, at start and at each reload: all of it or none.

use std::net::SocketAddr;
use std::sync::Arc;

use super::listeners::Opened;
use super::lookups::Purpose;
use super::port::Inherited;
use super::{Server, ServerError};
use crate::config::{Config, Listener, Pool};
use crate::discovery::{Answers, Scope};
use crate::placement::Mode;
use crate::telemetry::access::AccessLog;
use crate::telemetry::outcome::Reload;
use crate::telemetry::process::COUNTERS;

/// Why the configuration is loaded again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReloadCause {
    Operator,
    /// The process that replaced this one has loaded it.
    Successor,
}

/// Whether the process may go on.
#[must_use]
#[derive(PartialEq, Eq)]
pub enum Next {
    Continue,
    Exit,
}

impl Server {
    /// Puts the first configuration in force, once each of its names has resolved or failed.
    pub(super) async fn start(&mut self, inherited: &mut Inherited) -> Result<(), ServerError> {
        let config = Arc::clone(&self.config);
        let access_log = AccessLog::open(&config.log)?;
        // Before DNS is asked, so that a port that is taken fails at once and early clients queue.
        let opened = self.open_ports(&config, inherited)?;
        let answers = self.round(&config, Scope::Unknown).run().await;
        self.apply(config, access_log, opened, answers);
        Ok(())
    }

    /// Loads the file. If it has new names, the reload ends when their look-ups do.
    pub(super) fn begin_reload(&mut self, mut cause: ReloadCause) -> Next {
        // This reload replaces one that is still waiting, and must do what that one was for.
        if self.lookups.cancel_reload() == Some(ReloadCause::Successor) {
            cause = ReloadCause::Successor;
        }
        let config = match self.source.load() {
            Ok(config) => Arc::new(config),
            Err(error) => return self.refuse_reload(&error.into(), cause),
        };
        let round = self.round(&config, Scope::Unknown);
        if round.is_empty() {
            return self.finish_reload(config, Answers::default(), cause);
        }
        // Log rotation does not wait for DNS.
        self.reopen_access_log();
        self.lookups.start(round, Purpose::Reload(config, cause));
        Next::Continue
    }

    pub(super) fn finish_reload(
        &mut self,
        config: Arc<Config>,
        answers: Answers,
        cause: ReloadCause,
    ) -> Next {
        let open = || {
            let access_log = AccessLog::open(&config.log)?;
            Ok((
                access_log,
                self.open_ports(&config, &mut Inherited::default())?,
            ))
        };
        match open() {
            Ok((access_log, opened)) => self.apply(config, access_log, opened, answers),
            Err(error) => return self.refuse_reload(&error, cause),
        }
        self.notify_predecessor();
        tracing::info!("reloaded");
        COUNTERS.reloaded(Reload::Success);
        Next::Continue
    }

    fn refuse_reload(&self, error: &ServerError, cause: ReloadCause) -> Next {
        tracing::error!("reload refused, the last good configuration stays: {error}");
        // Log rotation sends SIGHUP too, whatever state the file is in.
        self.reopen_access_log();
        COUNTERS.reloaded(Reload::Failure);
        // Connections here could write to one home while the successor's read from another.
        let is_pinned = |pool: &Arc<Pool>| pool.rules.mode == Mode::Pinned;
        if cause == ReloadCause::Successor && self.config.pools.values().any(is_pinned) {
            tracing::warn!(
                "pinned pools cannot follow the new process; resetting open connections"
            );
            return Next::Exit;
        }
        Next::Continue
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

    /// Cannot fail, since everything that can has been done.
    fn apply(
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
        self.dns.update(answers, &self.config);
        let listeners = (self.config.listeners.iter())
            .map(|listener| (self.bound_address(listener, &opened), listener.pool.clone()));
        self.dns.set_listeners(listeners.collect(), &self.config);
        self.proxy.access_log.store(access_log.map(Arc::new));
        self.install(opened);
    }

    /// It differs from the configured one for port 0, and may for a socket from systemd.
    fn bound_address(&self, listener: &Listener, opened: &Opened) -> SocketAddr {
        let new = opened.clients.get(&listener.address);
        let old = || (self.ports.get(&listener.address)?.socket.local_addr().ok())?.as_socket();
        (new.map(|bound| bound.address).or_else(old)).unwrap_or(listener.address)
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
