//! The load generator and its verifying backends.

mod opening;
mod peer;
mod sockets;
mod stream;
mod wire;

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

pub use self::{
    opening::Opening,
    stream::{Pace, Stream, Tally},
};
use self::{
    peer::Client,
    sockets::Sockets,
    wire::{Request, verify},
};
use crate::process::STEP_TIMEOUT;

/// Connections opened at once: few enough for any contestant's default backlog.
const CONNECT_BATCH: usize = 32;

/// Makes one request with a header, and blocks. Another thread must be running the backends.
pub fn ask_once(address: SocketAddr) -> Result<()> {
    let request = Request {
        number: 0,
        body_bytes: 0,
        reply_bytes: 8,
    };
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(STEP_TIMEOUT))?;
    socket.write_all(&[&Opening::Header.bytes(0)[..], &request.encode()].concat())?;
    let mut reply = [0; 8];
    socket.read_exact(&mut reply)?;
    verify(&mut request.reply(), &mut &reply[..])
}

pub struct Load {
    sockets: Sockets,
    targets: Vec<SocketAddr>,
    opening: Opening,
    /// Each stream with its lasting connections.
    streams: Vec<(Stream, Vec<usize>)>,
    tallies: Vec<Tally>,
    /// Set to give every connection the same key.
    only_key: Option<u32>,
    connections: u32,
    requests: u64,
}

impl Load {
    /// Starts the backends. Until `set_target` is called, clients connect straight to them.
    pub fn new() -> Result<Self> {
        let sockets = Sockets::new()?;
        Ok(Self {
            targets: sockets.backend_addresses()?,
            sockets,
            opening: Opening::Nothing,
            streams: Vec::new(),
            tallies: Vec::new(),
            only_key: None,
            connections: 0,
            requests: 0,
        })
    }

    pub fn backends(&self) -> Result<Vec<SocketAddr>> {
        self.sockets.backend_addresses()
    }

    pub fn set_target(&mut self, proxy: SocketAddr, opening: Opening, passed_on: bool) {
        self.targets = vec![proxy];
        self.opening = opening;
        self.sockets.skip_bytes = if passed_on { opening.bytes(0).len() } else { 0 };
    }

    /// Shortens every turn, so that a bulk stream delays small requests less inside this tool.
    pub fn take_short_turns(&mut self) {
        self.sockets.limit_turns(64 << 10);
    }

    /// Adds a stream, opens its lasting connections, and completes a request on each.
    pub fn open(&mut self, stream: Stream) -> Result<()> {
        let index = self.streams.len();
        self.streams.push((stream, Vec::new()));
        self.tallies.push(Tally::default());
        for opened in 1..=stream.connections {
            let connection = self.connect(index)?;
            if !stream.reconnects {
                self.streams[index].1.push(connection);
            }
            self.ask(index, connection, Instant::now())?;
            if opened % CONNECT_BATCH == 0 {
                self.drain()?;
            }
        }
        self.drain()
    }

    /// Sends each stream at its pace until `done` says so, then waits for the last replies.
    /// `done` is given the time so far and the number of requests made by the first stream.
    pub fn run(
        &mut self,
        paces: &[Pace],
        mut done: impl FnMut(Duration, usize) -> bool,
    ) -> Result<Vec<Tally>> {
        self.take_tallies();
        let started = Instant::now();
        for (index, _) in (0..)
            .zip(paces)
            .filter(|(_, pace)| **pace == Pace::Saturate)
        {
            for _ in 0..self.streams[index].0.connections {
                self.ask_next(index, started)?;
            }
        }
        let asked = |load: &Self| load.tallies.first().map_or(0, |tally| tally.asked);
        while !done(started.elapsed(), asked(self)) {
            for (index, pace) in paces.iter().enumerate() {
                let Pace::PerSecond(rate) = *pace else {
                    continue;
                };
                let now = Instant::now();
                loop {
                    let due =
                        started + Duration::from_secs(self.tallies[index].asked as u64) / rate;
                    if due > now {
                        break;
                    }
                    self.ask_next(index, due)?;
                }
            }
            self.pass(paces)?;
        }
        self.drain()?;
        Ok(self.take_tallies())
    }

    pub fn run_for(&mut self, paces: &[Pace], duration: Duration) -> Result<Vec<Tally>> {
        self.run(paces, |elapsed, _| elapsed >= duration)
    }

    /// Fails unless the proxy keeps a key on one backend and uses more than one backend. A proxy
    /// that has quietly fallen back to round robin is not doing comparable work.
    pub fn check_hashing(&mut self) -> Result<()> {
        let mut homes = Vec::new();
        for key in 0..16 {
            self.only_key = Some(key);
            self.sockets.answered_by_backend.fill(0);
            for _ in 0..5 {
                self.open(Stream::download(8, 1).reconnecting())?;
                // A connection that the proxy still counts could make the next one overflow.
                self.run_for(&[], Duration::from_millis(1))?;
            }
            let counts = self.sockets.answered_by_backend;
            homes.extend(counts.iter().position(|&count| count >= 4));
        }
        self.only_key = None;
        ensure!(homes.len() >= 12, "keys do not stay on one backend");
        homes.dedup();
        ensure!(homes.len() > 1, "every key goes to the same backend");
        Ok(())
    }

    fn take_tallies(&mut self) -> Vec<Tally> {
        self.tallies.iter_mut().map(std::mem::take).collect()
    }

    fn connect(&mut self, stream: usize) -> Result<usize> {
        self.connections = self.connections.wrapping_add(1);
        let target = self.targets[self.connections as usize % self.targets.len()];
        let key = self.only_key.unwrap_or(self.connections);
        self.sockets
            .connect(target, self.opening, key, Client::new(stream))
    }

    /// Asks on a new connection, or on the lasting connection whose turn it is.
    fn ask_next(&mut self, index: usize, due: Instant) -> Result<()> {
        let (stream, lasting) = &self.streams[index];
        let connection = match stream.reconnects {
            true => self.connect(index)?,
            false => lasting[self.tallies[index].asked / stream.depth % lasting.len()],
        };
        self.ask(index, connection, due)
    }

    fn ask(&mut self, index: usize, connection: usize, due: Instant) -> Result<()> {
        let stream = &self.streams[index].0;
        let numbers = self.requests..self.requests + stream.depth as u64;
        self.requests = numbers.end;
        self.tallies[index].asked += stream.depth;
        self.sockets.send(connection, |client, outbox| {
            numbers.for_each(|number| client.ask(stream, number, due, outbox));
        })
    }

    /// Gives every ready socket one turn.
    fn pass(&mut self, paces: &[Pace]) -> Result<()> {
        // Under load this loop never sleeps: it keeps to the schedule, and no contestant pays
        // for waking it.
        let timeout = Duration::from_millis(paces.is_empty().into());
        for _ in 0..self.sockets.gather(timeout)? {
            let Some((index, connection)) = self.sockets.take_turn(&mut self.tallies)? else {
                continue;
            };
            let again = paces.get(index) == Some(&Pace::Saturate);
            if self.streams[index].0.reconnects {
                self.sockets.close(connection);
                if again {
                    self.ask_next(index, Instant::now())?;
                }
            } else if again {
                self.ask(index, connection, Instant::now())?;
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        let started = Instant::now();
        while self
            .tallies
            .iter()
            .any(|tally| tally.answered() < tally.asked)
        {
            ensure!(started.elapsed() < STEP_TIMEOUT, "some replies never came");
            self.pass(&[])?;
        }
        Ok(())
    }
}
