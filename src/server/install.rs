//! Starting the workers, and giving them the pools and listeners of a configuration.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::descriptors::Budget;
use super::listeners::Opened;
use super::{Server, ServerError};
use crate::config::{self, Config};
use crate::pool::{Pool, PoolContext};
use crate::proxy::{Proxy, Route, Topology, WorkerLimits, Workers};
use crate::router::Usage;

/// `inherited` is how many of the open descriptors are ports and clients.
pub(super) fn start_workers(
    config: &Config,
    inherited: u64,
) -> Result<(Proxy, Workers, Budget), ServerError> {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let count = config
        .process
        .workers
        .map_or_else(cores, |count| count as usize);
    let budget = Budget::plan(count, inherited);
    let mut threads = Workers::default();
    let limits = WorkerLimits {
        pipes: budget.pipes_per_worker,
        spares: budget.spares_per_worker,
    };
    let usage = Arc::<Usage>::default();
    let workers =
        (0..count).map(|_| threads.start_one(config.process.relay, limits, Arc::clone(&usage)));
    let workers = workers
        .collect::<Result<_, _>>()
        .map_err(ServerError::Resources)?;
    let context = PoolContext::new(count, budget.probes);
    Ok((Proxy::new(workers, context, usage), threads, budget))
}

impl Server {
    /// Puts `self.config` in force. It cannot fail, since the ports are open already.
    pub(super) fn install(&mut self, opened: Opened) {
        let (max_open, max_waiting, max_links) = self.budget.connection_limits(&self.config);
        self.proxy
            .usage
            .set_limits(&self.config.limits, max_links as usize);
        self.proxy.limiter.set_limits(max_open, max_waiting);
        self.proxy
            .show_keys
            .store(self.config.log.show_keys, Relaxed);

        let pools = self.install_pools();
        self.leave_old_pools(&pools);
        let listeners = self.install_listeners(&pools, opened.clients);
        let mut removed_listeners = self.proxy.topology.load().listeners.clone();
        removed_listeners.retain(|old| !listeners.iter().any(|new| Arc::ptr_eq(old, new)));
        self.proxy.topology.store(Arc::new(Topology {
            listeners,
            pools: pools.into_values().collect(),
            removed_listeners,
        }));
        self.install_admin(opened.admin);
        self.proxy.review_connections();
    }

    /// Gives the `changed` pools the members that DNS now lists.
    pub(super) fn install_members(&self, changed: &[&str]) {
        for pool in &self.proxy.topology.load_full().pools {
            if changed.contains(&pool.name.as_str()) {
                self.install_pool(pool, pool.settings());
            }
        }
        self.proxy.review_connections();
    }

    fn install_pools(&self) -> BTreeMap<String, Arc<Pool>> {
        let topology = self.proxy.topology.load();
        let old = by_name(&topology.pools);
        let mut pools = BTreeMap::new();
        for (name, settings) in &self.config.pools {
            let create = || Pool::new(name, Arc::clone(settings), Arc::clone(&self.proxy.context));
            let pool = old.get(name).map_or_else(create, |&pool| Arc::clone(pool));
            self.install_pool(&pool, Arc::clone(settings));
            pools.insert(name.clone(), pool);
        }
        pools
    }

    fn install_pool(&self, pool: &Arc<Pool>, settings: Arc<config::Pool>) {
        let member_list = self.dns.member_list(&settings);
        if member_list.is_none() {
            tracing::warn!(
                pool = pool.name,
                "a pinned pool keeps its members until every DNS source has answered"
            );
        }
        pool.install(settings, member_list);
    }

    /// Retires the pools that have left the configuration, and moves listeners off the pools that
    /// they no longer name. All that happens to one pool is a single step for its connections.
    fn leave_old_pools(&self, pools: &BTreeMap<String, Arc<Pool>>) {
        let mut moves = BTreeMap::<_, Vec<_>>::new();
        for settings in &self.config.listeners {
            if let Some(listener) = self.listeners.get(&settings.address) {
                let old = listener.route.load_full();
                if old.pool.name != settings.pool {
                    let route = Route {
                        settings: Arc::clone(&old.settings),
                        pool: Arc::clone(&pools[&settings.pool]),
                    };
                    let from = moves.entry(old.pool.name.clone()).or_default();
                    from.push((listener, Arc::new(route)));
                }
            }
        }
        let topology = self.proxy.topology.load();
        let old = by_name(&topology.pools);
        let added = || pools.values().filter(|pool| !old.contains_key(&pool.name));
        for (&name, pool) in &old {
            let moves = moves.remove(name).unwrap_or_default();
            let move_listeners = || {
                for (listener, route) in &moves {
                    listener.route.store(Arc::clone(route));
                }
            };
            if !pools.contains_key(name) {
                tracing::info!(pool = name, "pool removed");
                pool.retire(pool.successor_among(added()), move_listeners);
            } else if !moves.is_empty() {
                pool.release_listeners(move_listeners);
            }
        }
    }
}

fn by_name(pools: &[Arc<Pool>]) -> BTreeMap<&String, &Arc<Pool>> {
    pools.iter().map(|pool| (&pool.name, pool)).collect()
}
