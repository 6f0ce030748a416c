//! Clients that keep going while a test changes something.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use super::{PATIENCE, eventually};

pub struct Load {
    rounds: Vec<AtomicUsize>,
    stopped: AtomicBool,
}

impl Load {
    /// Waits until every client has done `more` whole rounds from now.
    #[track_caller]
    pub fn run_for(&self, more: usize) {
        let before: Vec<_> = self.rounds.iter().map(|done| done.load(SeqCst)).collect();
        for (done, before) in self.rounds.iter().zip(before) {
            eventually("the clients go on", || done.load(SeqCst) > before + more);
        }
    }
}

struct StopOnDrop<'a>(&'a Load);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stopped.store(true, SeqCst);
    }
}

/// Repeats each of `clients` on a thread of its own while `action` runs. A panic in one fails the test.
pub fn under_load(
    clients: impl IntoIterator<Item = impl FnMut() + Send>,
    action: impl FnOnce(&Load),
) {
    let clients: Vec<_> = clients.into_iter().collect();
    let load = &Load {
        rounds: clients.iter().map(|_| AtomicUsize::new(0)).collect(),
        stopped: AtomicBool::new(false),
    };
    let deadline = Instant::now() + 3 * PATIENCE;
    thread::scope(|scope| {
        let _stop = StopOnDrop(load);
        for (mut round, done) in clients.into_iter().zip(&load.rounds) {
            scope.spawn(move || {
                while !load.stopped.load(SeqCst) && Instant::now() < deadline {
                    round();
                    done.fetch_add(1, SeqCst);
                }
            });
        }
        load.run_for(1);
        action(load);
        load.run_for(1);
    });
}
