//! The floor: a bare epoll relay, with one read and one write for each message.
//!
//! It reads no key, takes backends in rotation, and has no timeouts, counters or half-close. It
//! is a measure of what the kernel costs, and is correct only for this tool's traffic.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    os::fd::OwnedFd,
};

use anyhow::Result;
use mio::net::TcpStream;
use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, pipe, splice};
use slab::Slab;

use crate::ready::{Turns, connect, new_socket, unless_blocked};

const BUFFER_BYTES: usize = 256 << 10;
const PIPE_BYTES: usize = 1 << 20;
const LISTENER: usize = 0;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Direction {
    Upload,
    Download,
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(long)]
    listen: SocketAddr,
    #[arg(long, required = true)]
    backend: Vec<SocketAddr>,
    /// Move this direction with splice(2) instead of copying it.
    #[arg(long)]
    splice: Option<Direction>,
}

/// Bytes that have been read and that their receiver has not yet taken.
enum Held {
    Bytes {
        bytes: Vec<u8>,
        sent: usize,
    },
    Pipe {
        ends: (OwnedFd, OwnedFd),
        length: usize,
    },
}

/// The client and the backend, and what was read from each. Their tokens differ in the low bit.
struct Pair {
    sockets: [TcpStream; 2],
    held: [Option<Held>; 2],
}

struct Relay {
    turns: Turns,
    buffer: Vec<u8>,
    pipes: Vec<(OwnedFd, OwnedFd)>,
    spliced_side: Option<usize>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut relay = Relay {
        turns: Turns::new()?,
        buffer: vec![0; BUFFER_BYTES],
        pipes: Vec::new(),
        spliced_side: options.splice.map(|direction| direction as usize),
    };
    let listener = relay.turns.listen(options.listen, LISTENER)?;
    let mut pairs = Slab::<Pair>::new();
    let mut accepted = 0;
    loop {
        for _ in 0..relay.turns.gather(None)? {
            let Some(token) = relay.turns.take() else {
                break;
            };
            if token == LISTENER {
                while let Some((client, _)) = unless_blocked(listener.accept())? {
                    accepted += 1;
                    let address = options.backend[accepted % options.backend.len()];
                    let mut sockets = [client, connect(new_socket()?, address)?];
                    for (side, socket) in sockets.iter_mut().enumerate() {
                        relay
                            .turns
                            .watch(socket, pairs.vacant_key() * 2 + 2 + side)?;
                    }
                    let held = [None, None];
                    pairs.insert(Pair { sockets, held });
                }
            } else if let Some(pair) = pairs.get_mut(token / 2 - 1) {
                let mut sources = [token, token ^ 1].into_iter();
                if sources.any(|source| relay.relay_once(pair, source).is_err()) {
                    pairs.remove(token / 2 - 1);
                }
            }
        }
    }
}

impl Relay {
    /// Gives one direction one turn. An error, or the end of the stream, ends the pair.
    fn relay_once(&mut self, pair: &mut Pair, source: usize) -> io::Result<()> {
        let side = source & 1;
        let (from, to) = (&pair.sockets[side], &pair.sockets[side ^ 1]);
        let held = &mut pair.held[side];
        if held.is_none() && self.turns.state(source).readable {
            *held = match self.spliced_side == Some(side) {
                true => self.fill_pipe(from, source)?,
                false => self.copy(from, to, source)?,
            };
        }
        if self.turns.state(source ^ 1).writable
            && let Some(waiting) = held.take()
        {
            *held = self.deliver(waiting, to)?;
            self.turns.state(source ^ 1).writable = held.is_none();
        }
        if held.is_none() && self.turns.state(source).readable {
            self.turns.schedule(source);
        }
        Ok(())
    }

    /// The length of a read, which has emptied the socket if it is under `full_bytes`.
    fn count(
        &mut self,
        read: io::Result<usize>,
        full_bytes: usize,
        source: usize,
    ) -> io::Result<usize> {
        let length = match unless_blocked(read)? {
            Some(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => length.unwrap_or(0),
        };
        if length < full_bytes {
            self.turns.state(source).drained();
        }
        Ok(length)
    }

    fn copy(
        &mut self,
        mut from: &TcpStream,
        mut to: &TcpStream,
        source: usize,
    ) -> io::Result<Option<Held>> {
        let read = from.read(&mut self.buffer);
        let length = self.count(read, BUFFER_BYTES, source)?;
        if length == 0 {
            return Ok(None);
        }
        let sent = unless_blocked(to.write(&self.buffer[..length]))?.unwrap_or(0);
        self.turns.state(source ^ 1).writable = sent == length;
        Ok((sent < length).then(|| Held::Bytes {
            bytes: self.buffer[sent..length].to_vec(),
            sent: 0,
        }))
    }

    fn fill_pipe(&mut self, from: &TcpStream, source: usize) -> io::Result<Option<Held>> {
        let ends = match self.pipes.pop() {
            Some(ends) => ends,
            None => {
                let ends = pipe()?;
                fcntl_setpipe_size(&ends.1, PIPE_BYTES)?;
                ends
            }
        };
        let read = splice(from, None, &ends.1, None, PIPE_BYTES, SpliceFlags::NONBLOCK);
        // A pipe can run out of slots before it is full, so only a read of under a quarter of it
        // shows that the socket is empty.
        let length = self.count(read.map_err(Into::into), PIPE_BYTES / 4, source)?;
        if length == 0 {
            self.pipes.push(ends);
            return Ok(None);
        }
        Ok(Some(Held::Pipe { ends, length }))
    }

    /// Writes once, and returns what is still held.
    fn deliver(&mut self, held: Held, mut to: &TcpStream) -> io::Result<Option<Held>> {
        match held {
            Held::Bytes { bytes, mut sent } => {
                sent += unless_blocked(to.write(&bytes[sent..]))?.unwrap_or(0);
                Ok((sent < bytes.len()).then_some(Held::Bytes { bytes, sent }))
            }
            Held::Pipe { ends, mut length } => {
                let moved = splice(&ends.0, None, to, None, length, SpliceFlags::NONBLOCK);
                length -= unless_blocked(moved.map_err(Into::into))?.unwrap_or(0);
                if length > 0 {
                    return Ok(Some(Held::Pipe { ends, length }));
                }
                self.pipes.push(ends);
                Ok(None)
            }
        }
    }
}
