//! What differs between operating systems, for sockets.

use std::io;

use rustix::net::{RecvFlags, recv};
use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use imp::*;

/// Hands a socket to the current runtime. tokio's own sockets cannot watch for urgent data.
#[expect(
    unsafe_code,
    reason = "tokio cannot know that a `Socket` owns its descriptor"
)]
pub fn register(socket: Socket, interest: Interest) -> io::Result<AsyncFd<Socket>> {
    // SAFETY: a `Socket` owns its descriptor and keeps it until dropped, and no caller replaces
    // the socket inside the `AsyncFd`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, interest) }?)
}

/// One `recv` of up to `most` bytes into the room that `buffer` has reserved.
#[expect(
    unsafe_code,
    reason = "rustix's safe form always offers all of the room"
)]
pub fn recv_appending(socket: &Socket, buffer: &mut Vec<u8>, most: usize) -> io::Result<usize> {
    let room = buffer.spare_capacity_mut();
    let most = most.min(room.len());
    let ((filled, _), _) = recv(socket, &mut room[..most], RecvFlags::empty())?;
    let length = filled.len();
    // SAFETY: rustix has returned the first `length` bytes of the spare capacity as initialised.
    unsafe { buffer.set_len(buffer.len() + length) };
    Ok(length)
}

#[cfg(target_os = "linux")]
mod imp {
    use std::io;
    use std::os::fd::AsRawFd;
    use std::time::Duration;

    use rustix::net::SendFlags;
    use socket2::{Domain, SockAddr, Socket, Type};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    pub const INTEREST: Interest = Interest::READABLE
        .add(Interest::WRITABLE)
        .add(Interest::PRIORITY);
    /// Makes `send` hold its last segment back for the FIN that follows.
    pub const FIN_FOLLOWS: SendFlags = SendFlags::MORE;

    pub fn open(domain: Domain) -> io::Result<Socket> {
        Socket::new(domain, Type::STREAM.nonblocking(), None)
    }

    pub fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)
    }

    /// Lets the first data carry the handshake's last ACK. With no data to send at once, it would
    /// delay the backend's accept by 200 ms.
    pub fn delay_handshake_ack(socket: &Socket) -> io::Result<()> {
        socket.set_tcp_quickack(false)
    }

    /// Dissolves a TCP socket's connection, as connect(2) describes, if that connection is over. Before
    /// then it would be a reset. A socket has no peer only once its own FIN has been acknowledged.
    pub fn make_reusable(socket: &Socket) -> bool {
        matches!(
            rustix::net::getpeername(socket),
            Err(rustix::io::Errno::NOTCONN)
        ) && rustix::net::connect_unspec(socket).is_ok()
    }

    /// A read stops short at an urgent byte, and no new event announces what lies behind it. Priority
    /// readiness is never cleared, so such a socket is read until it would block from then on.
    pub fn may_read_short(socket: &AsyncFd<Socket>) -> bool {
        socket.try_io(Interest::PRIORITY, |_| Ok(())).is_ok()
    }

    pub fn unacknowledged_bytes(socket: &Socket) -> io::Result<usize> {
        queued_bytes(socket, libc::TIOCOUTQ)
    }

    pub fn unsent_bytes(socket: &Socket) -> io::Result<usize> {
        queued_bytes(socket, libc::SIOCOUTQNSD as _)
    }

    #[expect(unsafe_code, reason = "no crate wraps these ioctls")]
    fn queued_bytes(socket: &Socket, request: libc::Ioctl) -> io::Result<usize> {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the descriptor is open while `socket` is borrowed, and both requests write exactly
        // one `int` through the pointer, which is to a live local.
        match unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut bytes) } {
            0 => Ok(bytes as usize),
            _ => Err(io::Error::last_os_error()),
        }
    }

    #[expect(unsafe_code, reason = "no crate wraps this option")]
    fn tcp_info(socket: &Socket) -> Option<libc::tcp_info> {
        let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
        // SAFETY: `tcp_info` holds only integers, so zeros are valid. The descriptor is open while
        // `socket` is borrowed, and the call writes at most `length` bytes, which is that local's size.
        unsafe {
            let mut info: libc::tcp_info = std::mem::zeroed();
            let (descriptor, value) = (socket.as_raw_fd(), (&raw mut info).cast());
            let result = libc::getsockopt(
                descriptor,
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                value,
                &raw mut length,
            );
            (result == 0).then_some(info)
        }
    }

    /// For a listening socket, Linux reports the length of its queue in this field.
    pub fn queue_length(listener: &Socket) -> Option<u32> {
        Some(tcp_info(listener)?.tcpi_unacked)
    }

    pub fn since_last_send(socket: &Socket) -> Option<Duration> {
        Some(Duration::from_millis(
            tcp_info(socket)?.tcpi_last_data_sent.into(),
        ))
    }

    /// How long the peer has been silent, if it is leaving retransmissions or window probes unanswered.
    pub fn unanswered_for(socket: &Socket) -> Option<Duration> {
        let info = tcp_info(socket)?;
        let silent_ms = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
        // Window probes can be minutes apart, and the answer to the latest may be on its way.
        (info.tcpi_retransmits > 0 || info.tcpi_probes > 1)
            .then(|| Duration::from_millis(silent_ms.into()))
    }
}

#[cfg(target_os = "macos")]
mod imp {
    use std::io;
    use std::os::fd::AsRawFd;

    use rustix::net::SendFlags;
    use socket2::{Domain, SockAddr, Socket, Type};
    use tokio::io::Interest;
    use tokio::io::unix::AsyncFd;

    pub const INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);
    pub const FIN_FOLLOWS: SendFlags = SendFlags::empty();

    pub fn open(domain: Domain) -> io::Result<Socket> {
        let socket = Socket::new(domain, Type::STREAM, None)?;
        socket.set_nonblocking(true).map(|()| socket)
    }

    /// The new socket is non-blocking because the listener is.
    pub fn accept(listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        listener.accept()
    }

    pub fn delay_handshake_ack(_: &Socket) -> io::Result<()> {
        Ok(())
    }

    pub fn make_reusable(_: &Socket) -> bool {
        false
    }

    /// Nothing announces an urgent byte here, so every socket is read until it would block.
    pub fn may_read_short(_: &AsyncFd<Socket>) -> bool {
        true
    }

    pub fn queue_length(_: &Socket) -> Option<u32> {
        None
    }

    pub fn since_last_send(_: &Socket) -> Option<std::time::Duration> {
        None
    }

    /// Here they cannot be told from those that await an acknowledgement.
    pub fn unsent_bytes(socket: &Socket) -> io::Result<usize> {
        unacknowledged_bytes(socket)
    }

    /// Here such a peer is left to the kernel's limit on retransmissions.
    pub fn unanswered_for(_: &Socket) -> Option<std::time::Duration> {
        None
    }

    #[expect(unsafe_code, reason = "no crate wraps this option")]
    pub fn unacknowledged_bytes(socket: &Socket) -> io::Result<usize> {
        let mut bytes: libc::c_int = 0;
        let mut length = size_of_val(&bytes) as libc::socklen_t;
        let (descriptor, value) = (socket.as_raw_fd(), (&raw mut bytes).cast());
        // SAFETY: the descriptor is open while `socket` is borrowed, and the call writes at most
        // `length` bytes through `value`, which points to a live local of that size.
        match unsafe {
            libc::getsockopt(
                descriptor,
                libc::SOL_SOCKET,
                libc::SO_NWRITE,
                value,
                &raw mut length,
            )
        } {
            0 => Ok(bytes as usize),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
