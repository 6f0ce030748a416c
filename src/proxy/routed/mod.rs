//! A connection to a pool that has a protocol. The worker's router serves its requests, and this task
//! says where they go, follows the listener to other pools, and relays it if it cannot share a link.

mod close;
mod leave;
mod place;

use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::task::spawn_local;
use tokio::time::Sleep;

use super::connection::Identified;
use super::frozen::{Frozen, State, Thaw};
use super::order::Order;
use super::record::{ConnectionRecord, Outcome};
use super::subscription::Subscription;
use super::worker::WorkerState;
use crate::net::{Closed, Direction};
use crate::protocol::Protocol;
use crate::router::{Parted, RoutedClient, SavedClient, Status};
use leave::Left;
use place::{Attempt, Search};

pub struct Routed {
    client: RoutedClient,
    subscription: Subscription,
    /// Boxed, since a client that is routed by request has none.
    search: Option<Box<Search>>,
    /// While it is away from its key's home, when to look again for room there.
    homeward: Option<Pin<Box<Sleep>>>,
    /// Whether its listener no longer leads to this router.
    is_leaving: bool,
    /// Counts it among the clients that an upgrade waits for, from when it takes no more requests.
    settling: Option<Arc<()>>,
}

/// Why a connection's task has to do more than poll it.
enum Event {
    Over(Closed),
    /// It is for another router, or for the relay.
    Detachable,
    /// It is to be saved for an upgrade.
    Frozen,
}

impl Routed {
    pub fn start(
        worker: Rc<WorkerState>,
        record: &mut ConnectionRecord,
        identified: Identified,
        protocol: Protocol,
    ) -> Option<Self> {
        let parted = Parted::new(identified.client, protocol);
        let routed = Self::join(worker, record, parted, None, Attempt::First)?;
        routed.client.feed(identified.greeting.payload());
        Some(routed)
    }

    /// Gives the client to the router of its listener's pool, or closes it if that pool cannot serve it.
    fn join(
        worker: Rc<WorkerState>,
        record: &mut ConnectionRecord,
        parted: Parted,
        search: Option<Box<Search>>,
        attempt: Attempt,
    ) -> Option<Self> {
        let (pool, view) = record.listener.current_pool();
        if !place::suits(&view, parted.state.session.protocol(), record) {
            close::close_now(parted, Closed::KeyMoved, record);
            return None;
        }
        record.ends_as(Outcome::Closed(Closed::Shutdown));
        let mut routed = Self {
            client: RoutedClient::new(&worker.routers, &pool, parted),
            subscription: Subscription::new(worker, pool, view.homes_generation),
            search,
            homeward: None,
            is_leaving: false,
            settling: None,
        };
        routed.place(record, attempt);
        Some(routed)
    }

    // An `async fn` would keep a second copy of both arguments in every connection's task.
    #[expect(clippy::manual_async_fn)]
    pub fn serve(mut self, mut record: ConnectionRecord) -> impl Future<Output = ()> {
        async move {
            loop {
                match poll_fn(|cx| self.poll(cx, &mut record)).await {
                    Event::Over(closed) => return Box::pin(self.close(closed, &mut record)).await,
                    Event::Frozen => return self.freeze(record),
                    Event::Detachable => match Box::pin(self.leave(&mut record)).await {
                        Some(Left::Routed(routed)) => self = routed,
                        Some(Left::Relayed(session, link)) => {
                            return drop(spawn_local(session.serve(record, Some(link))));
                        }
                        None => return,
                    },
                }
            }
        }
    }

    fn poll(&mut self, cx: &mut Context<'_>, record: &mut ConnectionRecord) -> Poll<Event> {
        match self.subscription.worker.orders.get() {
            Order::Freeze if self.settling.is_none() => {
                self.settling = Some(Arc::clone(&record.proxy.settling));
                self.client.freeze();
            }
            Order::Serve | Order::Freeze => {}
            Order::FreezeNow => return Poll::Ready(Event::Frozen),
            Order::Close => return Poll::Ready(Event::Over(Closed::Shutdown)),
        }
        if self
            .subscription
            .poll_change(cx.waker(), &record.listener)
            .is_some()
        {
            self.place(record, Attempt::First);
        }
        loop {
            self.poll_homeward(cx, record);
            let mut moved = [0; 2];
            let status = self.client.poll(cx, &mut moved);
            record.note(Direction::ToBackend, moved[0]);
            record.note(Direction::ToClient, moved[1]);
            if let Some(search) = self.search.as_mut().filter(|_| moved[1] > 0) {
                search.succeeded();
            }
            match ready!(status) {
                Status::Over(closed) => return Poll::Ready(Event::Over(closed)),
                Status::Detachable => return Poll::Ready(Event::Detachable),
                Status::Frozen => return Poll::Ready(Event::Frozen),
                Status::NeedsPlace {
                    after_failure: true,
                } => self.place(record, Attempt::AfterFailure),
                _ => self.place(record, Attempt::First),
            }
        }
    }

    /// Requests that are still in flight, blocking commands aside, are answered as having timed out.
    fn freeze(self, record: ConnectionRecord) {
        if let Some((saved, sockets)) = self.client.part(true).map(Parted::save) {
            let frozen = Frozen {
                record,
                state: State::Routed(saved),
                sockets,
            };
            frozen.deposit(&self.subscription.worker);
        }
    }

    /// It stays on the backend of `record.assignment` if it may.
    pub fn thaw(
        worker: Rc<WorkerState>,
        mut record: ConnectionRecord,
        (saved, sockets): (SavedClient, Vec<OwnedFd>),
        how: Thaw,
    ) {
        let Some(parted) = Parted::restore(saved, sockets) else {
            return;
        };
        if how == Thaw::Close {
            return close::close_now(parted, Closed::Shutdown, &mut record);
        }
        if let Some(routed) = Self::join(worker, &mut record, parted, None, Attempt::First) {
            spawn_local(routed.serve(record));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// tokio adds about 100 bytes to a task and rounds it up to a multiple of 128.
    #[test]
    fn a_routed_connection_fits_a_task_of_384_bytes() {
        fn future_bytes<F>(_: fn(Routed, ConnectionRecord) -> F) -> usize {
            size_of::<F>()
        }
        let bytes = future_bytes(Routed::serve);
        assert!(bytes <= 280, "the future takes {bytes} bytes");
    }
}
