//! The task that deletes replaced values, and puts backends back in service. It runs on the main
//! thread while the journal has anything in it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Failover;
use super::deleter::{DeleteError, Deleter};
use super::journal::{Standing, Written};
use crate::pool::Pool;
use crate::protocol::hash_of;

const INTERVAL: Duration = Duration::from_millis(100);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
pub(super) const BATCH_KEYS: usize = 1000;
/// The longest that the pool's requests wait for the last keys of a backend that is coming back.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub(super) async fn run(pool: Weak<Pool>) {
    loop {
        sleep(INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        let view = pool.view();
        pool.failover_plan(&view);
        if !pool.failover.is_settled() {
            continue;
        }
        let names = {
            let mut journal = pool.failover.journal.lock();
            let names = journal.tidy(|name| view.find(name).is_some());
            if names.is_empty() {
                return pool.failover.has_cleaner.store(false, SeqCst);
            }
            names
        };
        let cleaned = join_all(names.iter().map(|name| clean(&pool, name))).await;
        let mut has_failed = false;
        // One at a time, since each pauses the pool.
        for (name, cleaned) in names.iter().zip(cleaned) {
            let result = match cleaned {
                Ok(Some(deleter)) if pool.failover.is_settled() => {
                    bring_back(&pool, name, deleter).await
                }
                other => other.map(drop),
            };
            if let Err(error) = result {
                tracing::warn!(
                    pool = pool.name, backend = &**name, %error,
                    "cannot delete the keys that were written elsewhere; until that works, or the backend \
                     is removed, it is not used where it could serve them"
                );
                has_failed = true;
            }
        }
        if has_failed {
            sleep(AFTER_FAILURE).await;
        }
    }
}

/// Deletes until it has caught up. Returns its connections if the backend is waiting to come back.
async fn clean(pool: &Arc<Pool>, name: &Arc<str>) -> Result<Option<Deleter>, DeleteError> {
    let (view, is_covered) = (pool.view(), pool.failover.is_covered(name));
    let backend = view
        .find(name)
        .filter(|backend| backend.up && !(is_covered && backend.draining));
    let Some((backend, routing)) = backend.zip(view.settings.routing) else {
        return Ok(None);
    };
    let mut deleter = Deleter::new(routing.protocol, backend.addresses, view.settings.timeouts);
    while delete_batch(pool, name, &mut deleter).await? {
        tokio::task::yield_now().await;
    }
    Ok(is_covered.then_some(deleter))
}

/// Returns whether there may be more.
async fn delete_batch(
    pool: &Arc<Pool>,
    name: &str,
    deleter: &mut Deleter,
) -> Result<bool, DeleteError> {
    let view = pool.view();
    let (covered, own) = (
        pool.failover_plan(&view).covered,
        view.find(name).map(|backend| backend.index),
    );
    let standing = |written: &Written| {
        let (key, ranking) = (hash_of(&written.key), view.ranking());
        let serves = |index: &usize| Some(*index) == own || covered.get(*index) != Some(&true);
        match ranking.home(key) {
            home if home == own => Standing::Home,
            Some(home) if serves(&home) => Standing::Neither,
            _ if ranking
                .rank(key)
                .iter()
                .map(|ranked| ranked.index)
                .find(serves)
                == own =>
            {
                Standing::StandIn
            }
            _ => Standing::Neither,
        }
    };
    let (keys, has_more) = pool
        .failover
        .journal
        .lock()
        .next_batch(name, BATCH_KEYS, standing);
    let latest = pool.failover.journal.lock().latest_writer.clone();
    let kept = deleter.delete(&keys, &latest).await?;
    if kept > 0 {
        tracing::warn!(
            pool = pool.name,
            backend = name,
            keys = kept,
            "left keys that their writer may neither delete nor set"
        );
    }
    pool.failover.journal.lock().confirm(name);
    Ok(has_more)
}

async fn bring_back(pool: &Arc<Pool>, name: &str, mut deleter: Deleter) -> Result<(), DeleteError> {
    let failover = &pool.failover;
    let _pause = Pause::begin(failover);
    let finish = async {
        while !failover.uncover(name) {
            delete_batch(pool, name, &mut deleter).await?;
            tokio::task::yield_now().await;
        }
        Ok::<_, DeleteError>(())
    };
    timeout(LONGEST_PAUSE, finish)
        .await
        .map_err(|_| DeleteError::TimedOut)??;
    tracing::info!(
        pool = pool.name,
        backend = name,
        "backend serves its keys again"
    );
    Ok(())
}

/// While it lasts, no worker sends a request to the pool, so no key is added to the journal.
struct Pause<'a>(&'a Failover);

impl<'a> Pause<'a> {
    fn begin(failover: &'a Failover) -> Self {
        failover.is_paused.store(true, SeqCst);
        // Waits for the workers that were sending already.
        drop(failover.sending.write());
        Self(failover)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.is_paused.store(false, SeqCst);
    }
}
