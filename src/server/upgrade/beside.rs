//! Starting a binary that cannot take over connections, in a process of its own.
//!
//! The listening sockets are passed as systemd would pass them. They are the same sockets, not new ones
//! on the same port, so there is one queue and no client is lost between the two processes.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sd_notify::NotifyState;

use super::channel::{Predecessor, Successor};
use super::program::Program;
use super::{START_TIMEOUT, UpgradeError, unless_stopped};
use crate::config::{Config, Host};
use crate::discovery::{DnsCache, Scope};
use crate::placement::Mode;
use crate::pool::Pool;
use crate::proxy::{Frozen, Listener, Thaw};
use crate::server::signals::StopSignals;
use crate::server::{Server, notify_systemd};

/// In place of [`START_TIMEOUT`], while clients wait.
const PAUSED_START_TIMEOUT: Duration = Duration::from_secs(5);

impl Server {
    /// After `Ok` this process has no client ports. After `Err` they may be paused.
    pub(super) async fn start_beside(
        &mut self,
        program: &Program,
        stop: &mut StopSignals,
    ) -> Result<(), UpgradeError> {
        if std::process::id() == 1 {
            return Err(UpgradeError::InitProcess);
        }
        // A file that this version refuses may be valid for the new one, so that is no reason to stop.
        let next = (self.source.peek()).map_or_else(|_| Arc::clone(&self.config), Arc::new);
        let began = Instant::now();
        unless_stopped(stop, self.check_names(&next)).await?;
        // The new process looks up the same names before it is ready.
        let for_names = 2 * began.elapsed();

        let pinned = self.freeze_pinned(&next, stop).await?;
        let timeout = for_names
            + pinned
                .as_ref()
                .map_or(START_TIMEOUT, |_| PAUSED_START_TIMEOUT);
        let pinned = pinned.unwrap_or_default();
        let started = unless_stopped(stop, self.start_successor(program, timeout)).await;
        let how = match started {
            Ok(_) => Thaw::Close,
            Err(_) => Thaw::Resume,
        };
        let closed = pinned.len();
        pinned.into_iter().for_each(|it| it.thaw(how));
        let pid = started?;

        notify_systemd(&[NotifyState::MainPid(pid)]);
        self.pause_accepting().await;
        for (address, mut port) in std::mem::take(&mut self.ports) {
            let (listener, held) = (&self.listeners[&address], port.held.take());
            // The port's descriptor is what leaves room for the client's backend connection.
            drop(port);
            let is_served = !is_pinned(listener, &listener.current_pool().0, &next);
            if let Some(client) = held.filter(|_| is_served) {
                listener.serve_regardless(&self.proxy, client);
            }
        }
        tracing::info!(
            closed,
            pid,
            "upgraded: the new process cannot take connections; closed the pinned, draining the rest"
        );
        Ok(())
    }

    /// The new process may give a pinned key another home from its first moment, and this one would not
    /// hear of it. So pinned connections pass nothing more unless the new process fails, and new
    /// clients queue. `None` if no pool is pinned, and nothing has been paused.
    async fn freeze_pinned(
        &mut self,
        next: &Config,
        stop: &mut StopSignals,
    ) -> Result<Option<Vec<Frozen>>, UpgradeError> {
        let mut pools = self.config.pools.values().chain(next.pools.values());
        if !pools.any(|pool| pool.rules.mode == Mode::Pinned) {
            return Ok(None);
        }
        if self.predecessor.as_ref().is_some_and(Predecessor::is_alive) {
            return Err(UpgradeError::PredecessorDrains);
        }
        let (frozen, _) = self.freeze(stop).await?;
        let (pinned, others): (Vec<_>, _) = frozen.into_iter().partition(|it| {
            let (listener, pool) = it.route();
            is_pinned(listener, &pool, next)
        });
        others.into_iter().for_each(|it| it.thaw(Thaw::Resume));
        Ok(Some(pinned))
    }

    /// Returns the new process's id once it accepts clients.
    async fn start_successor(
        &self,
        program: &Program,
        limit: Duration,
    ) -> Result<u32, UpgradeError> {
        let mut command = program.command();
        command.args(std::env::args_os().skip(1));
        let sockets = self.ports().map(|port| port.socket().as_raw_fd()).collect();
        let successor = Successor::start(command, sockets);
        let successor = successor.map_err(|error| program.cannot_run(error))?;
        let ready = tokio::time::timeout(limit, successor.ready()).await;
        (ready.map_err(|_| UpgradeError::TimedOut(limit))?).ok_or(UpgradeError::Ended)
    }

    /// The new process has only what DNS says now, and must not lose backends that this one has.
    async fn check_names(&self, next: &Arc<Config>) -> Result<(), UpgradeError> {
        let answers = self.round(next, Scope::All).run().await;
        let mut fresh = DnsCache::default();
        fresh.update(answers.clone(), next);
        let lost = self.dns.lost_in(&fresh, answers, next);
        let name = lost.or_else(|| self.awaited_source(next, &fresh).cloned());
        name.map_or(Ok(()), |name| Err(UpgradeError::Unresolved(name)))
    }

    /// A name for lack of which a pool that has members now would start with none.
    pub(super) fn awaited_source<'a>(
        &self,
        config: &'a Config,
        dns: &DnsCache,
    ) -> Option<&'a Host> {
        let topology = self.proxy.topology.load();
        (topology.pools.iter().filter(|pool| pool.has_members()))
            .find_map(|pool| dns.awaited_by(config.pools.get(&pool.name)?))
    }
}

/// Whether a listener's clients are pinned here, or will be in the process that loads `next`.
fn is_pinned(listener: &Listener, pool: &Pool, next: &Config) -> bool {
    let address = listener.route.load().settings.address;
    let same_port = next.listeners.iter().filter(|it| it.address == address);
    let names = same_port.map(|it| &it.pool).chain([&pool.name]);
    let settings = pool.settings();
    (names
        .filter_map(|name| next.pools.get(name))
        .chain([&settings]))
    .any(|pool| pool.rules.mode == Mode::Pinned)
}
