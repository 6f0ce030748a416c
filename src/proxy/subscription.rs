//! How an open connection learns that its key may have a new home.
//!
//! A busy connection compares one number whenever it runs. An idle one is woken to do the same.

use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use ahash::AHashMap;
use slab::Slab;

use super::Listener;
use super::worker::WorkerState;
use crate::pool::{Pool, View};

/// Each woken connection reads every backend of its pool, so others get a turn after this many.
const WAKE_BATCH: usize = 16;

const NO_SLOT: u32 = u32::MAX;

/// A connection's interest in the pool that serves its listener.
pub struct Subscription {
    pub worker: Rc<WorkerState>,
    pool: Arc<Pool>,
    /// The `homes_generation` that the connection has been checked against. Only its low half is kept,
    /// because every idle connection pays for the size of this struct.
    checked: u32,
    /// Its place among the pool's wakers, from the first [`Self::poll_change`] on.
    slot: u32,
}

impl Subscription {
    /// `checked` is the `homes_generation` of a view from [`Listener::current_pool`] that was taken
    /// before the connection was given its backend. With 0, the first poll reports a change.
    pub fn new(worker: Rc<WorkerState>, pool: Arc<Pool>, checked: u64) -> Self {
        Self {
            worker,
            pool,
            checked: checked as u32,
            slot: NO_SLOT,
        }
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    /// One atomic load.
    pub fn is_current(&self) -> bool {
        self.pool.homes_generation() as u32 == self.checked
    }

    /// The view to check the connection against, if homes may have changed since the last call. The
    /// task is woken after the next change. Every call must come from the same task.
    pub fn poll_change(&mut self, waker: &Waker, listener: &Listener) -> Option<Arc<View>> {
        let mut changed = None;
        loop {
            if self.slot == NO_SLOT {
                let mut subscribers = self.worker.subscribers.borrow_mut();
                self.slot = subscribers.add(&self.pool, waker.clone());
            }
            // This comes after subscribing, so a change is either seen here or wakes the task.
            if self.is_current() {
                return changed;
            }
            let (pool, view) = listener.current_pool();
            if !Arc::ptr_eq(&pool, &self.pool) {
                self.unsubscribe();
                self.pool = pool;
            }
            self.checked = view.homes_generation as u32;
            changed = Some(view);
        }
    }

    fn unsubscribe(&mut self) {
        let slot = std::mem::replace(&mut self.slot, NO_SLOT);
        self.worker.needs_upkeep.notify_one();
        if slot != NO_SLOT {
            self.worker
                .subscribers
                .borrow_mut()
                .remove(&self.pool, slot);
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.unsubscribe();
    }
}

/// The wakers of one worker's connections, by pool.
#[derive(Default)]
pub struct Subscribers(AHashMap<*const Pool, PoolSubscribers>);

struct PoolSubscribers {
    pool: Arc<Pool>,
    /// The `homes_generation` for which they were last woken.
    woken_for: u64,
    wakers: Slab<Waker>,
}

impl Subscribers {
    fn add(&mut self, pool: &Arc<Pool>, waker: Waker) -> u32 {
        let new = || PoolSubscribers {
            pool: Arc::clone(pool),
            woken_for: pool.homes_generation(),
            wakers: Slab::new(),
        };
        let subscribers = self.0.entry(Arc::as_ptr(pool)).or_insert_with(new);
        subscribers.wakers.insert(waker) as u32
    }

    fn remove(&mut self, pool: &Arc<Pool>, slot: u32) {
        if let Some(subscribers) = self.0.get_mut(&Arc::as_ptr(pool)) {
            subscribers.wakers.try_remove(slot as usize);
        }
    }

    /// The wakers of every pool whose homes may have changed since the last call.
    pub(super) fn outdated(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for subscribers in self.0.values_mut() {
            let generation = subscribers.pool.homes_generation();
            if std::mem::replace(&mut subscribers.woken_for, generation) != generation {
                wakers.extend(subscribers.wakers.iter().map(|(_, waker)| waker.clone()));
            }
        }
        wakers
    }

    pub(super) fn wake_all(&self) {
        let wakers = self.0.values().flat_map(|subscribers| &subscribers.wakers);
        wakers.for_each(|(_, waker)| waker.wake_by_ref());
    }

    /// Lets a retired pool be freed once its last connection has ended.
    pub(super) fn forget_unused_pools(&mut self) {
        self.0
            .retain(|_, subscribers| !subscribers.wakers.is_empty());
    }
}

pub(super) async fn wake_in_batches(wakers: Vec<Waker>) {
    for batch in wakers.chunks(WAKE_BATCH) {
        batch.iter().for_each(Waker::wake_by_ref);
        tokio::task::yield_now().await;
    }
}
