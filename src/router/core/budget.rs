//! The limits on queued bytes and on links, which all workers share.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use crossbeam_utils::CachePadded;

use super::copies::AllCopies;
use super::versions::Versions;
use crate::config::Limits;
use crate::protocol::Cause;

/// What a client may always hold of requests, and again of replies, however full the process is. It
/// keeps ordinary clients working beside greedy ones.
pub const ALLOWANCE_BYTES: usize = 64 << 10;
/// A worker adds to the shared total only in steps this large, so that small requests never write it.
const PUBLISH_BYTES: isize = 256 << 10;

/// The process's limits, and how much of them is in use.
#[derive(Default)]
pub struct Usage {
    max_request_bytes: AtomicUsize,
    max_client_bytes: AtomicUsize,
    max_queued_bytes: AtomicUsize,
    max_links: AtomicUsize,
    queued_bytes: CachePadded<AtomicIsize>,
    links: CachePadded<AtomicUsize>,
    pub(super) versions: LazyLock<Versions>,
    pub(super) copies: CachePadded<AllCopies>,
}

/// One backend connection's part of `max_links`, until it is dropped.
pub struct LinkPermit(Arc<Usage>);

impl Usage {
    pub fn set_limits(&self, limits: &Limits, max_links: usize) {
        self.max_request_bytes
            .store(limits.max_request_bytes, Relaxed);
        self.max_client_bytes
            .store(limits.max_client_bytes, Relaxed);
        self.max_queued_bytes
            .store(limits.max_queued_bytes, Relaxed);
        self.max_links.store(max_links, Relaxed);
    }

    pub fn max_links(&self) -> usize {
        self.max_links.load(Relaxed)
    }

    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Relaxed).max(0) as usize
    }

    pub fn links(&self) -> usize {
        self.links.load(Relaxed)
    }

    /// The last quarter is only for `shared` links, so that blocked clients cannot cut everyone off.
    pub(super) fn link_limit(&self, shared: bool) -> usize {
        self.max_links() - if shared { 0 } else { self.max_links() / 4 }
    }

    pub fn permit_link(self: &Arc<Self>, shared: bool) -> Option<LinkPermit> {
        let most = self.link_limit(shared);
        let taken = (self.links).fetch_update(Relaxed, Relaxed, |links| {
            (links < most).then_some(links + 1)
        });
        taken.ok().map(|_| LinkPermit(Arc::clone(self)))
    }
}

impl Drop for LinkPermit {
    fn drop(&mut self) {
        self.0.links.fetch_sub(1, Relaxed);
    }
}

/// One core's view of the [`Usage`].
pub struct Budget {
    pub usage: Arc<Usage>,
    charged_bytes: isize,
    published_bytes: isize,
}

impl Budget {
    pub fn new(usage: Arc<Usage>) -> Self {
        Self {
            usage,
            charged_bytes: 0,
            published_bytes: 0,
        }
    }

    /// Records that something which held `charged` bytes now holds `held`.
    pub fn charge(&mut self, charged: &mut usize, held: usize) {
        self.charged_bytes += held as isize - std::mem::replace(charged, held) as isize;
        if (self.charged_bytes - self.published_bytes).abs() >= PUBLISH_BYTES {
            self.publish();
        }
    }

    pub fn publish(&mut self) {
        let change = self.charged_bytes - self.published_bytes;
        self.usage.queued_bytes.fetch_add(change, Relaxed);
        self.published_bytes = self.charged_bytes;
    }

    fn free_bytes(&self) -> usize {
        let limit = self.usage.max_queued_bytes.load(Relaxed);
        limit.saturating_sub(self.usage.queued_bytes())
    }

    pub fn is_nearly_spent(&self) -> bool {
        self.free_bytes() <= self.usage.max_queued_bytes.load(Relaxed) / 3
    }

    /// The most that a client's requests, or its replies, may grow to from `held` bytes, and the limit
    /// that says so.
    pub fn room(&self, held: usize) -> (usize, Cause) {
        let client = self.usage.max_client_bytes.load(Relaxed);
        // The last quarter is kept for clients that hold little, so that greedy ones fail first.
        let (limit, free) = (self.usage.max_queued_bytes.load(Relaxed), self.free_bytes());
        let greedy = held + free.saturating_sub(limit / 4);
        let process = greedy
            .max((held + free).min(limit / 64))
            .max(ALLOWANCE_BYTES);
        match client <= process {
            true => (client, Cause::MaxClientBytes),
            false => (process, Cause::MaxQueuedBytes),
        }
    }

    /// Whether a client that holds `held` bytes may have `more`, or else the limit that it would pass.
    #[inline]
    pub fn allows(&self, held: usize, more: usize) -> Result<(), Cause> {
        if held + more <= ALLOWANCE_BYTES.min(self.usage.max_client_bytes.load(Relaxed)) {
            return Ok(());
        }
        let (room, limit) = self.room(held);
        (held + more <= room).then_some(()).ok_or(limit)
    }

    pub fn request_room(&self, held: usize) -> (usize, Cause) {
        match (self.usage.max_request_bytes.load(Relaxed), self.room(held)) {
            (request, (room, _)) if request <= room => (request, Cause::MaxRequestBytes),
            (_, room) => room,
        }
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.charged_bytes = 0;
        self.publish();
    }
}
