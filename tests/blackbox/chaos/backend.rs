//! A backend that can be killed, frozen and restarted.
//!
//! It lives in the test's process, so that it can say exactly which connections a kill has cut. The
//! proxy sees what it would of a real one: a kill closes the port and resets every connection, and
//! through a freeze the kernel goes on accepting and buffering while nothing is read or answered.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::exchange::{Condition, TICK, play};
use super::ledger::Ledger;
use super::plan::Plan;
use crate::rig::{Mock, Wire, eventually, free_address};

pub struct Backend {
    pub address: SocketAddr,
    life: Life,
    port: Option<Mock>,
}

/// The port and each connection's thread keep a clone alive.
#[derive(Clone)]
struct Life {
    /// Each start has its own, so that a restart does not revive the old connections.
    condition: Arc<Mutex<Condition>>,
    ledger: Arc<Ledger>,
    /// The same through restarts, to count the clones by.
    token: Arc<()>,
}

impl Backend {
    pub fn start(ledger: &Arc<Ledger>) -> Self {
        let life = Life {
            condition: Arc::default(),
            ledger: Arc::clone(ledger),
            token: Arc::default(),
        };
        let mut backend = Self {
            address: free_address(),
            life,
            port: None,
        };
        backend.restart();
        backend
    }

    fn restart(&mut self) {
        self.life.condition = Arc::default();
        let life = self.life.clone();
        self.port = Some(Mock::start_at(self.address, move |stream| {
            life.serve(stream)
        }));
    }

    pub fn condition(&self) -> Condition {
        self.life.condition()
    }

    pub fn set(&mut self, condition: Condition) {
        if self.condition() == Condition::Killed {
            self.restart();
        }
        if condition == Condition::Killed {
            let began = Instant::now();
            self.port = None;
            self.life.ledger.port_closed(began..Instant::now());
        }
        *self.life.condition.lock().expect("the condition") = condition;
    }

    /// Once the clients have gone, waits until it has reported on every connection that it took.
    pub fn wait_until_idle(&mut self) {
        self.port = None;
        eventually("a backend's connections end", || {
            Arc::strong_count(&self.life.token) == 1
        });
        self.restart();
    }
}

impl Life {
    fn condition(&self) -> Condition {
        *self.condition.lock().expect("the condition")
    }

    /// Even when frozen or killed it first reads the connection's number, to know whom to report on.
    fn serve(&self, mut stream: TcpStream) {
        let mut number = [0; 8];
        match stream.read_exact(&mut number) {
            Ok(()) if number == *b"version\r" => self.answer_probe(stream),
            Ok(()) => {
                let number = u64::from_be_bytes(number);
                let plan = Plan::new(self.ledger.seed, number);
                let report = play(stream, &plan.backend, plan.client.stream(), || {
                    self.condition()
                });
                self.ledger.backend_reports(number, report);
            }
            Err(error) if error.kind() == ErrorKind::ConnectionReset => {}
            // No client half-closes or falls silent before it has sent its number.
            Err(error) => (self.ledger).violation(format!("a backend got no number: {error}")),
        }
    }

    fn answer_probe(&self, mut stream: TcpStream) {
        while self.condition() == Condition::Frozen {
            std::thread::sleep(TICK);
        }
        if self.condition() == Condition::Running && stream.try_line().is_ok() {
            // The probe may have given up by now.
            let _ = stream.write_all(b"VERSION 1\r\n");
        }
    }
}
