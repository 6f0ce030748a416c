//! The limits on client connections: on all of them, and on those still without a key.
//!
//! At a limit, accepting pauses and clients wait in the kernel's queue. Connections that never finish
//! a header could keep it paused, so the one that has waited longest is evicted.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};

/// How long a client may be late with its header before it can be taken for one that never sends it.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct ConnectionLimiter {
    state: Mutex<State>,
    changed: Notify,
    /// Held by the acceptor that is next to get a place. Its waiters are served in order.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub open: u64,
    pub waiting: u64,
    pub max_open: u64,
    max_waiting: u64,
}

#[derive(Default)]
struct State {
    counts: Counts,
    /// The connections whose first read did not hold a whole key, oldest first.
    late: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
    next_ticket: u64,
    /// The ticket of the connection that was evicted for the client whose turn it is.
    evicted: Option<u64>,
    last_eviction: Option<Instant>,
    acceptor_waits: bool,
}

impl State {
    fn try_enter(&mut self) -> bool {
        let counts = &mut self.counts;
        let has_room = counts.open < counts.max_open && counts.waiting < counts.max_waiting;
        counts.open += u64::from(has_room);
        counts.waiting += u64::from(has_room);
        has_room
    }

    fn evict_one(&mut self, now: Instant) {
        let Some(oldest) = self.late.first_entry().filter(|_| self.evicted.is_none()) else {
            return;
        };
        // While evictions keep coming there is no grace period, or the kernel's queue would move too slowly.
        let flooded = self.last_eviction.is_some_and(|last| now < last + GRACE);
        if flooded || now >= oldest.get().0 + GRACE {
            self.evicted = Some(oldest.remove_entry().0);
            self.last_eviction = Some(now);
        }
    }
}

impl ConnectionLimiter {
    pub fn set_limits(&self, max_open: u64, max_waiting: u64) {
        self.update(|state| {
            (state.counts.max_open, state.counts.max_waiting) = (max_open, max_waiting)
        });
    }

    pub fn counts(&self) -> Counts {
        self.state.lock().counts
    }

    /// Waits for room, then counts one connection as open and waiting. Listeners get places in turn,
    /// and each call evicts at most one client.
    pub(super) async fn enter(&self) {
        let _turn = self.turn.lock().await;
        let mut is_first_try = true;
        loop {
            let changed = {
                let mut state = self.state.lock();
                if state.try_enter() {
                    return;
                }
                if std::mem::take(&mut is_first_try) {
                    state.evicted = None;
                }
                state.evict_one(Instant::now());
                state.acceptor_waits = true;
                self.changed.notified()
            };
            // The timeout is for a grace period that ends with nothing else happening.
            let _ = timeout(GRACE / 4, changed).await;
        }
    }

    /// Counts a connection without waiting for room, for a client that has been accepted and cannot go back
    /// to the queue.
    pub(super) fn enter_regardless(&self) {
        let counts = &mut self.state.lock().counts;
        counts.open += 1;
        counts.waiting += 1;
    }

    pub(super) fn stop_waiting(&self) {
        self.update(|state| state.counts.waiting -= 1);
    }

    pub(super) fn leave(&self, was_waiting: bool) {
        self.update(|state| {
            state.counts.open -= 1;
            state.counts.waiting -= u64::from(was_waiting);
        });
    }

    /// Completes if this connection is evicted. Until it is first polled, it cannot be.
    pub(super) async fn eviction(&self) {
        let (evict, evicted) = oneshot::channel();
        let ticket = self.update(|state| {
            state.next_ticket += 1;
            state
                .late
                .insert(state.next_ticket, (Instant::now(), evict));
            state.next_ticket
        });
        let mut late = Late {
            limiter: self,
            ticket,
            was_evicted: false,
        };
        // Dropping the sender is the signal.
        let _ = evicted.await;
        late.mark_evicted();
    }

    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if std::mem::take(&mut state.acceptor_waits) {
            self.changed.notify_waiters();
        }
        result
    }
}

struct Late<'a> {
    limiter: &'a ConnectionLimiter,
    ticket: u64,
    was_evicted: bool,
}

impl Late<'_> {
    fn mark_evicted(&mut self) {
        self.was_evicted = true;
    }
}

impl Drop for Late<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        state.late.remove(&self.ticket);
        // Its key came just as it was chosen, so it stays and another may be chosen instead.
        if !self.was_evicted {
            state.evicted.take_if(|ticket| *ticket == self.ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Connections that have been late since these times, with tickets from 0.
    fn late_since(times: &[Instant]) -> State {
        let late = times.iter().map(|&since| (since, oneshot::channel().0));
        State {
            late: (0..).zip(late).collect(),
            ..State::default()
        }
    }

    fn left_after_evicting(state: &mut State, now: Instant) -> Vec<u64> {
        state.evict_one(now);
        state.late.keys().copied().collect()
    }

    #[test]
    fn the_oldest_is_evicted_after_its_grace_and_no_other_for_the_same_newcomer() {
        let start = Instant::now();
        let mut state = late_since(&[start; 2]);
        assert_eq!(left_after_evicting(&mut state, start + GRACE / 2), [0, 1]);
        assert_eq!(left_after_evicting(&mut state, start + GRACE), [1]);
        assert_eq!(left_after_evicting(&mut state, start + GRACE * 2), [1]);
    }

    #[test]
    fn a_flood_suspends_the_grace_until_it_is_over() {
        let start = Instant::now();
        let (flood, calm) = (start + GRACE, start + GRACE * 3);
        let mut state = late_since(&[start, flood, calm]);
        for (now, left) in [(flood, &[1, 2][..]), (flood, &[2]), (calm, &[2])] {
            assert_eq!(left_after_evicting(&mut state, now), left);
            state.evicted = None;
        }
    }
}
