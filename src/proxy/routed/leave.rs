//! A connection that leaves its router: for another pool's, or for a backend connection of its own.

use std::rc::Rc;
use std::sync::Arc;

use super::Routed;
use super::place::Attempt;
use crate::protocol::Cause;
use crate::proxy::order::Order;
use crate::proxy::record::ConnectionRecord;
use crate::proxy::session::{Connected, Session};
use crate::proxy::subscription::Subscription;
use crate::router::{LinkPermit, TakeoverError, take_over};

pub enum Left {
    Routed(Routed),
    Relayed(Session, LinkPermit),
}

impl Routed {
    /// `None` if it has been closed.
    pub(super) async fn leave(self, record: &mut ConnectionRecord) -> Option<Left> {
        let worker = Rc::clone(&self.subscription.worker);
        drop(self.subscription);
        let mut parted = self.client.part(!self.is_leaving)?;
        let (pool, view) = record.listener.current_pool();
        let assignment = record.assignment.as_ref().filter(|_| !self.is_leaving);
        let Some(backend) = assignment.and_then(|assignment| view.find(&assignment.backend.name))
        else {
            return Self::join(worker, record, parted, self.search, Attempt::First)
                .map(Left::Routed);
        };
        let (timeouts, usage) = (view.settings.timeouts, &record.proxy.usage);
        let taken = tokio::select! {
            biased;
            taken = take_over(&mut parted, backend.addresses, timeouts, usage) => taken.map_err(Some),
            () = worker.orders.wait_for(|order| order == Order::FreezeNow) => Err(None),
        };
        let attempt = match taken {
            Ok((dialed, permit)) => {
                let connected = Connected {
                    client: parted.endpoint,
                    backend: dialed.endpoint,
                    address: dialed.address,
                    assignment: record.assignment.take()?,
                    unsent: &parted.state.input,
                    settings: Arc::clone(&view.settings),
                };
                let session = Session::start(connected, Subscription::new(worker, pool, 0), record);
                return Some(Left::Relayed(session, permit));
            }
            Err(None) => Attempt::First,
            Err(Some(TakeoverError::MaxLinks)) => Attempt::Refused(Cause::MaxLinks),
            Err(Some(TakeoverError::Denied)) => Attempt::Refused(Cause::Denied),
            Err(Some(TakeoverError::Dial(error))) if !error.is_local() => {
                pool.report_failure(backend.live, error.blame(), &error);
                Attempt::AfterFailure
            }
            Err(_) => Attempt::AfterFailure,
        };
        Self::join(worker, record, parted, self.search, attempt).map(Left::Routed)
    }
}
