//! Where the two ends of each connection report, and the rules that judge them. Nothing that the proxy
//! says is taken into account.
//!
//! A connection is *touched* only if one of its own ends reset it, by plan or because its server was
//! killed, or if no backend ever saw it and it was under way while one closed its port. Freezes,
//! reloads, upgrades, and kills of any other backend or at any other moment excuse nothing.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::exchange::{End, Report};
use super::plan::{Part, Plan};

pub struct Ledger {
    pub seed: u64,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// The connections since the last audit, by number.
    entries: HashMap<u64, Entry>,
    next_number: u64,
    port_closings: Vec<Range<Instant>>,
    violations: Vec<String>,
    totals: BTreeMap<&'static str, u64>,
}

#[derive(Debug)]
struct Entry {
    began: Instant,
    client: Option<(Report, Instant)>,
    backend: Option<Report>,
}

impl Ledger {
    pub fn new(seed: u64) -> Self {
        Self {
            seed,
            books: Mutex::default(),
        }
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().expect("the ledger")
    }

    /// Gives the next connection its number.
    pub fn open(&self) -> u64 {
        let mut books = self.books();
        books.next_number += 1;
        let entry = Entry {
            began: Instant::now(),
            client: None,
            backend: None,
        };
        let number = books.next_number;
        books.entries.insert(number, entry);
        number
    }

    pub fn client_reports(&self, number: u64, report: Report) {
        let mut books = self.books();
        let entry = books.entries.get_mut(&number).expect("an open entry");
        entry.client = Some((report, Instant::now()));
    }

    pub fn backend_reports(&self, number: u64, report: Report) {
        let earlier =
            (self.books().entries.get_mut(&number)).map(|entry| entry.backend.replace(report));
        match earlier {
            Some(None) => {}
            Some(Some(_)) => self.violation(format!("connection {number} reached two backends")),
            None => self.violation(format!(
                "a backend was sent {number:#x}, which no open client sent"
            )),
        }
    }

    pub fn port_closed(&self, during: Range<Instant>) {
        self.books().port_closings.push(during);
    }

    pub fn violation(&self, what: String) {
        self.books().violations.push(what);
    }

    pub fn count(&self, what: &'static str) {
        *self.books().totals.entry(what).or_default() += 1;
    }

    pub fn totals(&self) -> BTreeMap<&'static str, u64> {
        self.books().totals.clone()
    }

    /// Judges every connection so far, and fails the test on any violation. All must have ended.
    pub fn audit(&self) {
        let books = &mut *self.books();
        for (number, entry) in books.entries.drain() {
            let plan = Plan::new(self.seed, number);
            let (client, ended) = entry.client.expect("every client has reported");
            let met_a_closing = (books.port_closings.iter())
                .any(|closing| entry.began <= closing.end && closing.start <= ended);
            let reports = [Some(client), entry.backend].into_iter().flatten();
            let bytes: usize = reports.map(|report| report.account.received).sum();
            *books.totals.entry("bytes checked").or_default() += bytes as u64;
            match judge(&plan, client, entry.backend, met_a_closing) {
                Ok(fate) => *books.totals.entry(fate).or_default() += 1,
                Err(why) => books.violations.push(format!(
                    "connection {number}: {why}\n  client {client:?}\n    of {:?}\n  backend {:?}\n    of {:?}",
                    plan.client, entry.backend, plan.backend
                )),
            }
        }
        let (count, first) = (books.violations.len(), books.violations.iter().take(5));
        let first = first.cloned().collect::<Vec<_>>().join("\n");
        assert!(
            count == 0,
            "seed {}: {count} violations, such as\n{first}",
            self.seed
        );
    }
}

/// The connection's fate, or the rule that it broke.
fn judge(
    plan: &Plan,
    client: Report,
    backend: Option<Report>,
    met_a_closing: bool,
) -> Result<&'static str, &'static str> {
    check_received(client, backend, &plan.backend)?;
    let Some(backend) = backend else {
        return match client.end {
            End::Quit => Ok("connections reset by the client"),
            _ if met_a_closing => Ok("connections lost in a killed backend's queue"),
            _ => Err("no fault touched it, yet it reached no backend"),
        };
    };
    check_received(backend, Some(client), &plan.client)?;
    match (client.end, backend.end) {
        (End::Finished, End::Finished) => Ok("connections completed"),
        (End::Quit, _) => Ok("connections reset by the client"),
        (_, End::Quit) => Ok("connections reset by the backend"),
        (_, End::Killed) => Ok("connections cut by a kill"),
        _ => Err("no fault touched it, yet it failed"),
    }
}

/// The rules that hold whatever happened to the connection.
fn check_received(
    receiver: Report,
    sender: Option<Report>,
    sent: &Part,
) -> Result<(), &'static str> {
    let half_closed = sender.is_some_and(|sender| sender.account.half_closed);
    match receiver.end {
        End::WrongByte { .. } => Err("a wrong byte arrived"),
        End::Stalled => Err("it stalled"),
        _ if !receiver.account.saw_eof => Ok(()),
        _ if !half_closed => Err("an EOF arrived that nobody sent"),
        _ if receiver.account.received < sent.length => Err("bytes were lost before a clean EOF"),
        _ => Ok(()),
    }
}
