//! Checked streams in both directions while everything around them fails. [`ledger`] has the rules.
//! [`routed`] does the same for pools that have a protocol.
//!
//! `CHAOS_SEED` and `CHAOS_SECONDS` choose the run, as `scripts/soak` does. The seed fixes what each
//! connection does and the order of the faults; how they interleave is up to the scheduler.

mod backend;
mod exchange;
mod faults;
mod ledger;
mod plan;
mod routed;

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::rig::{Launch, Proxy, eventually, header, setting, try_connect};
use exchange::{Condition, End, Report, play};
use faults::Faults;
use ledger::Ledger;
use plan::Plan;

const CLIENTS: usize = 32;
const RELAYS: [&str; 3] = ["copy", "splice", "auto"];
const FAULTS_PER_UPGRADE: usize = 15;
/// The allocator keeps some of what a burst of slow receivers made it take.
const MEMORY_SLACK_BYTES: usize = 1 << 20;

#[test]
fn streams_stay_whole_through_kills_freezes_resets_reloads_and_upgrades() {
    let (seed, seconds) = (setting("CHAOS_SEED", 1), setting("CHAOS_SECONDS", 3));
    println!("seed {seed}, {seconds} s");
    let length = Duration::from_secs(seconds);
    let mut run = Run::start(seed);
    let fresh = run.footprint();

    for relay in RELAYS {
        run.stretch(length / 6, Some(relay));
    }
    // From here on one process serves, so that whatever it leaks adds up.
    run.stretch(length / 10, None);
    let warm = run.settle(fresh.descriptors);
    run.stretch(length * 4 / 10, None);
    let last = run.settle(fresh.descriptors);

    let totals = run.ledger.totals();
    (totals.iter()).for_each(|(what, count)| println!("{count:>14} {what}"));
    println!("first process, new: {fresh:?}\nlast process, warm: {warm:?}\nat the end: {last:?}");
    assert!(
        last.resident_bytes <= warm.resident_bytes + MEMORY_SLACK_BYTES,
        "memory grew"
    );
    for what in [
        "connections completed",
        "kills",
        "freezes",
        "reloads",
        "upgrades",
    ] {
        assert!(totals.contains_key(what), "the run had no {what}");
    }
}

struct Run {
    proxy: Proxy,
    faults: Faults,
    ledger: Arc<Ledger>,
}

#[derive(Debug)]
struct Footprint {
    descriptors: usize,
    resident_bytes: usize,
}

impl Run {
    fn start(seed: u64) -> Self {
        let ledger = Arc::new(Ledger::new(seed));
        let faults = Faults::new(&ledger);
        let proxy = Launch::config(faults.calm_config()).spawn();
        // Asking the admin port would leave it a descriptor to close.
        proxy.wait_for_log("ready");
        Self {
            proxy,
            faults,
            ledger,
        }
    }

    /// Runs traffic and faults, upgrades among them if there is a relay path to upgrade to. Then lets
    /// every connection end, and judges them.
    fn stretch(&mut self, length: Duration, upgrade_to: Option<&str>) {
        let (address, ledger, until) = (self.proxy.address, &self.ledger, Instant::now() + length);
        // The clients go on for as long as this is held, so a panic stops them too.
        let running = Arc::new(());
        thread::scope(|scope| {
            let running = running;
            for _ in 0..CLIENTS {
                let running = Arc::downgrade(&running);
                scope.spawn(move || {
                    while running.strong_count() > 0 {
                        run_client(address, ledger);
                    }
                });
            }
            for turn in (0..).take_while(|&turn| turn < 3 || Instant::now() < until) {
                self.faults.strike(&self.proxy, turn);
                if let Some(relay) = upgrade_to.filter(|_| turn % FAULTS_PER_UPGRADE == 0) {
                    self.faults.upgrade(&self.proxy, relay);
                }
            }
            self.faults.relent();
        });
        self.proxy.wait_until_idle();
        self.faults.wait_until_idle();
        self.ledger.audit();
    }

    /// Waits until the proxy has no more descriptors than a new one with the same configuration.
    fn settle(&self, descriptors: usize) -> Footprint {
        self.proxy.reload(self.faults.calm_config());
        // The new one may have been counted with a file open that it was reading.
        eventually("the descriptors are given back", || {
            self.proxy.open_descriptors() <= descriptors
        });
        self.footprint()
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            descriptors: self.proxy.open_descriptors(),
            resident_bytes: self.proxy.resident_bytes(),
        }
    }
}

fn run_client(proxy: SocketAddr, ledger: &Ledger) {
    let number = ledger.open();
    let plan = Plan::new(ledger.seed, number);
    // The proxy's port never closes, so nothing excuses a refusal.
    let stream = try_connect(proxy).expect("connect to the proxy");
    let report = match greet(&stream, &plan, number) {
        Ok(()) => play(stream, &plan.client, plan.backend.stream(), || {
            Condition::Running
        }),
        Err(error) => Report::before_any_byte(End::SawError(error.kind())),
    };
    ledger.client_reports(number, report);
}

fn greet(mut stream: &TcpStream, plan: &Plan, number: u64) -> io::Result<()> {
    let greeting = [header(&plan.key), number.to_be_bytes().into()].concat();
    let (first, rest) = greeting.split_at(plan.greeting_split.unwrap_or(0));
    if !first.is_empty() {
        stream.write_all(first)?;
        thread::sleep(Duration::from_millis(2));
    }
    stream.write_all(rest)
}
