//! What the router does about the keys that a request names: it counts them, shares their reads, and
//! makes their writes known.

use super::Placement;
use super::dispatch::Dispatch;
use super::sharing::{GatheringId, Read, Sought};
use super::versions::Version;
use crate::placement::{Heat, KeyHash};
use crate::protocol::{CacheKey, Cause, Dispatcher, Failure, Found, Join, KeyRead, Request, Scope};

/// A request with more keys counts as a write to every key, which is cheaper.
const MAX_WRITTEN_KEYS: usize = 256;

fn bit(routing_key: KeyHash) -> u64 {
    1 << (routing_key.get() >> 58)
}

impl Dispatch<'_> {
    fn uses_copies(&self) -> bool {
        !self.common.fleet.settings.max_stale.is_zero()
            && self.state.placement == Some(Placement::ByRequest)
    }

    #[inline]
    pub(super) fn note_read(&mut self, backend: usize, key: CacheKey<'_>) -> KeyRead {
        let CacheKey {
            text,
            whole: key,
            routing_key,
        } = key;
        self.common.meter.counts.reads += 1;
        self.reads |= bit(routing_key);
        let heat = self.common.meter.ask(backend, key, text);
        KeyRead {
            key,
            routing_key,
            heat,
        }
    }

    pub(super) fn note_write(&mut self, backend: usize, key: CacheKey<'_>, scope: Scope) {
        let CacheKey {
            text,
            whole: key,
            routing_key,
        } = key;
        self.common.meter.counts.writes += 1;
        self.common.meter.ask(backend, key, text);
        let version = Version::of(if scope == Scope::Key {
            key
        } else {
            routing_key
        });
        self.note_version(Some(backend), version);

        let fleet = &self.common.fleet;
        if fleet.layout.is_failing_over() && self.failure.is_none() {
            let passed_over = fleet.layout.passed_over(routing_key);
            if !passed_over.is_empty()
                && !(fleet.remember)(self.identity(), text, backend, &passed_over)
            {
                self.failure = Some(Failure::at(
                    Cause::FailoverFull,
                    &fleet.servers[passed_over[0]].name,
                ));
            }
        }
    }

    /// Without a `backend`, it holds for whatever is sent in this step.
    pub(super) fn note_version(&mut self, backend: Option<usize>, version: Version) {
        if self.uses_copies() {
            let written = &mut self.common.written;
            match written.len() {
                ..MAX_WRITTEN_KEYS => written.push((backend, version)),
                _ => written[0] = (None, Version::ALL),
            }
        }
    }

    /// Sends the gatherings that the client is in and that its next request must not overtake.
    #[inline]
    pub(super) fn send_own_gatherings(&mut self, must_go: impl Fn(GatheringId, &Read) -> bool) {
        let Some(gatherings) = self
            .state
            .replies
            .gatherings()
            .filter(|own| !own.is_empty())
        else {
            return;
        };
        gatherings.retain(
            |&id| match self.sharing.unsent_read(id).map(|read| must_go(id, read)) {
                Some(true) => {
                    self.sharing.send(id, self.links, self.common);
                    false
                }
                stays => stays.is_some(),
            },
        );
    }

    /// Answers a read from a copy, adds it to a gathering, or sends it.
    pub(super) fn share_read(
        &mut self,
        backend: usize,
        key: KeyRead,
        found: Found,
        request: Request<'_>,
        join: Join,
    ) {
        let (group, connected_ms) = (self.state.group, self.state.connected_ms);
        let link = self.check(backend);
        let link = match link.and_then(|()| self.links.shared(group, backend, self.common)) {
            Ok(link) => link,
            Err(failure) => return self.fail(failure, join),
        };
        // A new client's own request has to show that it needs no password.
        let is_open = match self.links.get(link) {
            Some(link) if !link.needs_recheck(connected_ms, self.common) => link.is_open,
            _ => return self.send_plain(backend, request, Some(found), join),
        };
        let hash = request.hash_with(self.links.identity_hash(group) ^ backend as u64, key);
        let by_request = self.connection_backend().is_none();
        let sought = Sought {
            is_kept: key.heat >= Heat::Keep && self.uses_copies(),
            may_wait: key.heat == Heat::Wait && by_request,
            hash,
            group,
            backend,
            request,
            key,
            found,
        };
        // An earlier read that is still on its way could see a later write than the copy has.
        if key.heat >= Heat::Copy
            && sought.is_kept
            && is_open
            && !self.state.replies.awaits_read(bit(key.routing_key))
            && let Some(copy) =
                (self.sharing.copies).find(&sought, self.links.identity(group), self.common)
        {
            let (reply, meter) = (self.common.buffers.copy_of(copy), &mut self.common.meter);
            meter.found(found.count(self.common.protocol, copy));
            meter.counts.copied += 1;
            meter.spare(backend);
            self.state
                .replies
                .push(Some(Ok(reply)), join, &mut self.common.buffers);
            return;
        }

        let gathering = self
            .sharing
            .gathering_for(&sought, self.links, self.common.now);
        // A client's reads keep their order within a routing key, or within a connection that has one.
        self.send_own_gatherings(|id, read| {
            Some(id) != gathering && (!by_request || read.key.routing_key == key.routing_key)
        });
        let Some(gathering) = gathering else {
            if let Some(number) = self.send_on(link, request, Some(found), join) {
                self.sharing.note_sent(hash, link, number);
            }
            return;
        };
        let slot = self
            .state
            .replies
            .push(None, join, &mut self.common.buffers);
        self.state.in_flight += 1;
        if let Some(own) = self
            .state
            .replies
            .gatherings()
            .filter(|own| !own.contains(&gathering))
        {
            own.push(gathering);
        }
        if self.sharing.join(gathering, self.id, slot) > 1 {
            self.common.meter.counts.shared += 1;
            self.common.meter.spare(backend);
        }
    }
}
