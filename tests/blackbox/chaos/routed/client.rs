//! Clients that send pipelines, write down what became of each request, and sometimes vanish.

use std::io::BufReader;
use std::net::{SocketAddr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::Setup;
use super::request::{CLIENTS, Key, Outcome, Request, TENANTS};
use crate::rig::{Wire, connect, eventually, header};

#[derive(Debug)]
pub struct Record {
    pub client: usize,
    /// Its place among the client's requests, which is also a write's version.
    pub number: u64,
    pub request: Request,
    pub outcome: Outcome,
    /// Before its first byte was sent, and after its reply was read.
    pub sent: Instant,
    pub ended: Instant,
}

/// One round's clients.
pub struct Traffic {
    setup: Setup,
    proxy: SocketAddr,
    seed: u64,
    round: u64,
    pipelines: [AtomicUsize; CLIENTS],
    counters: Mutex<Vec<String>>,
}

impl Traffic {
    pub fn new(setup: Setup, proxy: SocketAddr, seed: u64, round: u64) -> Self {
        Self {
            setup,
            proxy,
            seed,
            round,
            pipelines: Default::default(),
            counters: Mutex::default(),
        }
    }

    /// Every counter that a request has named so far.
    pub fn counters(&self) -> Vec<String> {
        self.counters.lock().expect("the counters").clone()
    }

    /// Waits until each client has had the replies to this many more.
    pub fn wait_for_pipelines(&self, count: usize) {
        let counts = || self.pipelines.each_ref().map(|count| count.load(SeqCst));
        let before = counts();
        eventually("every client is served", || {
            (counts().iter().zip(before)).all(|(now, before)| *now >= before + count)
        });
    }

    pub fn run_client(&self, index: usize, goes_on: impl Fn() -> bool) -> Vec<Record> {
        let mut client = Client {
            traffic: self,
            index,
            rng: Rng::with_seed(Rng::with_seed(self.seed).u64(..) ^ self.round << 8 ^ index as u64),
            tenant: 0,
            records: Vec::new(),
        };
        while goes_on() {
            client.run_connection(&goes_on);
        }
        client.records
    }
}

struct Client<'a> {
    traffic: &'a Traffic,
    index: usize,
    rng: Rng,
    /// That of the connection's header, if it has one.
    tenant: usize,
    records: Vec<Record>,
}

impl Client<'_> {
    fn run_connection(&mut self, goes_on: impl Fn() -> bool) {
        let mut stream = BufReader::new(connect(self.traffic.proxy));
        if !self.traffic.setup.by_request {
            self.tenant = self.rng.usize(..TENANTS);
            stream.get_mut().send(header(self.key(0).tag()));
        }
        for _ in (0..self.rng.usize(..40)).take_while(|_| goes_on()) {
            let first = self.send_pipeline(stream.get_mut(), false);
            self.read_replies(&mut stream, first);
            self.traffic.pipelines[self.index].fetch_add(1, SeqCst);
        }
        let first = self.send_pipeline(stream.get_mut(), true);
        match self.rng.u8(..3) {
            0 => stream.into_inner().reset(),
            1 => drop(stream),
            _ => {
                stream.get_ref().finish();
                self.read_replies(&mut stream, first);
            }
        }
    }

    /// Returns the index of its first record.
    fn send_pipeline(&mut self, stream: &mut TcpStream, is_cut: bool) -> usize {
        let (first, sent) = (self.records.len(), Instant::now());
        // Now and then it is longer than a client may have in flight.
        let most = if self.rng.u8(..40) == 0 { 100 } else { 8 };
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for number in (first as u64..).take(self.rng.usize(1..=most)) {
            let request = self.request(number);
            bytes.extend(request.bytes(self.traffic.setup));
            ends.push(bytes.len());
            self.records.push(Record {
                client: self.index,
                number,
                request,
                outcome: Outcome::Abandoned,
                sent,
                ended: sent,
            });
        }
        let (start, rest) = bytes.split_at(self.rng.usize(..bytes.len()));
        if is_cut {
            stream.send(start);
            let records = self.records[first..].iter_mut().zip(ends);
            (records.filter(|(_, end)| *end > start.len()))
                .for_each(|(record, _)| record.outcome = Outcome::Cut);
        } else if self.rng.u8(..5) == 0 {
            // So that faults and upgrades find it in the middle of a request.
            stream.send(start);
            thread::sleep(Duration::from_millis(self.rng.u64(..8)));
            stream.send(rest);
        } else {
            stream.send(bytes);
        }
        first
    }

    fn read_replies(&mut self, stream: &mut BufReader<TcpStream>, first: usize) {
        let records = self.records[first..].iter_mut();
        for record in records.filter(|record| record.outcome != Outcome::Cut) {
            record.outcome = record.request.read_reply(self.traffic.setup, stream);
            record.ended = Instant::now();
        }
    }

    fn key(&mut self, writer: usize) -> Key {
        let tenant = match self.traffic.setup.by_request {
            true => self.rng.usize(..TENANTS),
            false => self.tenant,
        };
        Key {
            round: self.traffic.round,
            tenant,
            writer,
        }
    }

    /// One key has half of the reads, so that they are shared, and copied in bounded mode.
    fn key_to_read(&mut self) -> Key {
        let writer = self.rng.usize(..CLIENTS);
        let key = self.key(writer);
        match self.rng.bool() {
            true => Key {
                tenant: self.tenant,
                writer: 0,
                ..key
            },
            false => key,
        }
    }

    fn request(&mut self, number: u64) -> Request {
        let (key, form, version) = (self.key(self.index), self.rng.bool(), number);
        match self.rng.u8(..20) {
            0 => Request::Delete { key },
            1..3 => {
                let counters = &mut self.traffic.counters.lock().expect("the counters");
                counters.push(key.counter(number));
                Request::Count { key, number }
            }
            3..8 => {
                // The largest are over the size at which a Redis request borrows a connection.
                let repeats = match self.rng.u16(..1000) {
                    0 if key.writer != 0 => 50_000,
                    1..30 => self.rng.usize(1..1000),
                    _ => 1,
                };
                Request::Write {
                    key,
                    version,
                    repeats,
                    form,
                }
            }
            _ => {
                let count = if form { 1 } else { self.rng.usize(1..6) };
                let mut keys = Vec::new();
                for _ in 0..count {
                    // A key that is asked for twice would make a miss ambiguous in memcached's reply.
                    let key = self.key_to_read();
                    keys.extend((!keys.contains(&key)).then_some(key));
                }
                Request::Read { keys, form }
            }
        }
    }
}
