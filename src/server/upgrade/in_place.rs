//! The old binary's half of a hand-over.

use std::convert::Infallible;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::SystemTime;

use rustix::process::{Resource, getrlimit};

use super::program::Program;
use super::state::{SavedPort, State};
use super::{UpgradeError, unless_stopped};
use crate::proxy::{Frozen, Thaw};
use crate::server::Server;
use crate::server::descriptors::OCCASIONAL;
use crate::server::signals::StopSignals;

impl Server {
    /// Returns only if this binary is to serve on, with its ports perhaps paused.
    pub(super) async fn replace_in_place(
        &mut self,
        program: &Program,
        stop: &mut StopSignals,
    ) -> Result<Infallible, UpgradeError> {
        self.check_members()?;
        let state = self.state(&[]).write()?;
        let own_descriptors = unless_stopped(stop, program.rehearse(&state, self.sockets(&[])));
        let own_descriptors = own_descriptors.await?;
        drop(state);

        let (frozen, paused_at) = self.freeze(stop).await?;
        let Err(error) = async {
            let sockets = self.sockets(&frozen);
            check_descriptors(own_descriptors + (sockets.len() - self.ports().count()) as u64)?;
            let state = State {
                paused_at,
                ..self.state(&frozen)
            };
            let state = state.write()?;
            if !unless_stopped(stop, program.can_read(&state)).await? {
                return Err(UpgradeError::Unreadable);
            }
            // From here on a signal waits for the new binary. One that has come is still ours.
            let _held = self.signals.hold();
            if stop.has_come().await {
                return Err(UpgradeError::ToldToStop);
            }
            self.flush_logs();
            Err::<Infallible, _>(program.execute(&state, sockets))
        }
        .await;
        frozen.into_iter().for_each(|it| it.thaw(Thaw::Resume));
        Err(error)
    }

    /// A pinned pool that awaits a new DNS source keeps members that its configuration does not give.
    fn check_members(&self) -> Result<(), UpgradeError> {
        match self.awaited_source(&self.config, &self.dns) {
            Some(name) => Err(UpgradeError::Unresolved(name.clone())),
            None => Ok(()),
        }
    }

    pub(super) fn state<'a>(&self, frozen: &'a [Frozen]) -> State<&'a Frozen> {
        let topology = self.proxy.topology.load();
        let ports = self.ports().map(|port| SavedPort {
            socket: port.socket().as_raw_fd(),
            held: port.held.as_ref().map(|(client, _)| client.as_raw_fd()),
        });
        let numbers = |it: &Frozen| it.sockets().iter().map(AsRawFd::as_raw_fd).collect();
        State {
            config: self.source.text_in_force().into(),
            answers: self.dns.save(),
            pools: (topology.pools.iter().map(|it| (it.name.clone(), it.save()))).collect(),
            ports: ports.collect(),
            connections: frozen.iter().map(|it| (it, numbers(it))).collect(),
            paused_at: SystemTime::now(),
        }
    }

    /// Every descriptor that the state names.
    fn sockets<'a>(&'a self, frozen: &'a [Frozen]) -> Vec<BorrowedFd<'a>> {
        let held = self.ports().filter_map(|port| port.held.as_ref());
        (self.ports().map(|port| port.socket().as_fd()))
            .chain(held.map(|(client, _)| client.as_fd()))
            .chain(frozen.iter().flat_map(Frozen::sockets).map(AsFd::as_fd))
            .collect()
    }
}

fn check_descriptors(open: u64) -> Result<(), UpgradeError> {
    let needed = open + OCCASIONAL;
    match getrlimit(Resource::Nofile).current {
        Some(limit) if needed > limit => Err(UpgradeError::Descriptors { needed, limit }),
        _ => Ok(()),
    }
}
