//! Putting a configuration in force, at start and at each reload: all of it or none.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::ArcSwap;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::port::{Bound, Inherited, Role};
use super::{Server, ServerError};
use crate::admin;
use crate::config::Config;
use crate::pool::{Answers, Directory, Pool, look_up};
use crate::proxy::{Listener, Route, Stop, Topology, accept_clients};
use crate::telemetry::Tally;
use crate::telemetry::access::AccessLog;

/// Everything that could fail, done and not yet in use.
struct Prepared {
    ports: BTreeMap<SocketAddr, Bound>,
    admin: Option<(SocketAddr, Bound)>,
    access_log: Option<AccessLog>,
}

impl Server {
    pub(super) async fn apply(
        &mut self,
        config: Arc<Config>,
        inherited: &mut Inherited,
    ) -> Result<(), ServerError> {
        let prepared = self.prepare(&config, inherited)?;
        let answers = self.look_up_new(&config, &self.directory).await;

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
        self.proxy
            .access_log
            .store(prepared.access_log.map(Arc::new));

        let pools = self.install_pools();
        let listeners = self.install_listeners(&pools, prepared.ports);
        let pools = pools.into_values().collect();
        self.proxy
            .topology
            .store(Arc::new(Topology { listeners, pools }));
        self.install_admin(prepared.admin);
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

    /// A process that has stopped accepting opens no port, but still follows its pools.
    fn prepare(&self, config: &Config, inherited: &mut Inherited) -> Result<Prepared, ServerError> {
        let mut prepared = Prepared {
            ports: BTreeMap::new(),
            admin: None,
            access_log: None,
        };
        if let Some(path) = &config.log.access {
            let log = AccessLog::open(path).map_err(|error| ServerError::AccessLog {
                path: path.clone(),
                error,
            });
            prepared.access_log = Some(log?);
        }
        if self.acceptors.is_closed() {
            return Ok(prepared);
        }
        for listener in &config.listeners {
            if !self.ports.contains_key(&listener.address) {
                let place = (listener.address, &listener.location);
                let bound = Bound::open(place, Role::Clients, inherited, self.accepting_runtime())?;
                prepared.ports.insert(listener.address, bound);
            }
        }
        if let Some(admin) = &config.admin
            && self
                .admin
                .as_ref()
                .is_none_or(|(address, _)| *address != admin.address)
        {
            let place = (admin.address, &admin.location);
            let bound = Bound::open(place, Role::Admin, inherited, &Handle::current())?;
            prepared.admin = Some((admin.address, bound));
        }
        Ok(prepared)
    }

    fn accepting_runtime(&self) -> &Handle {
        &self.proxy.workers[0].runtime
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

    fn install_listeners(
        &mut self,
        pools: &BTreeMap<String, Arc<Pool>>,
        mut new_ports: BTreeMap<SocketAddr, Bound>,
    ) -> Vec<Arc<Listener>> {
        let mut old = std::mem::take(&mut self.listeners);
        for settings in &Arc::clone(&self.config).listeners {
            let route = Arc::new(Route {
                settings: Arc::clone(settings),
                pool: Arc::clone(&pools[&settings.pool]),
            });
            if let Some(listener) = old.remove(&settings.address) {
                if !listener.route.swap(route).settings.behaves_like(settings) {
                    tracing::info!(
                        address = listener.name,
                        pool = settings.pool,
                        "listener changed"
                    );
                }
                self.listeners.insert(settings.address, listener);
            } else if let Some(bound) = new_ports.remove(&settings.address) {
                self.start_listener(route, bound);
            }
        }
        for (address, listener) in old {
            tracing::info!(address = listener.name, "listener removed");
            self.ports
                .remove(&address)
                .into_iter()
                .for_each(|port| port.stop(Stop::Close));
        }
        let in_order = self
            .config
            .listeners
            .iter()
            .filter_map(|settings| self.listeners.get(&settings.address));
        in_order.cloned().collect()
    }

    fn start_listener(&mut self, route: Arc<Route>, bound: Bound) {
        let address = route.settings.address;
        tracing::info!(address = %bound.address, pool = route.pool.name, key = route.settings.key.name(), "listening");
        let listener = Arc::new(Listener {
            name: bound.address.to_string(),
            route: ArcSwap::new(route),
            rejected: Tally::default(),
        });
        let port = bound.serve(|acceptor, stop| {
            let task = accept_clients(
                Arc::clone(&self.proxy),
                Arc::clone(&listener),
                acceptor,
                stop,
            );
            self.acceptors.spawn_on(task, self.accepting_runtime());
        });
        self.ports.insert(address, port);
        self.listeners.insert(address, listener);
    }

    fn install_admin(&mut self, new: Option<(SocketAddr, Bound)>) {
        if new.is_some() || self.config.admin.is_none() {
            self.close_admin();
        }
        if let Some((address, bound)) = new {
            tracing::info!(address = %bound.address, "admin port listening");
            let port = bound.serve(|acceptor, stop| {
                let proxy = Arc::clone(&self.proxy);
                self.admin_tasks.spawn(admin::serve(
                    proxy,
                    acceptor,
                    stop,
                    self.budget.admin_clients,
                ));
            });
            self.admin = Some((address, port));
        }
    }

    pub(super) fn close_admin(&mut self) {
        self.admin
            .take()
            .into_iter()
            .for_each(|(_, port)| port.stop(Stop::Close));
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
