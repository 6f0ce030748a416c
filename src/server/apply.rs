//! Putting a configuration in force, at start and at each reload: all of it or none.

use std::sync::Arc;

use tokio::time::Instant;

use super::port::Inherited;
use super::{Server, ServerError};
use crate::config::Config;
use crate::discovery::{Answers, DnsCache, look_up};
use crate::telemetry::access::AccessLog;
use crate::telemetry::outcome::Reload;
use crate::telemetry::process::COUNTERS;

impl Server {
    /// Returns whether the file is now in force.
    pub(super) async fn reload(&mut self) -> bool {
        let applied = match self.source.load() {
            Ok(config) => {
                self.apply(Arc::new(config), &mut Inherited::default())
                    .await
            }
            Err(error) => Err(ServerError::from(error)),
        };
        match &applied {
            Ok(()) => {
                self.notify_predecessor();
                tracing::info!("reloaded");
                COUNTERS.reloaded(Reload::Success);
            }
            Err(error) => {
                tracing::error!("reload refused, the last good configuration stays: {error}");
                // Log rotation sends SIGHUP too, whatever state the file is in.
                self.reopen_access_log();
                COUNTERS.reloaded(Reload::Failure);
            }
        }
        applied.is_ok()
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

    /// Changes nothing if it fails or is cancelled.
    pub(super) async fn apply(
        &mut self,
        config: Arc<Config>,
        inherited: &mut Inherited,
    ) -> Result<(), ServerError> {
        let access_log = AccessLog::open(&config.log)?;
        let opened = self.open_ports(&config, inherited)?;
        let answers = self.look_up_new(&config, &self.dns).await;

        // Nothing can fail from here on.
        self.warn_of_start_only_options(&config);
        for warning in &config.warnings {
            tracing::warn!("{warning}");
        }
        self.config = config;
        self.dns.update(answers, &self.config);
        self.proxy.access_log.store(access_log.map(Arc::new));
        self.install(opened);
        Ok(())
    }

    /// Looks up the names that are not `known`, for no longer than `dns.timeout`.
    pub(super) async fn look_up_new(&self, config: &Arc<Config>, known: &DnsCache) -> Answers {
        let deadline = Some(Instant::now() + config.dns.timeout);
        look_up(
            Arc::clone(config),
            known.clone(),
            self.budget.lookups,
            deadline,
        )
        .await
    }

    /// Applies what a round of look-ups found.
    pub(super) fn apply_answers(&mut self, answers: Answers) {
        let before = self.dns.clone();
        self.dns.update(answers, &self.config);
        if self.dns != before {
            self.install_members(
                &self
                    .config
                    .pools
                    .keys()
                    .map(String::as_str)
                    .collect::<Vec<_>>(),
            );
        }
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
