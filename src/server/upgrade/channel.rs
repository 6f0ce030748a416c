//! The socket between two processes, when one is started beside the other. It is the new one's standard
//! input, and the new one sends a byte on it when it is ready.

use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use socket2::SockRef;
use tokio::io::AsyncReadExt;

use super::process::{detach, detach_with};

/// Set when standard input is such a socket.
pub const CHANNEL_VARIABLE: &str = "HRW_UPGRADE_LINK";
/// Its value, unless the new process is a plain child, as version 0.1.0 starts it.
const DETACHED: &str = "detached";

/// The process that started this one, while it drains.
pub struct Predecessor {
    stream: UnixStream,
    /// Whether this process has forked, so that the other cannot kill it on giving up.
    has_forked: bool,
}

impl Predecessor {
    /// With `is_new`, this process has only just been started, and has one thread.
    pub fn inherited(is_new: bool) -> io::Result<Option<Self>> {
        let Some(value) = std::env::var_os(CHANNEL_VARIABLE).filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let has_forked = is_new && value != DETACHED && std::env::var_os("NOTIFY_SOCKET").is_some();
        if has_forked {
            detach()?;
        }
        let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        stream.set_nonblocking(true)?;
        Ok(Some(Self { stream, has_forked }))
    }

    /// The first notice says that this process is ready. Each later one makes version 0.1.0 load the
    /// file, for the sake of its pinned connections. Returns whether the other process is still there.
    pub fn notify(&self) -> bool {
        (&self.stream).write_all(b"!").is_ok()
    }

    /// Whether it has stopped waiting for this process to be ready, and serves on.
    pub fn has_given_up(&self) -> bool {
        self.has_forked && !self.is_alive()
    }

    pub fn is_alive(&self) -> bool {
        is_open(&self.stream)
    }
}

/// A process that is starting. It is killed if this is dropped before it is ready.
pub struct Successor {
    channel: tokio::net::UnixStream,
    pid: Option<Pid>,
}

impl Successor {
    pub fn start(mut command: Command, sockets: Vec<RawFd>) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        (command.env(CHANNEL_VARIABLE, DETACHED)).stdin(OwnedFd::from(theirs));
        detach_with(&mut command, sockets);
        // The child only forks and exits. The command holds the other end, which must close here.
        command.spawn()?.wait()?;
        drop(command);
        let mut id = [0; 4];
        io::Read::read_exact(&mut &ours, &mut id)?;
        ours.set_nonblocking(true)?;
        Ok(Self {
            channel: tokio::net::UnixStream::from_std(ours)?,
            pid: Pid::from_raw(i32::from_be_bytes(id)),
        })
    }

    /// Its id, or `None` if it has ended.
    pub async fn ready(mut self) -> Option<u32> {
        let notice = self.channel.read_u8().await;
        let pid = self.pid.take().filter(|_| notice.is_ok())?;
        Some(pid.as_raw_nonzero().get().cast_unsigned())
    }
}

impl Drop for Successor {
    fn drop(&mut self) {
        // It is not our child, so once it has ended its id may be another process's.
        if let Some(pid) = self.pid.filter(|_| is_open(&self.channel)) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}

fn is_open(channel: &impl AsFd) -> bool {
    match SockRef::from(channel).peek(&mut [MaybeUninit::uninit()]) {
        Ok(length) => length > 0,
        Err(error) => error.kind() == io::ErrorKind::WouldBlock,
    }
}
