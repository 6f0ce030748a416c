//! Stopping all the connections of a process, for an upgrade or an exit.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Proxy;
use super::frozen::{Frozen, Thaw};
use super::order::Order;

const CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// How long the frozen wait for the rest, counted from when the last of them stopped.
const PATIENCE: Duration = Duration::from_millis(250);
const LAST_PATIENCE: Duration = Duration::from_secs(1);
/// The default `request_timeout`.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);
/// More than a connection takes to close by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

impl Proxy {
    /// Stops every connection. Accepting must have stopped.
    ///
    /// If some wait long for a reply, the others go on and the result is `None`. The slow ones then
    /// freeze as their replies come, until the next call or [`Self::stop_freezing`]. On the `last` call
    /// they are answered with errors instead.
    pub async fn freeze(&self, last: bool) -> Option<Vec<Frozen>> {
        self.frozen.lock().get_or_insert_default();
        let patience = if last { LAST_PATIENCE } else { PATIENCE };
        let is_complete = self.wait_until_frozen(Order::Freeze, patience).await
            || (last && self.wait_until_frozen(Order::FreezeNow, patience).await);
        self.give_order(Order::Serve);
        if is_complete {
            self.give_up_unconfirmed_writes().await;
            return self.frozen.lock().take();
        }
        let frozen = self.frozen.lock().replace(Vec::new());
        (frozen.into_iter().flatten()).for_each(|it| it.thaw(Thaw::Resume));
        None
    }

    /// Waits for the slow connections that [`Self::freeze`] has left freezing.
    pub async fn settled(&self) {
        wait_until(SETTLE_TIMEOUT, || Arc::strong_count(&self.settling) == 1).await;
    }

    pub fn stop_freezing(&self) {
        let frozen = self.frozen.lock().take();
        (frozen.into_iter().flatten()).for_each(|it| it.thaw(Thaw::Resume));
    }

    async fn wait_until_frozen(&self, order: Order, patience: Duration) -> bool {
        self.give_order(order);
        let running = || {
            let frozen = self.frozen.lock().as_ref().map_or(0, Vec::len);
            self.limiter.counts().open.saturating_sub(frozen as u64)
        };
        while let before @ 1.. = running() {
            if !wait_until(patience, || running() < before).await {
                return false;
            }
        }
        true
    }

    /// Closes each routed client when it is next between requests.
    pub fn drain(&self) {
        self.workers.iter().for_each(|worker| worker.drain());
    }

    /// Ends every connection: cleanly if it is between exchanges, and otherwise with a reset.
    pub async fn close_connections(&self) {
        self.give_order(Order::Close);
        wait_until(CLOSE_TIMEOUT, || self.limiter.counts().open == 0).await;
        self.give_up_unconfirmed_writes().await;
    }

    /// Links do not outlive the process, so the writes that are stuck on them have to be in the pools'
    /// journals before those are saved or emptied.
    async fn give_up_unconfirmed_writes(&self) {
        let token = Arc::new(());
        (self.workers.iter()).for_each(|worker| worker.give_up_unconfirmed_writes(&token));
        wait_until(CLOSE_TIMEOUT, || Arc::strong_count(&token) == 1).await;
    }

    fn give_order(&self, order: Order) {
        self.workers.iter().for_each(|worker| worker.order(order));
    }
}

async fn wait_until(limit: Duration, condition: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(CHECK_INTERVAL).await;
    }
    true
}
