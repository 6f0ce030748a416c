//! What the server tells every connection of a worker to do, for an upgrade or an exit.

use std::cell::Cell;

use tokio::sync::Notify;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Serve,
    /// Stop at the first point where the connection's state can be saved.
    Freeze,
    /// The same, but answer the requests that are still in flight with errors.
    FreezeNow,
    Close,
}

/// A connection that has a subscription is woken through that, and the others wait here.
#[derive(Default)]
pub struct Orders {
    current: Cell<Order>,
    changed: Notify,
}

impl Orders {
    pub fn get(&self) -> Order {
        self.current.get()
    }

    pub fn set(&self, order: Order) {
        self.current.set(order);
        self.changed.notify_waiters();
    }

    pub async fn wait_for(&self, is_awaited: impl Fn(Order) -> bool) {
        while !is_awaited(self.get()) {
            self.changed.notified().await;
        }
    }

    /// Cancels `work` if it is still waiting when connections are to stop being served.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            result = work => Some(result),
            () = self.wait_for(|order| order != Order::Serve) => None,
        }
    }
}
