//! Connections, and the bytes to send on them.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::Duration;

use socket2::SockRef;

use super::PATIENCE;

/// The routing header for `key`.
pub fn header(key: impl AsRef<[u8]>) -> Vec<u8> {
    let key = key.as_ref();
    let length = u16::try_from(key.len()).expect("a key that fits the header");
    [&length.to_be_bytes(), key].concat()
}

/// Bytes that depend only on `seed`, so the receiver can check every one of them.
pub fn seeded_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// `assert_eq!` that does not print megabytes.
#[track_caller]
pub fn assert_same_bytes(actual: &[u8], expected: &[u8]) {
    if actual != expected {
        let same = (actual.iter().zip(expected))
            .take_while(|(a, b)| a == b)
            .count();
        let (got, wanted) = (actual.len(), expected.len());
        panic!("got {got} bytes and expected {wanted}; the first {same} agree");
    }
}

/// Connects, without Nagle's delay and with [`PATIENCE`] on every read and write.
pub fn try_connect(address: SocketAddr) -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&address, PATIENCE).and_then(prepare)
}

/// [`try_connect`] that must succeed.
#[track_caller]
pub fn connect(address: SocketAddr) -> TcpStream {
    try_connect(address).expect("connect")
}

pub(super) fn prepare(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    Ok(stream)
}

/// Repeats a call that a signal has cut short. The exit of any test's child can do that to a bare `read`,
/// `write` or `accept` on a socket with a timeout.
pub fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// How the peer ended its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Eof,
    Reset,
}

/// Short words for what tests do with a socket. Nothing is buffered.
pub trait Wire: Read + Write + Sized {
    /// Closes with a reset.
    fn reset(self);

    /// Shuts down the write side.
    fn finish(&self);

    #[track_caller]
    fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.write_all(bytes.as_ref()).expect("send");
    }

    /// Reads exactly `length` bytes.
    #[track_caller]
    fn receive(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.read_exact(&mut bytes).expect("receive");
        bytes
    }

    /// Reads as many bytes as `expected` has, which they must equal.
    #[track_caller]
    fn expect_bytes(&mut self, expected: impl AsRef<[u8]>) {
        let expected = expected.as_ref();
        assert_same_bytes(&self.receive(expected.len()), expected);
    }

    /// The connection must still reach a backend that echoes.
    #[track_caller]
    fn expect_echo(&mut self) {
        self.send("still there?");
        self.expect_bytes("still there?");
    }

    /// Reads one line, and drops its LF or CRLF.
    fn try_line(&mut self) -> io::Result<String> {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while byte != *b"\n" {
            self.read_exact(&mut byte)?;
            line.push(byte[0]);
        }
        Ok(String::from_utf8_lossy(&line)
            .trim_end_matches(['\r', '\n'])
            .to_owned())
    }

    #[track_caller]
    fn line(&mut self) -> String {
        self.try_line().expect("read a line")
    }

    /// Reads to the end. A failed write uses up a reset, after which this finds [`Ending::Eof`].
    #[track_caller]
    fn rest(&mut self) -> (Vec<u8>, Ending) {
        let mut bytes = Vec::new();
        match self.read_to_end(&mut bytes) {
            Ok(_) => (bytes, Ending::Eof),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => (bytes, Ending::Reset),
            Err(error) => panic!(
                "the stream did not end after {} bytes: {error}",
                bytes.len()
            ),
        }
    }

    /// The rest of the stream must be `expected`, and then `ending`.
    #[track_caller]
    fn expect_rest(&mut self, expected: impl AsRef<[u8]>, ending: Ending) {
        let (bytes, ended) = self.rest();
        assert_same_bytes(&bytes, expected.as_ref());
        assert_eq!(ended, ending);
    }

    /// A clean end must come next.
    #[track_caller]
    fn expect_close(&mut self) {
        self.expect_rest([], Ending::Eof);
    }

    /// A reset must come next.
    #[track_caller]
    fn expect_reset(&mut self) {
        self.expect_rest([], Ending::Reset);
    }
}

impl Wire for TcpStream {
    fn reset(self) {
        SockRef::from(&self)
            .set_linger(Some(Duration::ZERO))
            .expect("set linger");
    }

    #[track_caller]
    fn finish(&self) {
        self.shutdown(Shutdown::Write).expect("shut down");
    }
}
