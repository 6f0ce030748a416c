//! One worker before Redis servers that a test steps by hand.

use std::sync::Arc;
use std::time::Duration;

use super::model::take_request;
use super::worker::{Worker, fleet, usage};
use crate::protocol::Protocol::Redis;
use crate::router::core::{ClientId, Detached, LinkId, Placement, Usage};

const STEP: Duration = Duration::from_micros(100);

pub struct Scene {
    pub worker: Worker,
    pub now: Duration,
    /// What the backends have been asked, apart from their links' openings.
    pub asked: Vec<Vec<Vec<u8>>>,
    /// What a backend says to a command.
    pub reply: fn(&[u8]) -> Vec<u8>,
}

impl Scene {
    pub fn new(usage: &Arc<Usage>, max_stale: Duration) -> Self {
        let (mut worker, mut fleet) = (Worker::new(Redis, usage), fleet(0));
        fleet.settings.max_stale = max_stale;
        worker.core.set_fleet(fleet);
        Self {
            worker,
            now: Duration::ZERO,
            asked: Vec::new(),
            reply: |_| b"$1\r\nv\r\n".into(),
        }
    }

    pub fn pinned() -> Self {
        Self::new(&usage(1 << 24, 8), Duration::ZERO)
    }

    pub fn client(&mut self) -> ClientId {
        let client = (self.worker.core).add_client(Detached::new(Redis), self.now);
        self.worker.core.place(client, Placement::ByRequest);
        client
    }

    /// A new client sends `requests`.
    pub fn send(&mut self, requests: impl AsRef<[u8]>) -> ClientId {
        let client = self.client();
        self.worker.core.client_received(client, requests.as_ref());
        client
    }

    pub fn answer(&mut self, link: LinkId) {
        self.worker.write_link(link, usize::MAX);
        let requests = &mut self.worker.links.get_mut(&link).unwrap().requests;
        while let Some(words) = take_request(Redis, requests) {
            let reply = match &words[0][..] {
                b"PING" | b"SELECT" => b"+OK\r\n".into(),
                command => (self.reply)(command),
            };
            (self.worker.core).link_received(link, &reply, self.now);
            self.asked.extend((words[0] != b"PING").then_some(words));
        }
    }

    /// Backends answer at once. A new link takes two rounds, since it has to be opened.
    pub fn step(&mut self) {
        self.now += STEP;
        for _ in 0..2 {
            self.worker.run(self.now);
            let links: Vec<_> = self.worker.links.keys().copied().collect();
            links.into_iter().for_each(|link| self.answer(link));
        }
    }

    pub fn take_output(&mut self, client: ClientId) -> usize {
        let length = self.worker.core.client_output(client).len();
        self.worker.core.client_wrote(client, length);
        length
    }

    /// The clients take turns to read one key, a step apart. Returns the longest wait, in steps.
    pub fn read_one_key(&mut self, clients: usize, reads: usize) -> usize {
        let clients: Vec<_> = (0..clients).map(|_| self.client()).collect();
        let (mut waiting, mut longest) = (Vec::new(), 0);
        for (step, &client) in clients.iter().cycle().take(reads).enumerate() {
            self.worker.core.client_received(client, b"GET hot\r\n");
            waiting.push((client, step));
            self.step();
            waiting.retain(|&(client, since)| {
                longest = longest.max(step - since);
                self.take_output(client) == 0
            });
        }
        longest
    }
}
