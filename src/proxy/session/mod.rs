//! A connection that has its backend and is being relayed.

mod end;
mod saved;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use socket2::SockAddr;

pub use saved::SavedSession;

use super::order::Order;
use super::record::{ConnectionRecord, Outcome};
use super::subscription::Subscription;
use super::timers::{RuntimeAlarm, Timed, Timers};
use crate::config::{self, Rebalance};
use crate::net::{Closed, Direction, Endpoint};
use crate::placement::Mode;
use crate::pool::{Assignment, HomeCheck, View};
use crate::relay::{Moved, Phase, Relay};
use crate::router::LinkPermit;

/// Both sides of a connection, ready to be relayed.
pub struct Connected<'a> {
    pub client: Endpoint,
    pub backend: Endpoint,
    /// The one of the backend's addresses that was reached.
    pub address: Arc<SockAddr>,
    pub assignment: Assignment,
    /// Read from the client and not yet sent to the backend.
    pub unsent: &'a [u8],
    /// Its timeouts stay in force for the life of the connection.
    pub settings: Arc<config::Pool>,
}

/// [Poll](Self::poll) it from one task until it is ready, and then [stop](Self::stop) it.
pub struct Session {
    relay: Relay,
    timers: Timers<RuntimeAlarm>,
    address: Arc<SockAddr>,
    subscription: Subscription,
}

impl Session {
    /// `record` must have its key already.
    pub fn start(
        connected: Connected,
        subscription: Subscription,
        record: &mut ConnectionRecord,
    ) -> Self {
        record.assignment = Some(connected.assignment);
        record.ends_as(Outcome::Closed(Closed::Shutdown));
        Self {
            relay: Relay::new(connected.client, connected.backend, connected.unsent),
            timers: Timers::new(connected.settings),
            address: connected.address,
            subscription,
        }
    }

    /// Says that a request went to the backend with the connect.
    pub fn note_request(&mut self) {
        self.timers.note(Direction::ToBackend);
    }

    /// Relays until the end. `link` is given if the backend connection counts towards `max_links`.
    // An `async fn` would keep a second copy of its arguments in every connection's task.
    #[expect(clippy::manual_async_fn)]
    pub fn serve(
        mut self,
        mut record: ConnectionRecord,
        link: Option<LinkPermit>,
    ) -> impl Future<Output = ()> {
        async move {
            let closed = poll_fn(|cx| self.poll(cx, &mut record)).await;
            self.stop(closed, record, link);
        }
    }

    /// Ready with how the connection ends, or with `None` when it is to be frozen.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        record: &mut ConnectionRecord,
    ) -> Poll<Option<Closed>> {
        match self.subscription.worker.orders.get() {
            Order::Serve => self.poll_relay(cx, record).map(Some),
            Order::Freeze | Order::FreezeNow => Poll::Ready(None),
            Order::Close => Poll::Ready(Some(Closed::Shutdown)),
        }
    }

    /// Acts on the result of [`Self::poll`].
    pub fn stop(self, closed: Option<Closed>, record: ConnectionRecord, link: Option<LinkPermit>) {
        match closed {
            Some(closed) => self.end(closed, record),
            None => self.freeze(record, link.is_some()),
        }
    }

    fn poll_relay(&mut self, cx: &mut Context<'_>, record: &mut ConnectionRecord) -> Poll<Closed> {
        if let Some(view) = self.subscription.poll_change(cx.waker(), &record.listener) {
            if let Err(closed) = self.check_home(&view, record) {
                return Poll::Ready(closed);
            }
            self.timers.plan_again();
        }

        // Once a key's new home can be written to, nothing more may be passed on from its old one.
        let may_send = || self.subscription.is_current();
        let (scratch, mut moved) = (&self.subscription.worker.scratch, Moved::default());
        let relayed = (self.relay).poll(cx, &mut scratch.borrow_mut(), &may_send, &mut moved);
        // If both directions moved, the request may have been the later one, so it is noted last.
        for direction in [Direction::ToClient, Direction::ToBackend] {
            if moved[direction] > 0 {
                record.count(direction, moved[direction]);
                self.timers.note(direction);
            }
        }
        let relay = &self.relay;
        match relayed {
            Poll::Pending => self.timers.poll(cx, &Relayed { relay, record }),
            closed => closed,
        }
    }

    fn check_home(&self, view: &View, record: &mut ConnectionRecord) -> Result<(), Closed> {
        // Its backend is now the home of only some of the keys that it may ask for.
        if view.settings.is_by_request() {
            return Err(Closed::KeyMoved);
        }
        let (Some(key), Some(assignment)) = (&record.key, &mut record.assignment) else {
            return Ok(());
        };
        // After its listener has moved to another pool, the view's indexes are not its own pool's.
        let same_pool = Arc::ptr_eq(self.subscription.pool(), &assignment.pool);
        match view.check_home(key.hash, &assignment.backend, &self.address) {
            HomeCheck::Home => assignment.set_at_home(),
            HomeCheck::Away(home) => assignment.set_away(home.filter(|_| same_pool)),
            HomeCheck::Moved => return Err(Closed::KeyMoved),
        }
        Ok(())
    }
}

/// A session as its timers see it.
struct Relayed<'a> {
    relay: &'a Relay,
    record: &'a ConnectionRecord,
}

impl Timed for Relayed<'_> {
    fn phase(&self) -> Phase {
        self.relay.phase()
    }

    fn moved_bytes(&self) -> u64 {
        self.record.moved_bytes()
    }

    fn unacknowledged_bytes(&self) -> u64 {
        self.relay.unacknowledged_bytes()
    }

    fn keep_alive(&self, idle: Duration) {
        self.relay.keep_alive(idle);
    }

    fn vanished(&self, idle: Duration) -> Option<Closed> {
        self.relay.vanished(idle)
    }

    /// The pool's current rules, so that turning them on reaches connections that are already away.
    fn rebalance_rules(&self) -> Option<Rebalance> {
        let assignment = self.record.assignment.as_ref();
        let settings = assignment
            .filter(|assignment| assignment.is_away())?
            .pool
            .settings();
        settings
            .rebalance
            .filter(|_| settings.rules.mode == Mode::Bounded)
    }

    fn claim_rebalance(&self, rules: Rebalance, now: Instant) -> Result<(), Duration> {
        let assignment = self.record.assignment.as_ref().ok_or(rules.quiet)?;
        assignment.claim_rebalance(rules.per_second, now)
    }
}
