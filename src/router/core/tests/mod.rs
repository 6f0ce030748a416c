//! The core on virtual time, with seeded short reads, short writes, stalls, broken links and changes of
//! membership.

mod model;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use fastrand::Rng;

use super::*;
use crate::config::Limits;
use crate::placement::{Epsilon, Member, Ranking, Weight};
use crate::protocol::Layout;
use model::Asked;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    /// Bytes come in pieces and the membership changes, which must cost no request.
    Changes,
    Failures,
}

struct TestClient {
    id: ClientId,
    asked: Vec<Asked>,
    unsent: Vec<u8>,
    received: Vec<u8>,
}

#[derive(Default)]
struct TestLink {
    requests: String,
    replies: Vec<u8>,
}

struct Simulation {
    protocol: Protocol,
    core: Core,
    rng: Rng,
    now: Duration,
    clients: Vec<TestClient>,
    links: BTreeMap<LinkId, TestLink>,
    /// The writes that backends have carried out, in order.
    written: Vec<u32>,
}

fn fleet(names: &[&str]) -> Fleet {
    let members = names.iter().map(|&name| Member::new(name, Weight::ONE));
    let ranking = Ranking::new(members.collect(), Vec::new()).unwrap();
    Fleet {
        id: ranking.fingerprint(),
        layout: Rc::new(Layout::new(Rc::new(ranking), Box::default())),
        servers: (names.iter().map(|&name| Server {
            name: name.into(),
            place: 0,
            refusal: None,
        }))
        .collect(),
        settings: Settings {
            request_timeout: TIMEOUT,
            idle_timeout: None,
            half_close_timeout: None,
            split_transactions: false,
            epsilon: Epsilon::Auto,
            max_stale: Duration::from_millis(100),
            worker: 0,
        },
        token: None,
        remember: Box::new(|_, _, _, _| unreachable!("nothing fails over")),
    }
}

impl Simulation {
    fn new(protocol: Protocol, seed: u64, usage: &Arc<Usage>) -> Self {
        let (mut core, mut rng) = (
            Core::new(protocol, fleet(&["a", "b", "c"]), Arc::clone(usage)),
            Rng::with_seed(seed),
        );
        let mut client = |client: u32| {
            let key = |rng: &mut Rng| format!("key:{}", rng.u8(..12));
            let mut ask = |number| match rng.u8(..10) {
                0 => Asked::Local,
                1..5 => Asked::Read {
                    keys: (0..rng.u8(1..6)).map(|_| key(&mut rng)).collect(),
                },
                _ => Asked::Write {
                    key: key(&mut rng),
                    number: client * 1000 + number,
                },
            };
            let asked: Vec<_> = (0..60).map(&mut ask).collect();
            TestClient {
                id: core.add_client(Detached::new(protocol), Duration::ZERO),
                unsent: asked
                    .iter()
                    .flat_map(|asked| asked.request(protocol).into_bytes())
                    .collect(),
                asked,
                received: Vec::new(),
            }
        };
        let clients = (0..4).map(&mut client).collect();
        Self {
            protocol,
            core,
            rng,
            now: Duration::ZERO,
            clients,
            links: BTreeMap::new(),
            written: Vec::new(),
        }
    }

    fn step(&mut self, trouble: Trouble) {
        let (core, rng) = (&mut self.core, &mut self.rng);
        let client = rng.choice(self.clients.iter_mut()).unwrap();
        match core.status(client.id) {
            Status::NeedsPlace { .. } => core.place(client.id, Placement::ByRequest),
            Status::Reading if client.unsent.is_empty() => core.client_ended(client.id, false),
            Status::Reading => {
                let length = rng.usize(..200).min(client.unsent.len());
                core.client_received(client.id, client.unsent.drain(..length).as_slice());
            }
            _ => {}
        }
        let output = core.client_output(client.id);
        let length = rng.usize(..100).min(output.len());
        client.received.extend_from_slice(&output[..length]);
        core.client_wrote(client.id, length);

        match rng.u8(..100) {
            0 => core.set_fleet(fleet(
                rng.choice([&["a", "b"][..], &["c", "a", "b"], &["d", "b"]])
                    .unwrap(),
            )),
            1 if trouble == Trouble::Failures => {
                rng.choice(self.links.keys())
                    .into_iter()
                    .for_each(|&link| core.link_lost(link, true));
            }
            2 if trouble == Trouble::Failures => {
                self.now += TIMEOUT / 2;
                core.tick(self.now);
            }
            _ => {}
        }
        core.run(self.now);
        for action in std::mem::take(core.effects()).actions {
            match action {
                Action::Connect(link) => drop(self.links.insert(link, TestLink::default())),
                Action::Close(link) => drop(self.links.remove(&link)),
                Action::Blame(_, fault) => {
                    assert!(trouble == Trouble::Failures && !matches!(fault, Fault::Malformed(_)))
                }
                Action::KeepAlive(_) => {}
            }
        }
        self.step_a_link();
    }

