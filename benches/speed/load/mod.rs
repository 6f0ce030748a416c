//! The load generator, which checks every reply, and the backends of its own protocol.

pub mod bytes;
pub mod commands;
mod peer;
mod sockets;
mod synthetic;

use std::{
    io::Read,
    net::{SocketAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use self::{
    bytes::Queue,
    peer::Client,
    sockets::Sockets,
    synthetic::{Request, SMALL_REPLY_BYTES},
};
use crate::{
    key::Key,
    process::STEP_TIMEOUT,
    stream::{Command, Pace, Protocol, Stream, Tally},
};

/// Connections opened at once: few enough for any contestant's default backlog.
const CONNECT_BATCH: usize = 32;
const ONE_REQUEST: Stream = Protocol::Synthetic.stream(Command::Get, SMALL_REPLY_BYTES, 1);

/// Makes one request with a header, and blocks. Another thread must be running the backends.
pub fn ask_once(address: SocketAddr) -> Result<()> {
    let (mut request, mut expected) = (Queue::default(), Queue::default());
    Request::of(&ONE_REQUEST, 0).exchange(request.copy(&Key::Header.opening(0)), &mut expected);
    let mut socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(STEP_TIMEOUT))?;
    request.send(&socket, usize::MAX)?;
    let mut reply = [0; SMALL_REPLY_BYTES];
    socket.read_exact(&mut reply)?;
    expected.check_off(&reply)
}

struct OpenStream {
    stream: Stream,
    lasting: Vec<usize>,
    requests: usize,
}

pub struct Load {
    sockets: Sockets,
    targets: Vec<SocketAddr>,
    key: Key,
    streams: Vec<OpenStream>,
    tallies: Vec<Tally>,
    /// Set to give every connection the same key.
    only_key: Option<u32>,
    connections: u32,
    /// The keys that all requests so far have read.
    pub hits: usize,
}

impl Load {
    /// Starts the backends. Clients need `set_targets` too.
    pub fn new() -> Result<Self> {
        Ok(Self {
            sockets: Sockets::new()?,
            targets: Vec::new(),
            key: Key::Header,
            streams: Vec::new(),
            tallies: Vec::new(),
            only_key: None,
            connections: 0,
            hits: 0,
        })
    }

    pub fn backends(&self, count: usize) -> Result<Vec<SocketAddr>> {
        self.sockets.backend_addresses(count)
    }

    /// With `passed_on`, the key's opening reaches the backends.
    pub fn set_targets(&mut self, targets: Vec<SocketAddr>, key: Key, passed_on: bool) {
        (self.targets, self.key) = (targets, key);
        self.sockets.skip_bytes = if passed_on { key.opening(0).len() } else { 0 };
    }

    /// Shortens every turn, so that a bulk stream delays small requests less inside this tool.
    pub fn take_short_turns(&mut self) {
        self.sockets.limit_turns(64 << 10);
    }

    /// Adds a stream, opens its lasting connections, and completes a request on each.
    pub fn open(&mut self, stream: Stream) -> Result<()> {
        let index = self.streams.len();
        self.streams.push(OpenStream {
            stream,
            lasting: Vec::new(),
            requests: 0,
        });
        self.tallies.push(Tally::default());
        for opened in 1..=stream.connections {
            let connection = self.connect(index)?;
            if !stream.reconnects {
                self.streams[index].lasting.push(connection);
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
            .filter(|(_, pace)| **pace == Pace::FullSpeed)
        {
            for _ in 0..self.streams[index].stream.connections {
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
                self.open(ONE_REQUEST.reconnecting())?;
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
        let greeting = commands::greeting(&self.streams[stream].stream);
        let opening = [&self.key.opening(key), greeting].concat();
        let client = Client::new(stream, !greeting.is_empty());
        self.sockets.connect(target, &opening, key, client)
    }

    /// Asks on a new connection, or on the lasting connection whose turn it is.
    fn ask_next(&mut self, index: usize, due: Instant) -> Result<()> {
        let OpenStream {
            stream, lasting, ..
        } = &self.streams[index];
        let connection = match stream.reconnects {
            true => self.connect(index)?,
            false => lasting[self.tallies[index].asked / stream.depth % lasting.len()],
        };
        self.ask(index, connection, due)
    }

    fn ask(&mut self, index: usize, connection: usize, due: Instant) -> Result<()> {
        let OpenStream {
            stream, requests, ..
        } = &mut self.streams[index];
        let numbers = *requests..*requests + stream.depth;
        *requests = numbers.end;
        self.hits += numbers
            .clone()
            .map(|number| commands::hits(stream, number))
            .sum::<usize>();
        self.tallies[index].asked += stream.depth;
        self.sockets.send(connection, |client, outbox| {
            numbers.for_each(|number| client.ask(stream, number, due, outbox));
        })
    }

    /// Gives every ready socket one turn.
    fn pass(&mut self, paces: &[Pace]) -> Result<()> {
        // Under load this loop never sleeps: it keeps to the schedule, and no contestant pays
        // for waking it. It only gives way to the caches, which share its core.
        let timeout = Duration::from_millis(paces.is_empty().into());
        let ready = self.sockets.gather(timeout)?;
        if ready == 0 {
            thread::yield_now();
        }
        for _ in 0..ready {
            let Some((index, connection)) = self.sockets.take_turn(&mut self.tallies)? else {
                continue;
            };
            let again = paces.get(index) == Some(&Pace::FullSpeed);
            if self.streams[index].stream.reconnects {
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
