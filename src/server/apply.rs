//! Putting a configuration in force, at start and at each reload: all of it or none.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;

use super::port::Inherited;
use super::{Server, ServerError};
use crate::config::Config;
use crate::pool::{Answers, Directory, Pool, look_up};
use crate::proxy::Topology;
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
                self.nudge_predecessor();
                tracing::info!("reloaded");
                COUNTERS.reloaded(Reload::Success);
            }
            Err(error) => {
                tracing::error!("reload refused, the last good configuration stays: {error}");
                COUNTERS.reloaded(Reload::Failure);
            }
        }
        applied.is_ok()
    }

    pub(super) async fn apply(
        &mut self,
        config: Arc<Config>,
        inherited: &mut Inherited,
    ) -> Result<(), ServerError> {
        let access_log = config
            .log
            .access
            .as_deref()
            .map(open_access_log)
            .transpose()?;
        let opened = self.open_ports(&config, inherited)?;
        let answers = self.look_up_new(&config, &self.directory).await;

        // Nothing can fail from here on.
        self.warn_of_start_only_options(&config);
        self.config = config;
        self.directory.update(answers, &self.config);
        let ports = self.config.listeners.len() + 1;
        let (max_open, max_waiting) = self.budget.connection_limits(self.config.limits, ports);
        // At the limit each listener holds one accepted client, which a new process cannot take over.
        let held = self.listeners.len() as u64 * u64::from(self.acceptors.is_closed());
        self.proxy
            .gate
            .set_limits(max_open + held, max_waiting + held);
        self.proxy
            .show_keys
            .store(self.config.log.show_keys, Relaxed);
        self.proxy.access_log.store(access_log.map(Arc::new));

        let pools = self.install_pools();
        let listeners = self.install_listeners(&pools, opened.clients);
        let pools = pools.into_values().collect();
        self.proxy
            .topology
            .store(Arc::new(Topology { listeners, pools }));
        self.install_admin(opened.admin);
        self.proxy.review_connections();
        Ok(())
    }

    /// Looks up the names that are not `known`, for no longer than `dns.timeout`.
    pub(super) async fn look_up_new(&self, config: &Arc<Config>, known: &Directory) -> Answers {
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
        let before = self.directory.clone();
        self.directory.update(answers, &self.config);
        if self.directory != before {
            self.install_pools();
            self.proxy.review_connections();
        }
    }

    fn install_pools(&self) -> BTreeMap<String, Arc<Pool>> {
        let topology = self.proxy.topology.load();
        let mut old: BTreeMap<_, _> = topology
            .pools
            .iter()
            .map(|pool| (&pool.name, pool))
            .collect();
        let mut pools = BTreeMap::new();
        for (name, settings) in &self.config.pools {
            let create = || Pool::new(name, Arc::clone(settings), Arc::clone(&self.proxy.commons));
            let pool = old.remove(name).cloned().unwrap_or_else(create);
            let roster = self.directory.roster(settings);
            if roster.is_none() {
                tracing::warn!(
                    pool = name,
                    "a pinned pool keeps its members until every DNS source has answered"
                );
            }
            pool.install(Arc::clone(settings), roster);
            pools.insert(name.clone(), pool);
        }
        for (name, pool) in old {
            tracing::info!(pool = name, "pool removed");
            pool.retire();
        }
        pools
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

fn open_access_log(path: &Path) -> Result<AccessLog, ServerError> {
    AccessLog::open(path).map_err(|error| ServerError::AccessLog {
        path: path.into(),
        error,
    })
}
