//! Recent replies for hot keys, which answer reads while their backend would be over its cap.
//!
//! A copy that one worker makes serves them all, so a write costs the backend one more read and not one
//! for each worker. Each also keeps the copies that it uses, and takes the lock only when it has none.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::Common;
use super::sharing::{Read, Sought};
use super::versions::Stamp;
use crate::protocol::{Identity, KeptRead, KeyRead};

const MAX_BYTES: usize = 64 << 20;
const MAX_COPY_BYTES: usize = 8 << 20;
const OVERHEAD_BYTES: usize = 256;

/// What has to stay the same for a reply to be used again.
pub struct Validity {
    stamp: Stamp,
    fleet: u64,
    identity: Identity,
    /// Counted from when the read was sent, which is before the backend looked.
    until: Duration,
}

impl Validity {
    /// For a read that is about to be sent. `None` while its key may be being written.
    pub fn now(key: KeyRead, identity: &Identity, common: &Common) -> Option<Self> {
        Some(Self {
            stamp: common.budget.usage.versions.stamp(key)?,
            fleet: common.fleet.id,
            identity: identity.clone(),
            until: common.now.saturating_add(common.fleet.settings.max_stale),
        })
    }
}

struct Copy {
    read: KeptRead,
    reply: Box<[u8]>,
    validity: Validity,
    /// What all copies hold. This one's bytes are part of it until the last worker has let go.
    total_bytes: Arc<AtomicUsize>,
}

fn bytes(read: &KeptRead, reply: &[u8]) -> usize {
    OVERHEAD_BYTES + read.request().bytes()[0].len() + reply.len()
}

impl Drop for Copy {
    fn drop(&mut self) {
        (self.total_bytes).fetch_sub(bytes(&self.read, &self.reply), Relaxed);
    }
}

/// The process's latest copy of each read.
#[derive(Default)]
pub struct AllCopies {
    latest: Mutex<Copies>,
    bytes: Arc<AtomicUsize>,
}

/// By the hash of the read and its fleet.
#[derive(Default)]
pub struct Copies(AHashMap<u64, Arc<Copy>>);

impl Copies {
    pub fn find(
        &mut self,
        sought: &Sought<'_>,
        identity: &Identity,
        common: &Common,
    ) -> Option<&[u8]> {
        let (usage, hash) = (&common.budget.usage, sought.hash ^ common.fleet.id);
        let stamp = usage.versions.stamp(sought.key)?;
        let serves = |copy: &&Arc<Copy>| {
            let valid = &copy.validity;
            (valid.stamp, valid.fleet, &valid.identity) == (stamp, common.fleet.id, identity)
                && common.now < valid.until
                && copy.read.request() == sought.request
        };
        if self.0.get(&hash).filter(serves).is_none() {
            self.0.remove(&hash);
            let latest = Arc::clone(usage.copies.latest.lock().0.get(&hash).filter(serves)?);
            self.0.insert(hash, latest);
        }
        Some(&self.0.get(&hash)?.reply)
    }

    pub fn add(&mut self, read: Read, reply: &[u8], validity: Validity, common: &Common) {
        let (all, hash) = (&common.budget.usage.copies, read.hash ^ validity.fleet);
        self.0.remove(&hash);
        let bytes = bytes(&read.kept, reply);
        let with_this = |total| Some(total + bytes).filter(|&total| total <= MAX_BYTES);
        if reply.len() <= MAX_COPY_BYTES
            && all.bytes.fetch_update(Relaxed, Relaxed, with_this).is_ok()
        {
            let copy = Arc::new(Copy {
                read: read.kept,
                reply: reply.into(),
                validity,
                total_bytes: Arc::clone(&all.bytes),
            });
            self.0.insert(hash, Arc::clone(&copy));
            // Bound to a name, so that it is freed after the lock has been given back.
            let _replaced = all.latest.lock().0.insert(hash, copy);
        }
    }

    pub fn drop_stale(&mut self, common: &Common) {
        let drop_from =
            |copies: &mut Self| copies.0.retain(|_, copy| common.now < copy.validity.until);
        drop_from(self);
        let all = &common.budget.usage.copies;
        if all.bytes.load(Relaxed) > 0 {
            drop_from(&mut all.latest.lock());
        }
    }
}
