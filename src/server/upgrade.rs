//! Starting a new binary on this process's sockets.
//!
//! The sockets are passed as systemd would pass them. They are the same sockets, not new ones on the
//! same port, so there is one queue and no client is lost between the two processes.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use sd_notify::NotifyState;
use socket2::Socket;

use super::channel::UpgradeChannel;
use super::stopping::Stage;
use super::{Server, notify_systemd};
use crate::config::Host;
use crate::discovery::{DnsCache, Scope};
use crate::telemetry::process::COUNTERS;

const FIRST_PASSED_DESCRIPTOR: i32 = 3;
const START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
enum UpgradeError {
    #[error(
        "it is PID 1, and the container would end when it exits; replace the container instead"
    )]
    InitProcess,
    #[error("it is already stopping")]
    Stopping,
    #[error(
        "{} does not resolve now, and a new process would lack backends that this one has; mend \
         DNS, or take the name out of the file", .0.without_final_dot()
    )]
    Unresolved(Host),
    #[error("cannot run {program:?}: {error}")]
    Spawn { program: OsString, error: io::Error },
    #[error("the new process ended before it was ready; its own message is above")]
    Ended,
    #[error("the new process was not ready within {} s", .0.as_secs())]
    TimedOut(Duration),
}

/// Killed and reaped if it is dropped before it is ready.
struct StartingProcess(Option<Child>);

impl Drop for StartingProcess {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Server {
    /// Returns the channel to the new process, if one has taken over.
    pub(super) async fn upgrade(&self, stage: Stage) -> Option<UpgradeChannel> {
        let started = match stage {
            Stage::Serving => self.start_successor().await,
            _ => Err(UpgradeError::Stopping),
        };
        match started {
            Ok((pid, channel)) => {
                notify_systemd(&[NotifyState::MainPid(pid)]);
                tracing::info!(pid, "upgraded: the new process has the sockets; draining");
                Some(channel)
            }
            Err(error) => {
                tracing::error!("no upgrade, this process serves on: {error}");
                COUNTERS.upgrade_failures.fetch_add(1, Relaxed);
                None
            }
        }
    }

    /// Returns the new process's id once it accepts clients.
    async fn start_successor(&self) -> Result<(u32, UpgradeChannel), UpgradeError> {
        if std::process::id() == 1 {
            return Err(UpgradeError::InitProcess);
        }
        let began = Instant::now();
        self.check_names().await?;
        // The new process looks up the same names before it is ready.
        let timeout = START_TIMEOUT + 2 * began.elapsed();
        // In the file's order, which is how sockets bound to port 0 are told apart.
        let listeners = self.config.listeners.iter();
        let ports = listeners.filter_map(|listener| self.ports.get(&listener.address));
        let ports = ports.chain(self.admin.iter().map(|(_, port)| port));
        run_again(ports.map(|port| &port.socket), timeout).await
    }

    /// A new process has only what DNS says now, and must not lose backends that this one has.
    async fn check_names(&self) -> Result<(), UpgradeError> {
        // A file that this version refuses may be valid for the new one, so that is no reason to stop.
        let config = (self.source.peek()).map_or_else(|_| Arc::clone(&self.config), Arc::new);
        let answers = self.round(&config, Scope::All).run().await;
        let mut fresh = DnsCache::default();
        fresh.update(answers.clone(), &config);
        if let Some(name) = self.dns.lost_in(&fresh, answers, &config) {
            return Err(UpgradeError::Unresolved(name));
        }
        let topology = self.proxy.topology.load();
        let serving = topology.pools.iter().filter(|pool| pool.has_members());
        let awaited = serving
            .filter_map(|pool| config.pools.get(&pool.name))
            .find_map(|settings| fresh.awaited_by(settings));
        awaited.map_or(Ok(()), |name| Err(UpgradeError::Unresolved(name.clone())))
    }
}

/// Runs this process's command line again, and waits until the new process accepts clients.
async fn run_again(
    sockets: impl Iterator<Item = &Socket>,
    timeout: Duration,
) -> Result<(u32, UpgradeChannel), UpgradeError> {
    // By the name that it was started with: the running binary's own path leads to the old file.
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(arguments);
    let (child, mut channel) =
        spawn(command, sockets).map_err(|error| UpgradeError::Spawn { program, error })?;

    let (pid, mut starting) = (child.id(), StartingProcess(Some(child)));
    match tokio::time::timeout(timeout, channel.notified()).await {
        Ok(true) => starting.0 = None,
        Ok(false) => return Err(UpgradeError::Ended),
        Err(_) => return Err(UpgradeError::TimedOut(timeout)),
    }
    Ok((pid, channel))
}

/// Takes the command by value: it holds the child's end of the channel, which must close here.
fn spawn<'a>(
    mut command: Command,
    sockets: impl Iterator<Item = &'a Socket>,
) -> io::Result<(Child, UpgradeChannel)> {
    let mappings = sockets
        .zip(FIRST_PASSED_DESCRIPTOR..)
        .map(|(socket, child_fd)| {
            let parent_fd = socket.as_fd().try_clone_to_owned()?;
            Ok(FdMapping {
                parent_fd,
                child_fd,
            })
        });
    let mappings: Vec<_> = mappings.collect::<io::Result<_>>()?;
    let channel = UpgradeChannel::to(&mut command)?;
    command
        .env("LISTEN_FDS", mappings.len().to_string())
        .fd_mappings(mappings)
        .map_err(io::Error::other)?;
    Ok((command.spawn()?, channel))
}