    fn step_a_link(&mut self) {
        let Some((&id, link)) = self.rng.choice(self.links.iter_mut()) else {
            return;
        };
        let output = self.core.link_output(id).unwrap().bytes;
        let length = self.rng.usize(..150).min(output.len());
        link.requests += str::from_utf8(&output[..length]).unwrap();
        self.core.link_wrote(id, length);
        while let Some((asked, reply)) = model::serve(self.protocol, &mut link.requests) {
            link.replies.extend(reply.into_bytes());
            if let Asked::Write { number, .. } = asked {
                self.written.push(number);
            }
        }
        let length = self.rng.usize(..150).min(link.replies.len());
        self.core
            .link_received(id, link.replies.drain(..length).as_slice(), self.now);
    }

    /// Returns how many requests failed.
    fn check(&self) -> usize {
        let places: HashMap<_, _> = self.written.iter().zip(0..).collect();
        assert_eq!(
            places.len(),
            self.written.len(),
            "a write was carried out twice"
        );
        let mut failed = 0;
        for client in &self.clients {
            let (mut received, mut latest) =
                (str::from_utf8(&client.received).unwrap(), HashMap::new());
            for asked in &client.asked {
                match (asked.take_reply(self.protocol, &mut received), asked) {
                    (false, _) => failed += 1,
                    (true, Asked::Write { key, number }) => {
                        let earlier = latest.insert(key, places[number]);
                        assert!(
                            earlier < Some(places[number]),
                            "{number} overtook a write to {key}"
                        );
                    }
                    _ => {}
                }
            }
            assert_eq!(received, "");
        }
        failed
    }
}

/// Returns how many requests failed in each run.
fn simulate(trouble: Trouble) -> HashSet<usize> {
    let usage = Arc::<Usage>::default();
    let limits = Limits {
        max_connections: None,
        max_waiting: None,
        max_links: None,
        max_request_bytes: 1 << 20,
        max_client_bytes: 1 << 20,
        max_queued_bytes: 1 << 30,
    };
    usage.set_limits(&limits, 100);
    let run = |seed: u64| {
        let protocol = [Protocol::Redis, Protocol::Memcached][seed as usize % 2];
        let mut simulation = Simulation::new(protocol, seed, &usage);
        let is_over = |run: &Simulation| {
            run.clients
                .iter()
                .all(|client| run.core.status(client.id) == Status::Over(Closed::Finished))
        };
        let steps = (0..100_000).position(|_| {
            simulation.step(trouble);
            is_over(&simulation)
        });
        assert!(steps.is_some(), "seed {seed} is stuck");
        simulation.core.common.budget.publish();
        let unsent: usize = simulation
            .core
            .links
            .iter()
            .map(|(_, link)| link.charged_bytes)
            .sum();
        assert_eq!(usage.queued_bytes(), unsent, "seed {seed}");
        simulation.check()
    };
    let failures = (0..100).map(run).collect();
    assert_eq!((usage.links(), usage.queued_bytes()), (0, 0));
    failures
}

#[test]
fn pieces_and_changes_of_membership_cost_no_reply_and_keep_the_order_of_writes() {
    assert_eq!(simulate(Trouble::Changes), HashSet::from([0]));
}

#[test]
fn under_stalls_and_broken_links_each_request_gets_its_own_reply_or_an_error() {
    assert!(simulate(Trouble::Failures).len() > 10);
}
