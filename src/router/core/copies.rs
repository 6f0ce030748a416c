//! Recent replies for hot keys, which answer reads while their backend would be over its cap.

use std::time::Duration;

use ahash::AHashMap;

use super::Common;
use super::sharing::{Read, Sought};
use super::versions::Stamp;

const MAX_BYTES: usize = 32 << 20;
const MAX_COPY_BYTES: usize = MAX_BYTES / 4;
const OVERHEAD_BYTES: usize = 192;

/// What has to stay the same for a reply to be used again.
#[derive(Clone, Copy)]
pub struct Validity {
    pub stamp: Stamp,
    pub epoch: u32,
    /// When the read was sent, which is before the backend looked.
    pub since: Duration,
}

struct Copy {
    read: Read,
    reply: Box<[u8]>,
    validity: Validity,
}

impl Copy {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.read.kept.request().bytes()[0].len() + self.reply.len()
    }

    fn is_fresh(&self, common: &Common) -> bool {
        self.validity.epoch == common.epoch
            && common.now < self.validity.since + common.fleet.settings.max_stale
    }
}

#[derive(Default)]
pub struct Copies {
    by_hash: AHashMap<u64, Copy>,
    bytes: usize,
}

impl Copies {
    pub fn find(&self, sought: &Sought<'_>, common: &Common) -> Option<&[u8]> {
        let copy = self.by_hash.get(&sought.hash)?;
        let is_unwritten =
            || common.budget.usage.versions.stamp(sought.key) == Some(copy.validity.stamp);
        (copy.read.is(sought) && copy.is_fresh(common) && is_unwritten()).then_some(&copy.reply)
    }

    pub fn add(&mut self, read: Read, reply: &[u8], validity: Validity) {
        self.bytes -= self.by_hash.remove(&read.hash).map_or(0, |old| old.bytes());
        if reply.len() <= MAX_COPY_BYTES && self.bytes + reply.len() <= MAX_BYTES {
            let copy = Copy {
                read,
                reply: reply.into(),
                validity,
            };
            self.bytes += copy.bytes();
            self.by_hash.insert(copy.read.hash, copy);
        }
    }

    pub fn drop_stale(&mut self, common: &Common) {
        self.by_hash.retain(|_, copy| copy.is_fresh(common));
        self.bytes = self.by_hash.values().map(Copy::bytes).sum();
    }
}
