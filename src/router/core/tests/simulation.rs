//! Two workers against the model, with short reads, short writes, stalls, broken links, hand-overs and
//! changes of membership. Each client must see each key as one server would have shown it.

use std::collections::HashMap;
use std::time::Duration;

use super::choices::Choices;
use super::model::{Asked, Received, Server};
use super::worker::{FLEETS, TIMEOUT, Worker, fleet, usage};
use crate::net::Closed;
use crate::protocol::Protocol;
use crate::router::core::{ClientId, Detached, Fault, Placement, Status};

const CLIENTS: u32 = 4;
const MAX_STEPS: usize = 200_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    /// Bytes come in pieces, clients are handed over and the membership changes, which must cost no request.
    Changes,
    Failures,
}

/// What a run came to, in requests or keys.
#[derive(Default)]
pub struct Totals {
    pub failed: usize,
    pub shared: u64,
    pub copied: u64,
}

struct Client {
    worker: usize,
    id: ClientId,
    requests_left: usize,
    /// Each with the version that each key of a read had when the client began to send it.
    asked: Vec<(Asked, Vec<usize>)>,
    unsent: Vec<u8>,
    received: Vec<u8>,
    has_reset: bool,
}

struct Simulation<'a> {
    protocol: Protocol,
    trouble: Trouble,
    choices: Choices<'a>,
    /// With it one key has most of the reads and few writes, so that it comes to be copied.
    has_hot_key: bool,
    now: Duration,
    workers: [Worker; 2],
    clients: Vec<Client>,
    server: Server,
    next_number: u32,
    totals: Totals,
}

/// The first two bytes choose the kind of run, and the others its first decisions.
#[cfg(feature = "fuzzing")]
pub fn from_bytes(bytes: &[u8]) {
    if let [kind, seed, rest @ ..] = bytes {
        let trouble = [Trouble::Changes, Trouble::Failures][usize::from(kind & 1)];
        run(trouble, u64::from(*seed), rest);
    }
}

pub fn run(trouble: Trouble, seed: u64, bytes: &[u8]) -> Totals {
    let protocol = [Protocol::Redis, Protocol::Memcached][seed as usize % 2];
    let (usage, has_hot_key) = (usage(1 << 20, 100), seed % 4 >= 2);
    let mut workers = [(); 2].map(|()| Worker::new(protocol, &usage));
    let client = |index| Client {
        worker: index as usize % 2,
        id: (workers[index as usize % 2].core).add_client(Detached::new(protocol), Duration::ZERO),
        requests_left: if has_hot_key { 100 } else { 40 },
        asked: Vec::new(),
        unsent: Vec::new(),
        received: Vec::new(),
        has_reset: false,
    };
    let mut simulation = Simulation {
        clients: (0..CLIENTS).map(client).collect(),
        protocol,
        trouble,
        choices: Choices::new(bytes, seed),
        has_hot_key,
        now: Duration::ZERO,
        workers,
        server: Server::default(),
        next_number: 0,
        totals: Totals::default(),
    };
    let has_ended = (0..MAX_STEPS).any(|_| simulation.step());
    assert!(has_ended, "it is stuck");
    for client in std::mem::take(&mut simulation.clients) {
        simulation.check(&client);
        simulation.workers[client.worker]
            .core
            .remove_client(client.id);
    }
    (simulation.workers.iter_mut()).for_each(|worker| worker.finish(simulation.now));
    assert_eq!((usage.links(), usage.queued_bytes()), (0, 0));
    assert!(trouble == Trouble::Failures || simulation.totals.failed == 0);
    simulation.totals
}

