//! Starting a new binary on this process's sockets.
//!
//! The sockets are passed as systemd would pass them. They are the same sockets, not new ones on the
//! same port, so there is one queue and no client is lost between the two processes.

use std::ffi::OsString;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use command_fds::{CommandFdExt, FdMapping};
use socket2::Socket;
use tokio::io::AsyncReadExt;

use super::Server;
use crate::config::Host;
use crate::pool::Directory;

/// Set when standard input is a [`Link`].
const LINK_VARIABLE: &str = "HRW_UPGRADE_LINK";
const FIRST_PASSED_DESCRIPTOR: i32 = 3;
const START_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum UpgradeError {
    #[error(
        "it is PID 1, and the container would end when it exits; replace the container instead"
    )]
    InitProcess,
    #[error("it is already stopping")]
    Stopping,
    #[error(
        "{} does not resolve now, and a new process would lack its last good answer; mend DNS, or \
         reload without the name", .0.as_str()
    )]
    Unresolved(Host),
    #[error("cannot run {program:?}: {error}")]
    Spawn { program: OsString, error: io::Error },
    #[error("the new process ended before it was ready; its own message is above")]
    Ended,
    #[error("the new process was not ready within 30 s")]
    TimedOut,
}

/// A socket between an old process and its successor, on which the successor sends single bytes.
pub struct Link(tokio::net::UnixStream);

impl Link {
    /// The link to the predecessor, if this process was started by an upgrade.
    pub fn inherited() -> io::Result<Option<Self>> {
        let stdin = || Self::new(io::stdin().as_fd().try_clone_to_owned()?.into());
        std::env::var_os(LINK_VARIABLE).map(|_| stdin()).transpose()
    }

    fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream).map(Self)
    }

    /// Returns whether the other process is still there.
    pub fn nudge(&self) -> bool {
        (&*socket2::SockRef::from(&self.0)).write_all(b"!").is_ok()
    }

    /// Whether the other process is still there.
    pub fn is_open(&self) -> bool {
        let peeked = socket2::SockRef::from(&self.0).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Waits for a nudge. `false` means that the other process has gone.
    pub async fn nudged(&mut self) -> bool {
        self.0.read_u8().await.is_ok()
    }
}

/// Killed and reaped if it is dropped before it is ready.
struct Candidate(Option<Child>);

impl Drop for Candidate {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

impl Server {
    /// Returns the new process's id once it accepts clients.
    pub(super) async fn start_successor(&self) -> Result<(u32, Link), UpgradeError> {
        if std::process::id() == 1 {
            return Err(UpgradeError::InitProcess);
        }
        let mut fresh = Directory::default();
        fresh.update(self.look_up_new(&self.config, &fresh).await, &self.config);
        if let Some(name) = self.directory.forgotten_by(&fresh, &self.config) {
            return Err(UpgradeError::Unresolved(name));
        }
        // In the file's order, which is how sockets bound to port 0 are told apart.
        let listeners = self.config.listeners.iter();
        let ports = listeners.filter_map(|listener| self.ports.get(&listener.address));
        let ports = ports.chain(self.admin.iter().map(|(_, port)| port));
        run_again(ports.map(|port| &port.socket)).await
    }
}

/// Runs this process's command line again, and waits until the new process accepts clients.
async fn run_again(sockets: impl Iterator<Item = &Socket>) -> Result<(u32, Link), UpgradeError> {
    // By the name that it was started with: the running binary's own path leads to the old file.
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(arguments);
    let (child, mut link) =
        spawn(command, sockets).map_err(|error| UpgradeError::Spawn { program, error })?;

    let (pid, mut candidate) = (child.id(), Candidate(Some(child)));
    match tokio::time::timeout(START_TIMEOUT, link.nudged()).await {
        Ok(true) => candidate.0 = None,
        Ok(false) => return Err(UpgradeError::Ended),
        Err(_) => return Err(UpgradeError::TimedOut),
    }
    Ok((pid, link))
}

/// Takes the command by value: it holds the child's end of the link, which must close here.
fn spawn<'a>(
    mut command: Command,
    sockets: impl Iterator<Item = &'a Socket>,
) -> io::Result<(Child, Link)> {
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
    let (ours, theirs) = UnixStream::pair()?;
    let link = Link::new(ours)?;
    command
        .env("LISTEN_FDS", mappings.len().to_string())
        .env(LINK_VARIABLE, "1")
        .stdin(OwnedFd::from(theirs))
        .fd_mappings(mappings)
        .map_err(io::Error::other)?;
    Ok((command.spawn()?, link))
}
