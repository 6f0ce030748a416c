//! How a process that has been upgraded hears from the one that replaced it.

use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use tokio::io::AsyncReadExt;

/// Set when standard input is an [`UpgradeChannel`].
const CHANNEL_VARIABLE: &str = "HRW_UPGRADE_LINK";

/// A socket between an old process and its successor, on which the successor sends single bytes.
pub struct UpgradeChannel(tokio::net::UnixStream);

impl UpgradeChannel {
    /// The channel to the predecessor, if this process was started by an upgrade.
    pub fn inherited() -> io::Result<Option<Self>> {
        let stdin = || Self::new(io::stdin().as_fd().try_clone_to_owned()?.into());
        std::env::var_os(CHANNEL_VARIABLE)
            .filter(|value| !value.is_empty())
            .map(|_| stdin())
            .transpose()
    }

    /// A channel to the process that `command` will start. Its end stays open until `command` is dropped.
    pub fn to(command: &mut Command) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        command
            .env(CHANNEL_VARIABLE, "1")
            .stdin(OwnedFd::from(theirs));
        Self::new(ours)
    }

    fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(stream).map(Self)
    }

    /// Returns whether the other process is still there.
    pub fn notify(&self) -> bool {
        (&*socket2::SockRef::from(&self.0)).write_all(b"!").is_ok()
    }

    /// Whether the other process is still there.
    pub fn is_open(&self) -> bool {
        let peeked = socket2::SockRef::from(&self.0).peek(&mut [MaybeUninit::uninit()]);
        peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Waits for a notice. `false` means that the other process has gone.
    pub async fn notified(&mut self) -> bool {
        self.0.read_u8().await.is_ok()
    }
}
