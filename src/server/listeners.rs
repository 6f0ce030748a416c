//! Keeping the listeners and the admin port in step with the configuration.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use tokio::runtime::Handle;

use super::port::{Inherited, Port, Role};
use super::{Server, ServerError};
use crate::admin;
use crate::config::Config;
use crate::pool::Pool;
use crate::proxy::{Listener, Route, accept_clients};
use crate::telemetry::Tally;

/// The ports that are new in a configuration, bound and not yet in use.
#[derive(Default)]
pub struct Opened {
    pub clients: BTreeMap<SocketAddr, Port>,
    pub admin: Option<(SocketAddr, Port)>,
}

impl Server {
    /// A process that has stopped accepting opens no port, but still follows its pools.
    pub(super) fn open_ports(
        &self,
        config: &Config,
        inherited: &mut Inherited,
    ) -> Result<Opened, ServerError> {
        let mut opened = Opened::default();
        if self.acceptors.is_closed() {
            return Ok(opened);
        }
        for listener in &config.listeners {
            if !self.ports.contains_key(&listener.address) {
                let place = (listener.address, &listener.location);
                let bound = Port::open(place, Role::Clients, inherited, self.accepting_runtime())?;
                opened.clients.insert(listener.address, bound);
            }
        }
        if let Some(admin) = &config.admin
            && self
                .admin
                .as_ref()
                .is_none_or(|(address, _)| *address != admin.address)
        {
            let place = (admin.address, &admin.location);
            let bound = Port::open(place, Role::Admin, inherited, &Handle::current())?;
            opened.admin = Some((admin.address, bound));
        }
        Ok(opened)
    }

    fn accepting_runtime(&self) -> &Handle {
        &self.proxy.workers[0].runtime
    }

    pub(super) fn install_listeners(
        &mut self,
        pools: &BTreeMap<String, Arc<Pool>>,
        mut new_ports: BTreeMap<SocketAddr, Port>,
    ) -> Vec<Arc<Listener>> {
        let mut old = std::mem::take(&mut self.listeners);
        for settings in &Arc::clone(&self.config).listeners {
            let route = Arc::new(Route {
                settings: Arc::clone(settings),
                pool: Arc::clone(&pools[&settings.pool]),
            });
            if let Some(listener) = old.remove(&settings.address) {
                // A listener that names another pool was moved to it by `leave_old_pools`.
                if !listener.route.swap(route).settings.behaves_like(settings) {
                    tracing::info!(
                        address = listener.name,
                        pool = settings.pool,
                        "listener changed"
                    );
                }
                self.listeners.insert(settings.address, listener);
            } else if let Some(bound) = new_ports.remove(&settings.address) {
                self.add_listener(route, bound);
            }
        }
        for (address, listener) in old {
            tracing::info!(address = listener.name, "listener removed");
            if let Some(port) = self.ports.remove(&address) {
                port.close();
            }
        }
        let in_order = self
            .config
            .listeners
            .iter()
            .filter_map(|settings| self.listeners.get(&settings.address));
        in_order.cloned().collect()
    }

    fn add_listener(&mut self, route: Arc<Route>, bound: Port) {
        let address = route.settings.address;
        tracing::info!(address = %bound.address, pool = route.pool.name, key = route.settings.key.name(), "listening");
        let listener = Arc::new(Listener {
            name: bound.address.to_string(),
            route: ArcSwap::new(route),
            rejected: Tally::default(),
        });
        self.ports.insert(address, bound);
        self.listeners.insert(address, listener);
    }

    pub(super) fn install_admin(&mut self, new: Option<(SocketAddr, Port)>) {
        if new.is_some() || self.config.admin.is_none() {
            self.close_admin();
        }
        if let Some((address, bound)) = new {
            tracing::info!(address = %bound.address, "admin port listening");
            self.admin = Some((address, bound));
        }
    }

    /// In the configuration's order, and then the admin port.
    pub(super) fn ports(&self) -> impl Iterator<Item = &Port> {
        (self.config.listeners.iter())
            .filter_map(|listener| self.ports.get(&listener.address))
            .chain(self.admin.iter().map(|(_, port)| port))
    }

    /// Starts accepting on every port that is new or paused.
    pub(super) fn accept(&mut self) {
        let runtime = self.accepting_runtime().clone();
        for (address, port) in &mut self.ports {
            port.serve(|acceptor, held, stop| {
                let (proxy, listener) = (
                    Arc::clone(&self.proxy),
                    Arc::clone(&self.listeners[address]),
                );
                let task = accept_clients(proxy, listener, acceptor, held, stop);
                self.acceptors.spawn_on(task, &runtime)
            });
        }
        if let Some((_, port)) = &mut self.admin {
            port.serve(|acceptor, _, stop| {
                let (proxy, max_clients) = (Arc::clone(&self.proxy), self.budget.admin_clients);
                let task = admin::serve(proxy, acceptor, stop, max_clients);
                self.admin_tasks.spawn(task.map(|()| None))
            });
        }
    }

    /// Leaves new clients in the kernel's queues. Answers on the admin port are finished first, and so
    /// is the closing of any port that a reload has just removed.
    pub(super) async fn pause_accepting(&mut self) {
        if let Some((_, port)) = &mut self.admin {
            port.pause();
            port.paused().await;
        }
        self.ports.values_mut().for_each(Port::pause);
        for port in self.ports.values_mut() {
            port.paused().await;
        }
        self.acceptors.close();
        self.acceptors.wait().await;
        self.acceptors.reopen();
    }

    pub(super) fn close_admin(&mut self) {
        if let Some((_, port)) = self.admin.take() {
            port.close();
        }
    }
}
