//! A connection that leaves its router: for another pool's, or for a backend connection of its own.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;

use super::Routed;
use super::place::Attempt;
use crate::protocol::Cause;
use crate::proxy::record::ConnectionRecord;
use crate::proxy::session::{Connected, Session};
use crate::proxy::subscription::Subscription;
use crate::router::{TakeoverError, take_over};

impl Routed {
    /// Returns the connection if it is routed again. One that is relayed has ended by then.
    pub(super) async fn leave(self, record: &mut ConnectionRecord) -> Option<Self> {
        let worker = Rc::clone(&self.subscription.worker);
        drop(self.subscription);
        let mut parted = self.client.part(!self.is_leaving)?;
        let (pool, view) = record.listener.current_pool();
        let assignment = record.assignment.as_ref().filter(|_| !self.is_leaving);
        let Some(backend) = assignment.and_then(|assignment| view.find(&assignment.backend.name))
        else {
            return Self::join(worker, record, parted, self.search, Attempt::First);
        };
        let (timeouts, usage) = (view.settings.timeouts, &record.proxy.usage);
        let attempt = match take_over(&mut parted, backend.addresses, timeouts, usage).await {
            Ok((dialed, _permit)) => {
                let connected = Connected {
                    client: parted.endpoint,
                    backend: dialed.endpoint,
                    address: dialed.address,
                    assignment: record.assignment.take()?,
                    unsent: &parted.state.input,
                    settings: Arc::clone(&view.settings),
                };
                let mut session =
                    Session::start(connected, Subscription::new(worker, pool, 0), record);
                drop((parted.state, view));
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
        Self::join(worker, record, parted, self.search, attempt)
    }
}
