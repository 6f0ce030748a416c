//! What a process that stops in the middle of a failover does with its journal.
//!
//! The next process knows nothing of it. So every key in it is deleted now, from its home and from its
//! stand-in, which costs misses but leaves no value that could come back after it has been replaced.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::cleaner::BATCH_KEYS;
use super::deleter::{DeleteError, Deleter};
use super::journal::Written;
use crate::pool::Pool;
use crate::protocol::Identity;

impl Pool {
    /// Call it once no request is served any more.
    pub async fn empty_journal(&self, patience: Duration) {
        let (records, latest) = {
            let mut journal = self.failover.journal.lock();
            (journal.take_all(), journal.latest_writer.clone())
        };
        let with_keys = records.iter().filter(|(_, keys)| !keys.is_empty());
        let deletions = with_keys.map(async |(name, keys)| {
            let deleted = timeout(patience, self.delete_all(name, keys, &latest)).await;
            if let Err(error) = deleted.unwrap_or(Err(DeleteError::TimedOut)) {
                tracing::error!(
                    pool = self.name, backend = &**name, keys = keys.len(), %error,
                    "stopping without having deleted the values that were replaced elsewhere; flush this \
                     backend, or restart it empty, before it serves again"
                );
            }
        });
        join_all(deletions).await;
    }

    async fn delete_all(
        &self,
        name: &str,
        keys: &[Arc<Written>],
        latest: &Identity,
    ) -> Result<(), DeleteError> {
        let view = self.view();
        let Some((backend, routing)) = view.find(name).zip(view.settings.routing) else {
            return Ok(());
        };
        let mut deleter = Deleter::new(routing.protocol, backend.addresses, view.settings.timeouts);
        for batch in keys.chunks(BATCH_KEYS) {
            deleter.delete(batch, latest).await?;
        }
        Ok(())
    }
}
