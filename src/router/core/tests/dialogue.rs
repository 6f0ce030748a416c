//! Any bytes from clients, and any bytes from backends. This reaches the code that joins replies, which
//! must not panic, put a link out of step, or keep anything once everyone has gone.

use std::time::Duration;

use super::model::take_request;
use super::worker::{FLEETS, TIMEOUT, Worker, fleet, usage};
use crate::protocol::Protocol;
use crate::router::core::{ClientId, Detached, LinkId, Placement, Status};

/// It ends each turn. A turn's first byte says who speaks or what happens, and the rest is what is said.
pub const END_OF_TURN: u8 = 0xff;
/// Low enough for a short script to pass it.
const CLIENT_BYTES: usize = 1024;

struct Dialogue {
    protocol: Protocol,
    worker: Worker,
    now: Duration,
    clients: [ClientId; 3],
    received: Vec<u8>,
}

/// Returns what the clients were sent.
pub fn run(protocol: Protocol, script: &[u8]) -> Vec<u8> {
    let usage = usage(CLIENT_BYTES, 8);
    let mut worker = Worker::new(protocol, &usage);
    let mut dialogue = Dialogue {
        clients: [(); 3]
            .map(|()| (worker.core).add_client(Detached::new(protocol), Duration::ZERO)),
        protocol,
        worker,
        now: Duration::ZERO,
        received: Vec::new(),
    };
    let turns = script.split(|&byte| byte == END_OF_TURN);
    for (&who, bytes) in turns.filter_map(<[u8]>::split_first) {
        dialogue.turn(who, bytes);
        dialogue.settle();
    }
    for client in dialogue.clients {
        dialogue.worker.core.remove_client(client);
    }
    dialogue.worker.finish(dialogue.now);
    assert_eq!((usage.links(), usage.queued_bytes()), (0, 0));
    dialogue.received
}

impl Dialogue {
    fn turn(&mut self, who: u8, bytes: &[u8]) {
        let which = bytes.first().map_or(0, |&byte| usize::from(byte));
        let (client, link) = (self.clients[which % 3], self.waiting_link(which));
        let speaker = self.waiting_link(who.saturating_sub(b'0').into());
        let core = &mut self.worker.core;
        match who {
            b'a'..=b'c' => core.client_received(self.clients[usize::from(who - b'a')], bytes),
            b'e' | b'r' => core.client_ended(client, who == b'r'),
            b'f' => core.set_fleet(fleet(which % FLEETS.len())),
            b'h' => {
                let detached = self.worker.hand_over(client);
                self.clients[which % 3] = self.worker.core.add_client(detached, self.now);
            }
            b'k' => link.into_iter().for_each(|link| core.link_lost(link, true)),
            b't' => {
                self.now += TIMEOUT / 2;
                core.tick(self.now);
            }
            _ => _ = speaker.map(|link| core.link_received(link, bytes, self.now)),
        }
    }

    /// One of the links on which a reply is due.
    fn waiting_link(&self, which: usize) -> Option<LinkId> {
        let links = self.worker.core.links.iter();
        let waiting: Vec<_> = links.filter(|(_, link)| !link.waiters.is_empty()).collect();
        Some(waiting.get(which % waiting.len().max(1))?.0)
    }

    /// Carries out what the core asks for, until it asks for nothing.
    fn settle(&mut self) {
        for _ in 0..10_000 {
            self.worker.run(self.now);
            (0..self.clients.len()).for_each(|index| self.serve_client(index));
            for link in self.worker.links.keys().copied().collect::<Vec<_>>() {
                self.serve_link(link);
            }
            if !self.worker.core.has_work() {
                return;
            }
        }
        panic!("the core never comes to rest");
    }

    fn serve_client(&mut self, index: usize) {
        let (core, id) = (&mut self.worker.core, self.clients[index]);
        let length = core.client_output(id).len();
        if length > 0 {
            self.received.extend_from_slice(core.client_output(id));
            core.client_wrote(id, length);
        }
        match core.status(id) {
            // The last has a connection's key.
            Status::NeedsPlace { .. } if index == 2 => core.place(id, Placement::On(1)),
            Status::NeedsPlace { .. } => core.place(id, Placement::ByRequest),
            Status::Over(_) | Status::Detachable => {
                core.remove_client(id);
                self.clients[index] = core.add_client(Detached::new(self.protocol), self.now);
            }
            _ => {}
        }
    }

    fn serve_link(&mut self, id: LinkId) {
        self.worker.write_link(id, usize::MAX);
        let Worker { core, links } = &mut self.worker;
        let requests = &mut links.get_mut(&id).unwrap().requests;
        let opening = match self.protocol {
            Protocol::Redis => (&b"*1\r\n$4\r\nPING\r\n"[..], &b"+PONG\r\n"[..]),
            Protocol::Memcached => (&b"version\r\n"[..], &b"VERSION 1.6\r\n"[..]),
        };
        // So that a script need not spell out the usual opening.
        if requests == opening.0 && core.links.get(id).is_some_and(|link| !link.is_open) {
            core.link_received(id, opening.1, self.now);
        }
        while let Some(words) = take_request(self.protocol, requests) {
            assert!(!words.is_empty(), "Redis does not answer an empty array");
            if self.protocol == Protocol::Memcached {
                take_data(&words, requests);
            }
        }
        assert_eq!(requests, b"", "a link carried part of a request");
    }
}

/// Takes what memcached would read as the data of a line with these words.
fn take_data(words: &[Vec<u8>], input: &mut Vec<u8>) {
    let words: Vec<_> = words.iter().filter(|word| !word.is_empty()).collect();
    let length = match &words[0][..] {
        b"set" | b"add" | b"replace" | b"append" | b"prepend" | b"cas" => words[4],
        b"ms" => words[2],
        _ => return,
    };
    // memcached allows a sign, and white space around the number.
    let length: isize = (str::from_utf8(length.trim_ascii()).unwrap().parse()).unwrap();
    input.drain(..usize::try_from(length).unwrap() + 2);
}
