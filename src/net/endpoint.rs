//! A connected socket.
//!
//! Relayed sockets linger for zero seconds from the start, so dropping one resets its peer, and so does
//! a crash. Only [`Endpoint::finish`] makes a close look like the end of a whole stream.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::{Socket, TcpKeepalive};
use tokio::io::unix::{AsyncFd, AsyncFdReadyGuard};

use super::system;

const KEEPALIVE_PROBES: u32 = 4;
/// Linux refuses more than this.
const MAX_KEEPALIVE: Duration = Duration::from_secs(32767);

pub struct Endpoint(AsyncFd<Socket>);

impl Endpoint {
    /// Registers a non-blocking socket with the current thread's runtime.
    pub fn new(socket: Socket) -> io::Result<Self> {
        system::register(socket, system::INTEREST).map(Self)
    }

    pub fn socket(&self) -> &Socket {
        self.0.get_ref()
    }

    pub fn into_socket(self) -> Socket {
        self.0.into_inner()
    }

    pub fn poll_readable(
        &self,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<AsyncFdReadyGuard<'_, Socket>>> {
        self.0.poll_read_ready(cx)
    }

    /// Whether a read that gets less than it asked for may have left bytes or the end behind.
    pub fn may_read_short(&self) -> bool {
        system::may_read_short(&self.0)
    }

    /// One `recv`, whatever the runtime knows of the socket's readiness.
    pub fn try_recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        // rustix makes the call inline, without libc's cancellation checks around it.
        Ok(recv(self.socket(), buffer, RecvFlags::empty())?.0)
    }

    pub fn poll_recv(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        self.poll_read(cx, buffer.len(), || self.try_recv(buffer))
    }

    /// Appends up to `most` bytes, which must be at least one.
    pub fn poll_append(
        &self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        most: usize,
    ) -> Poll<io::Result<usize>> {
        buffer.reserve(most);
        self.poll_read(cx, most, || {
            system::recv_appending(self.socket(), buffer, most)
        })
    }

    fn poll_read(
        &self,
        cx: &mut Context<'_>,
        most: usize,
        mut read: impl FnMut() -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut readable = ready!(self.poll_readable(cx))?;
            match read() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => readable.clear_ready(),
                // A short read has emptied the socket. Trusting that saves a call for each message.
                Ok(length) if length < most && !self.may_read_short() => {
                    readable.clear_ready();
                    return Poll::Ready(Ok(length));
                }
                result => return Poll::Ready(result),
            }
        }
    }

    /// One `send`. With `fin_follows` the caller must shut down or close next.
    pub fn try_send(&self, bytes: &[u8], fin_follows: bool) -> io::Result<usize> {
        let flags = if fin_follows {
            system::FIN_FOLLOWS
        } else {
            SendFlags::empty()
        };
        Ok(send(self.socket(), bytes, flags)?)
    }

    /// Consumes one write event, and says whether it reported a hang-up. Writers try first and wait
    /// only once they have been refused, so none of them needs the readiness to be remembered.
    pub fn poll_write_event(&self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let mut writable = ready!(self.0.poll_write_ready(cx))?;
        let hung_up = writable.ready().is_write_closed();
        writable.clear_ready();
        Poll::Ready(Ok(hung_up))
    }

    /// Whether the peer has reset or vanished, for a socket that is not being read. If not, the task
    /// is woken when it does. Call it after this poll's writes, since it consumes write events.
    pub fn has_failed(&self, cx: &mut Context<'_>) -> bool {
        loop {
            match self.poll_write_event(cx) {
                Poll::Pending => return false,
                Poll::Ready(Ok(false)) => {}
                Poll::Ready(_) => return !matches!(self.socket().take_error(), Ok(None)),
            }
        }
    }

    /// Bytes sent that the peer has not confirmed. A reset would throw them away.
    pub fn unacknowledged_bytes(&self) -> usize {
        system::unacknowledged_bytes(self.socket()).unwrap_or(0)
    }

    /// Whether a read would find bytes.
    pub fn has_unread_bytes(&self) -> bool {
        (self.socket().peek(&mut [MaybeUninit::uninit()])).is_ok_and(|length| length > 0)
    }

    /// Whether the kernel is holding bytes back because the peer is behind. Unlike
    /// [`Self::unacknowledged_bytes`], it is not misled by a peer that delays its acknowledgement.
    pub fn is_backed_up(&self) -> bool {
        system::unsent_bytes(self.socket()).is_ok_and(|bytes| bytes > 0)
    }

    /// How long ago bytes last left for the peer. Zero where the system does not say.
    pub fn since_last_send(&self) -> Duration {
        system::since_last_send(self.socket()).unwrap_or_default()
    }

    /// Drops a peer that has been silent for about twice `idle` and answers no probe.
    pub fn keep_alive(&self, idle: Duration) {
        let idle = idle.min(MAX_KEEPALIVE);
        let probes = TcpKeepalive::new()
            .with_time(idle)
            .with_interval(probe_interval(idle));
        // It fails on a Unix socket, whose peer cannot vanish unnoticed.
        let _ = self
            .socket()
            .set_tcp_keepalive(&probes.with_retries(KEEPALIVE_PROBES));
    }

    /// Applies keepalive's time limit to a peer with unacknowledged bytes. The kernel does not probe
    /// such a peer, and would retransmit for a quarter of an hour.
    /// `TCP_USER_TIMEOUT` would also drop a live peer that is not reading.
    pub fn has_vanished(&self, idle: Duration) -> bool {
        self.is_unanswered_for(idle + probe_interval(idle) * KEEPALIVE_PROBES)
    }

    /// Whether the peer's host has left retransmissions unanswered for this long.
    pub fn is_unanswered_for(&self, limit: Duration) -> bool {
        system::unanswered_for(self.socket()).is_some_and(|silence| silence >= limit)
    }

    /// Closes cleanly: what has been sent is still delivered, and then the end of the stream.
    pub fn finish(self) {
        // It fails only if the connection is already gone, and then there is nobody to tell.
        let _ = self.socket().set_linger(None);
    }
}

fn probe_interval(idle: Duration) -> Duration {
    (idle / KEEPALIVE_PROBES).max(Duration::from_secs(1))
}

/// Wakes the task again once the runtime has looked for new events. A plain wake would come before
/// that, and small requests would wait behind a stream for dozens of turns.
pub fn end_turn(cx: &mut Context<'_>) {
    let _ = pin!(tokio::task::yield_now()).poll(cx);
}
