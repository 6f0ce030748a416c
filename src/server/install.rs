//! Starting the workers, and giving them the pools and listeners of a configuration.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Semaphore;

use super::descriptors::Budget;
use super::listeners::Opened;
use super::{Server, ServerError};
use crate::config::Config;
use crate::pool::{Pool, PoolContext};
use crate::proxy::{Proxy, Topology, Workers};

pub(super) fn start_workers(config: &Config) -> Result<(Proxy, Workers, Budget), ServerError> {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let count = config
        .process
        .workers
        .map_or_else(cores, |count| count as usize);
    let budget = Budget::plan(count);
    let mut threads = Workers::default();
    let workers = (0..count).map(|_| {
        threads.start_one(
            config.process.relay,
            budget.pipes_per_worker,
            budget.spares_per_worker,
        )
    });
    let workers = workers
        .collect::<Result<_, _>>()
        .map_err(ServerError::Resources)?;
    let context = PoolContext {
        workers: count,
        probe_slots: Semaphore::new(budget.probes),
        epoch: AtomicU64::new(0),
    };
    Ok((Proxy::new(workers, context), threads, budget))
}

impl Server {
    /// Puts `self.config` in force. It cannot fail, since the ports are open already.
    pub(super) fn install(&mut self, opened: Opened) {
        let ports = self.config.listeners.len() + 1;
        let (max_open, max_waiting) = self.budget.connection_limits(self.config.limits, ports);
        // At the limit each listener holds one accepted client, which a new process cannot take over.
        let held = self.listeners.len() as u64 * u64::from(self.acceptors.is_closed());
        self.proxy
            .limiter
            .set_limits(max_open + held, max_waiting + held);
        self.proxy
            .show_keys
            .store(self.config.log.show_keys, Relaxed);

        let pools = self.install_pools();
        let listeners = self.install_listeners(&pools, opened.clients);
        let pools = pools.into_values().collect();
        self.proxy
            .topology
            .store(Arc::new(Topology { listeners, pools }));
        self.install_admin(opened.admin);
        self.proxy.review_connections();
    }

    /// Gives the pools the members that DNS now lists.
    pub(super) fn install_members(&self) {
        self.install_pools();
        self.proxy.review_connections();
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
            let create = || Pool::new(name, Arc::clone(settings), Arc::clone(&self.proxy.context));
            let pool = old.remove(name).cloned().unwrap_or_else(create);
            let member_list = self.dns.member_list(settings);
            if member_list.is_none() {
                tracing::warn!(
                    pool = name,
                    "a pinned pool keeps its members until every DNS source has answered"
                );
            }
            pool.install(Arc::clone(settings), member_list);
            pools.insert(name.clone(), pool);
        }
        for (name, pool) in old {
            tracing::info!(pool = name, "pool removed");
            pool.retire();
        }
        pools
    }
}
