//! Concurrent readers and writers of two hot keys, recorded and checked.

use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use super::checker::{Call, Pipeline, check};
use super::steps::{Effect, Step, other_load, reads, reply, writes};
use super::*;

const CLIENTS: usize = 12;
const PIPELINES_IN_A_ROUND: usize = 40;

/// For each of the two keys.
type Histories = [Vec<Pipeline>; 2];

struct Recorder {
    protocol: Protocol,
    keys: [String; 2],
    other_load: Step,
    start: Instant,
    histories: Histories,
    rounds: usize,
}

impl Recorder {
    fn new(protocol: Protocol, site: &Site) -> Self {
        Self {
            protocol,
            keys: [site.key(0), site.key(1)],
            other_load: other_load(protocol, site),
            start: Instant::now(),
            histories: Histories::default(),
            rounds: 0,
        }
    }

    /// Clients take turns at the addresses.
    fn round(&mut self, addresses: &[SocketAddr]) {
        let recorded: Vec<_> = thread::scope(|scope| {
            let this = &*self;
            let start = |(number, &address)| {
                scope.spawn(move || this.client(this.rounds * CLIENTS + number, address))
            };
            let clients: Vec<_> = (0..CLIENTS)
                .zip(addresses.iter().cycle())
                .map(start)
                .collect();
            clients
                .into_iter()
                .flat_map(|client| client.join().unwrap())
                .collect()
        });
        for [first, second] in recorded {
            self.histories[0].push(first);
            self.histories[1].push(second);
        }
        self.rounds += 1;
    }

    fn client(&self, number: usize, address: SocketAddr) -> Vec<[Pipeline; 2]> {
        let (mut client, mut rng) = (connect(address), fastrand::Rng::with_seed(number as u64));
        let pipeline = |turn| {
            let own = usize::from(rng.u8(..4) == 0);
            let reads = reads(self.protocol, &self.keys, own);
            let writes = writes(self.protocol, &self.keys, own, &format!("{number}.{turn}"));
            let [read, write] = [&reads, &writes].map(|steps| rng.choice(steps).unwrap().clone());
            let steps = match if turn == 0 { 0 } else { rng.u8(..32) } {
                0 => self.burst(&reads[0]),
                1 | 2 => vec![write],
                3 | 4 => vec![read.clone(), read.clone(), write, read.clone(), read],
                _ => vec![read],
            };
            self.send(&mut client, &steps)
        };
        (0..PIPELINES_IN_A_ROUND).map(pipeline).collect()
    }

    fn burst(&self, read: &Step) -> Vec<Step> {
        let reads = std::iter::repeat_n(read, BURST);
        [&self.other_load]
            .into_iter()
            .chain(reads)
            .cloned()
            .collect()
    }

    fn send(&self, client: &mut TcpStream, steps: &[Step]) -> [Pipeline; 2] {
        let now = || self.start.elapsed().as_micros() as i64;
        let (sent, mut calls) = (now(), [Vec::new(), Vec::new()]);
        client.send(steps.iter().map(|step| &*step.text).collect::<String>());
        for step in steps {
            let replies: Vec<_> = (0..step.replies)
                .map(|_| reply(self.protocol, client))
                .collect();
            let (answered, replies) = (now(), replies.join(" "));
            assert!(
                !replies.contains("ERR") && !replies.contains("*-1"),
                "{}: {replies}",
                step.text
            );
            let mut values = replies
                .split(' ')
                .filter(|word| word.contains('='))
                .peekable();
            for effect in &step.effects {
                let (key, is_write, value) = match effect {
                    Effect::Write(key, value) => (*key, true, value.clone()),
                    Effect::Read(key) => {
                        let start = format!("{}=", self.keys[*key]);
                        let value = values.next_if(|value| value.starts_with(&start));
                        (*key, false, value.map(str::to_owned))
                    }
                };
                calls[key].push(Call {
                    is_write,
                    value,
                    sent,
                    answered,
                });
            }
            assert_eq!(values.next(), None, "{}: {replies}", step.text);
        }
        calls
    }

    /// Goes on until each proxy has given many reads that kind of answer.
    fn record(&mut self, proxies: &[&Proxy], answer: Labels) {
        let addresses: Vec<_> = proxies.iter().map(|proxy| proxy.address).collect();
        eventually("reads are spared", || {
            self.round(&addresses);
            self.rounds >= setting("HOT_ROUNDS", 3) as usize
                && proxies
                    .iter()
                    .all(|proxy| proxy.metric(SPARED, answer) >= 100.0)
        });
    }

    fn check(&self, staleness: Duration) -> Result<(), String> {
        (self.histories.iter()).try_for_each(|history| check(history, staleness.as_micros() as i64))
    }
}

fn site(protocol: Protocol, adjust: impl Fn(Config) -> Config) -> Site {
    Site::with(protocol, 3, |config| adjust(config.process("workers = 3")))
}

#[test]
fn pinned_mode_is_linearizable_across_two_replicas() {
    for protocol in BOTH {
        let site = site(protocol, |config| config);
        let replicas = [&site.proxy, &Proxy::start(&site.config)];
        let mut recorder = Recorder::new(protocol, &site);
        recorder.record(&replicas, SHARED);
        assert_eq!(recorder.check(Duration::ZERO), Ok(()));
        assert_eq!(replicas.map(|proxy| proxy.metric(SPARED, COPIED)), [0.0; 2]);
    }
}

#[test]
fn bounded_mode_is_linearizable_through_one_process() {
    for protocol in BOTH {
        let site = site(protocol, lasting_copies);
        let mut recorder = Recorder::new(protocol, &site);
        recorder.record(&[&site.proxy], COPIED);
        assert_eq!(recorder.check(Duration::ZERO), Ok(()));
    }
}

#[test]
fn bounded_mode_is_no_staler_than_max_stale_across_two_replicas() {
    for protocol in BOTH {
        // Short, since the other writes would end most copies before the default did.
        let site = site(protocol, |config| {
            config.pool("mode = 'bounded'").pool("max_stale = '20ms'")
        });
        let replicas = [&site.proxy, &Proxy::start(&site.config)];
        let mut recorder = Recorder::new(protocol, &site);
        recorder.record(&replicas, COPIED);
        assert_eq!(recorder.check(Duration::from_millis(20)), Ok(()));
    }
}

#[test]
fn the_checker_catches_copies_that_outlive_a_write_which_bypassed_the_proxy() {
    for protocol in BOTH {
        let site = site(protocol, lasting_copies);
        let mut recorder = Recorder::new(protocol, &site);
        let burst = recorder.burst(&reads(protocol, &recorder.keys, 0)[0]);
        let (mut client, mut direct, mut stamps) = (site.client(), site.direct(0), 0..);
        let error = eventually_some("a stale read is caught", || {
            let stamp = stamps.next().unwrap().to_string();
            let write = writes(protocol, &recorder.keys, 0, &stamp);
            for (client, steps) in [(&mut direct, &write[..1]), (&mut client, &burst)] {
                let [calls, _] = recorder.send(client, steps);
                recorder.histories[0].push(calls);
            }
            recorder.check(Duration::ZERO).err()
        });
        has(&error, "outlived a later write");
    }
}