impl Simulation<'_> {
    /// Returns whether every client is over.
    fn step(&mut self) -> bool {
        let client = self.choices.below(self.clients.len());
        self.step_client(client);
        self.disturb(client);
        for worker in &mut self.workers {
            for fault in worker.run(self.now) {
                assert!(self.trouble == Trouble::Failures && !matches!(fault, Fault::Malformed(_)));
            }
            if let Some(report) = worker.core.report() {
                self.totals.shared += report.counts.shared;
                self.totals.copied += report.counts.copied;
            }
        }
        self.step_a_link();
        self.clients.iter().all(|client| {
            let status = self.workers[client.worker].core.status(client.id);
            let is_over = matches!(status, Status::Over(_));
            assert!(!is_over || client.has_reset || status == Status::Over(Closed::Finished));
            is_over
        })
    }

    fn key(&mut self, is_hot: bool) -> String {
        format!("key:{}", if is_hot { 0 } else { self.choices.below(12) })
    }

    fn ask(&mut self) -> Asked {
        let is_hot = self.has_hot_key && self.choices.below(8) > 0;
        match self.choices.below(if is_hot { 100 } else { 10 }) {
            0 => Asked::Local,
            1..6 => {
                self.next_number += 1;
                Asked::Write {
                    key: self.key(is_hot),
                    number: self.next_number,
                }
            }
            _ => {
                let count = 1 + self.choices.below(if is_hot { 2 } else { 5 });
                let mut keys: Vec<_> = (0..count).map(|it| self.key(is_hot && it == 0)).collect();
                // A key that is asked for twice would make a miss ambiguous in memcached's reply.
                let mut seen = std::collections::HashSet::new();
                keys.retain(|key| seen.insert(key.clone()));
                Asked::Read { keys }
            }
        }
    }

    fn step_client(&mut self, index: usize) {
        let length = self.choices.below(200);
        while self.clients[index].unsent.len() < length && self.clients[index].requests_left > 0 {
            let (asked, client) = (self.ask(), &mut self.clients[index]);
            let versions = match &asked {
                Asked::Read { keys } => keys.iter().map(|key| self.server.version(key)).collect(),
                _ => Vec::new(),
            };
            client.unsent.extend(asked.request(self.protocol).bytes());
            client.asked.push((asked, versions));
            client.requests_left -= 1;
        }
        let client = &mut self.clients[index];
        let core = &mut self.workers[client.worker].core;
        match core.status(client.id) {
            Status::NeedsPlace { .. } => core.place(client.id, Placement::ByRequest),
            Status::Frozen => return self.hand_over(index),
            Status::Reading if client.unsent.is_empty() && client.requests_left == 0 => {
                core.client_ended(client.id, client.has_reset);
            }
            Status::Reading => {
                let bytes = client.unsent.drain(..length.min(client.unsent.len()));
                core.client_received(client.id, bytes.as_slice());
            }
            _ => {}
        }
        let output = core.client_output(client.id);
        let length = self.choices.below(256).min(output.len());
        client.received.extend_from_slice(&output[..length]);
        core.client_wrote(client.id, length);
    }

    fn hand_over(&mut self, index: usize) {
        let client = &mut self.clients[index];
        let detached = self.workers[client.worker].hand_over(client.id);
        client.worker = self.choices.below(2);
        client.id = (self.workers[client.worker].core).add_client(detached, self.now);
    }

    fn disturb(&mut self, index: usize) {
        let client = &mut self.clients[index];
        let (worker, fails) = (
            &mut self.workers[client.worker],
            self.trouble == Trouble::Failures,
        );
        // A new fleet forgets which keys are hot, and time makes them cool.
        let is_rare = |choices: &mut Choices<'_>| !self.has_hot_key || choices.below(20) == 0;
        match self.choices.below(100) {
            0 if is_rare(&mut self.choices) => {
                worker
                    .core
                    .set_fleet(fleet(self.choices.below(FLEETS.len())));
            }
            1 => worker.core.freeze(client.id),
            2 if fails => {
                let link = self.choices.one_of(worker.links.keys());
                link.inspect(|&&link| worker.core.link_lost(link, true));
            }
            3 if fails && is_rare(&mut self.choices) => {
                self.now += TIMEOUT / 2;
                self.workers
                    .iter_mut()
                    .for_each(|it| it.core.tick(self.now));
            }
            // An upgrade that can wait no longer.
            4 if fails && self.choices.below(4) == 0 => self.hand_over(index),
            5 if fails && self.choices.below(10) == 0 => {
                (client.has_reset, client.requests_left, client.unsent) = (true, 0, Vec::new());
                worker.core.client_ended(client.id, true);
            }
            _ => {}
        }
    }

    fn step_a_link(&mut self) {
        let worker = &mut self.workers[self.choices.below(2)];
        let Some(&id) = self.choices.one_of(worker.links.keys()) else {
            return;
        };
        worker.write_link(id, self.choices.below(256));
        let peer = worker.links.get_mut(&id).unwrap();
        let serve = || self.server.serve(self.protocol, &mut peer.requests);
        let replies = std::iter::from_fn(serve).take(self.choices.below(16));
        let replies: String = replies.collect();
        peer.replies.extend(replies.bytes());
        let length = self.choices.below(256).min(peer.replies.len());
        (worker.core).link_received(id, peer.replies.drain(..length).as_slice(), self.now);
    }

    fn check(&mut self, client: &Client) {
        if client.has_reset {
            return;
        }
        let mut received = Received(str::from_utf8(&client.received).unwrap());
        let mut seen = HashMap::new();
        for (asked, versions) in &client.asked {
            let answered = asked.take_reply(self.protocol, &mut received);
            self.totals.failed += usize::from(!answered.is_whole);
            match asked {
                Asked::Write { key, number } if answered.is_whole => {
                    let version = self.server.version_after(key, *number);
                    let earlier = seen.insert(&**key, version);
                    assert!(
                        earlier < Some(version),
                        "{asked:?} overtook an earlier request"
                    );
                }
                Asked::Read { keys } => {
                    for (key, version) in answered.found {
                        let least = versions[keys.iter().position(|it| it == key).unwrap()];
                        assert!(version >= least, "{key} was stale in {asked:?}");
                        let earlier = seen.insert(key, version);
                        assert!(earlier <= Some(version), "{key} went back in {asked:?}");
                    }
                }
                _ => {}
            }
        }
        assert_eq!(received.0, "");
    }
}
