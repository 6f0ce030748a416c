//! A connection to a pool that has a protocol. The worker's router serves its requests, and this task
//! says where they go, follows the listener to other pools, and relays it if it cannot share a link.

mod place;

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::connection::Identified;
use super::record::{ConnectionRecord, Outcome};
use super::session::{Connected, Session};
use super::subscription::Subscription;
use super::worker::WorkerState;
use crate::net::{Closed, Direction};
use crate::protocol::{Cause, Protocol};
use crate::router::{Parted, RoutedClient, Status, TakeoverError, take_over};
use place::{Attempt, Search};

pub struct Routed {
    client: RoutedClient,
    subscription: Subscription,
    search: Search,
    /// Whether its listener no longer leads to this router.
    is_leaving: bool,
}

impl Routed {
    pub fn start(
        worker: Rc<WorkerState>,
        record: &mut ConnectionRecord,
        Identified {
            client,
            greeting,
            pool,
            view,
        }: Identified,
        protocol: Protocol,
    ) -> Self {
        record.ends_as(Outcome::Closed(Closed::Shutdown));
        record.note(Direction::ToBackend, greeting.payload().len() as u64);
        let mut routed = Self {
            client: RoutedClient::new(&worker.routers, (&pool, protocol), client, None),
            subscription: Subscription::new(worker, pool, view.homes_generation),
            search: Search::default(),
            is_leaving: false,
        };
        routed.place(record, Attempt::First);
        routed.client.feed(greeting.payload());
        routed
    }

    // An `async fn` would keep a second copy of both arguments in every connection's task.
    #[expect(clippy::manual_async_fn)]
    pub fn serve(mut self, mut record: ConnectionRecord) -> impl Future<Output = ()> {
        async move {
            loop {
                self = match poll_fn(|cx| self.poll(cx, &mut record)).await {
                    Some(closed) => return self.close(closed, &mut record),
                    None => match Box::pin(self.move_on(&mut record)).await {
                        Some(routed) => routed,
                        None => return,
                    },
                };
            }
        }
    }

    /// Ready with how the connection has ended, or with `None` when it is to leave its router.
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        record: &mut ConnectionRecord,
    ) -> Poll<Option<Closed>> {
        if self
            .subscription
            .poll_change(cx.waker(), &record.listener)
            .is_some()
        {
            self.place(record, Attempt::First);
        }
        loop {
            let mut moved = [0; 2];
            let status = self.client.poll(cx, &mut moved);
            record.note(Direction::ToBackend, moved[0]);
            record.note(Direction::ToClient, moved[1]);
            if moved[1] > 0 {
                self.search.succeeded();
            }
            match ready!(status) {
                Status::NeedsPlace {
                    after_failure: true,
                } => self.place(record, Attempt::AfterFailure),
                Status::Over(closed) => return Poll::Ready(Some(closed)),
                Status::Detachable => return Poll::Ready(None),
                _ => self.place(record, Attempt::First),
            }
        }
    }

    fn close(self, closed: Closed, record: &mut ConnectionRecord) {
        if closed == Closed::OverBudget {
            tracing::warn!(
                listener = record.listener.name, client = %record.client,
                "closed a client that had too much queued and was not reading; see [limits]"
            );
        }
        record.ends_as(Outcome::Closed(closed));
        if let Some(parted) = self.client.part(false) {
            close(parted, closed);
        }
    }

    /// Moves the client to another pool's router, or relays it until it ends.
    async fn move_on(self, record: &mut ConnectionRecord) -> Option<Self> {
        let Self {
            client,
            subscription,
            search,
            is_leaving,
        } = self;
        let protocol = client.protocol();
        let mut parted = client.part(!is_leaving)?;
        let (pool, view) = record.listener.current_pool();
        let mut attempt = Attempt::First;
        let backend = record.assignment.as_ref().filter(|_| !is_leaving);
        if let Some(backend) = backend.and_then(|assignment| view.find(&assignment.backend.name)) {
            let (timeouts, usage) = (view.settings.timeouts, &record.proxy.usage);
            attempt = match take_over(&mut parted, backend.addresses, timeouts, usage).await {
                Ok((dialed, _permit)) => {
                    let connected = Connected {
                        client: parted.endpoint,
                        backend: dialed.endpoint,
                        address: dialed.address,
                        assignment: record.assignment.take()?,
                        unsent: &parted.state.input,
                        settings: Arc::clone(&view.settings),
                    };
                    let subscription = Subscription::new(Rc::clone(&subscription.worker), pool, 0);
                    let mut session = Session::start(connected, subscription, record);
                    drop(parted.state);
                    let closed = poll_fn(|cx| session.poll(cx, record)).await;
                    session.end(closed, record);
                    return None;
                }
                Err(TakeoverError::MaxLinks) => Attempt::Refused(Cause::MaxLinks),
                Err(TakeoverError::Denied) => Attempt::Refused(Cause::Denied),
                Err(TakeoverError::Dial(error)) if !error.is_local() => {
                    pool.report_failure(backend.live, error.blame(), &error);
                    Attempt::AfterFailure
                }
                Err(_) => Attempt::AfterFailure,
            };
        }

        let (pool, view) = record.listener.current_pool();
        if !place::suits(&view, protocol, record) {
            record.ends_as(Outcome::Closed(Closed::KeyMoved));
            close(parted, Closed::KeyMoved);
            return None;
        }
        let routers = &subscription.worker.routers;
        let mut routed = Self {
            client: RoutedClient::new(
                routers,
                (&pool, protocol),
                parted.endpoint,
                Some(parted.state),
            ),
            subscription,
            search,
            is_leaving: false,
        };
        routed.place(record, attempt);
        Some(routed)
    }
}

/// Closes cleanly if the client has had every reply that it is owed, and otherwise resets it.
fn close(parted: Parted, closed: Closed) {
    if parted.state.is_answered && (closed == Closed::Finished || parted.state.input.is_empty()) {
        parted.endpoint.finish();
    }
}
