//! Everything that happens because time has passed. One timer serves all requests, links and clients.

use std::time::Duration;

use super::budget::ALLOWANCE_BYTES;
use super::client::{Status, millis};
use super::link::{Recipient, Role};
use super::{Action, ClientId, Core, Fault, LinkId};
use crate::net::Closed;
use crate::protocol::{Cause, Failure};

/// Timeouts are looked at this often for each of their lengths, and so fire up to that part late.
const STEPS: u32 = 4;
const LONGEST_TICK: Duration = Duration::from_millis(100);
const LONGEST_SWEEP: Duration = Duration::from_secs(1);
const SPARE_LIFE_MS: u64 = 10_000;
/// For a shared link whose user and database no client has any more.
const UNUSED_LIFE_MS: u64 = 60_000;

/// A link whose oldest request has waited this long, and this many timeouts, is given up.
const STUCK_MS: u64 = 10_000;
const STUCK_TIMEOUTS: u64 = 4;
/// How long a draining proxy waits for a new client's first request, and for the rest of a request or a
/// transaction.
const DRAIN_GRACE: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

impl Core {
    /// How often to call [`tick`](Self::tick).
    pub fn tick_interval(&self) -> Duration {
        self.sweep_interval().min(LONGEST_TICK)
    }

    fn sweep_interval(&self) -> Duration {
        let settings = self.common.fleet.settings;
        let timeouts = [
            Some(settings.request_timeout),
            settings.idle_timeout,
            settings.half_close_timeout,
        ];
        let steps = timeouts
            .into_iter()
            .flatten()
            .map(|timeout| timeout / STEPS);
        steps.fold(LONGEST_SWEEP, Duration::min)
    }

    pub fn tick(&mut self, now: Duration) {
        self.common.now = now;
        self.busy.begin_period();
        for id in self.links.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.expire_requests(id);
            self.expire_link(id);
        }
        if now >= self.last_sweep + self.sweep_interval() || self.common.is_draining {
            self.last_sweep = now;
            for id in self.clients.keys().collect::<Vec<_>>() {
                self.expire_client(id);
            }
            self.workspace.shrink();
            self.common.buffers.trim();
        }
        // Reads that wait behind a slow one must not wait out its timeout and then their own.
        self.sharing
            .hurry(now.saturating_sub(self.common.fleet.settings.request_timeout / STEPS));
        self.sharing.copies.drop_stale(&self.common);
        self.common.budget.publish();
    }

    /// A shared link outlives its timeouts. On a new one, a client's next write could be overtaken by
    /// the one that timed out, when the server gets round to both.
    fn expire_requests(&mut self, id: LinkId) {
        let (now_ms, timeout_ms) = (
            millis(self.common.now),
            millis(self.common.fleet.settings.request_timeout),
        );
        while let Some(link) = self.links.get(id)
            && let Some(waiter) = link.waiters.get_mut(link.expired)
            && now_ms >= waiter.since_ms() + timeout_ms
            && !(matches!(link.role, Role::Blocking(..)) && link.held.is_none())
        {
            // A backend that is working through a queue is slow, which says nothing against it.
            let is_silent = now_ms >= link.last_active_ms + timeout_ms;
            if !link.is_open {
                self.blame(id, Fault::NotOpened);
                return self.close_link(id, Cause::Unreachable);
            }
            let (expired, role) = (*waiter, link.role);
            waiter.followed_by = None;
            if waiter.recipient != Recipient::Opening {
                waiter.recipient = Recipient::Nobody;
                if link.expired == 0 && !link.reply.is_empty() {
                    link.cut_reply(&mut self.common);
                }
            }
            link.expired += 1;
            let failure = Failure::at(Cause::Timeout, &link.name);
            if let Some(backend) = link.backend {
                (self.common.meter).replied(backend, timeout_ms.saturating_mul(1_000_000));
            }
            if is_silent {
                link.last_active_ms = now_ms;
                self.blame(id, Fault::Silent);
            }
            self.fail(expired, &failure);
            if role != Role::Shared {
                self.close_link(id, Cause::Timeout);
            }
        }
    }

    fn expire_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(id) else {
            return;
        };
        let idle_ms = millis(self.common.now).saturating_sub(link.last_active_ms);
        let (role, group, is_idle) = (link.role, link.group, link.is_idle());
        let is_abandoned =
            link.backend.is_none() && link.expired == link.waiters.len() && role == Role::Shared;
        let patience_ms =
            STUCK_MS.max(STUCK_TIMEOUTS * millis(self.common.fleet.settings.request_timeout));
        let is_stuck =
            link.expired > 0 && millis(self.common.now) >= link.waiters[0].since_ms() + patience_ms;
        let is_unused = match role {
            Role::Spare => idle_ms >= SPARE_LIFE_MS,
            _ => is_idle && idle_ms >= UNUSED_LIFE_MS && !self.links.has_clients(group),
        };
        if is_unused || is_abandoned || is_stuck {
            self.close_link(id, Cause::LinkLost);
        }
    }

    /// A blocked client's server is told that it has hung up, so that nothing is popped for it.
    pub(super) fn stop_between_requests(&mut self, id: ClientId) {
        let client = &mut self.clients[id];
        if client.is_between_requests() && client.state.stopped.is_none() {
            client.state.stop(Closed::Shutdown);
            if let Some(link) = client.state.blocked_on {
                self.links.half_close(link, &mut self.common);
            }
            self.touch(id);
        }
    }

    fn expire_client(&mut self, id: ClientId) {
        let connected = Duration::from_millis(self.clients[id].state.connected_ms);
        if self.common.is_draining && self.common.now >= connected + DRAIN_GRACE[0] {
            self.stop_between_requests(id);
        }
        let (client, common) = (&mut self.clients[id], &mut self.common);
        let (state, settings) = (&mut client.state, common.fleet.settings);
        let age = common.now.saturating_sub(connected);
        let quiet = common
            .now
            .saturating_sub(Duration::from_millis(state.last_active_ms))
            .min(age);
        if age >= LONGEST_SWEEP && !std::mem::replace(&mut state.has_keepalive, true) {
            common.effects.actions.push(Action::KeepAlive(id));
        }
        let has_passed =
            |timeout: Option<Duration>| timeout.is_some_and(|timeout| quiet >= timeout);
        // What a client that has gone left queued is carried out, but not for ever.
        if state.is_unreachable && has_passed(settings.half_close_timeout) {
            state.stop(Closed::ClientReset);
            return self.touch(id);
        }
        if state.in_flight > 0 || state.is_frozen || matches!(state.status, Status::Over(_)) {
            return;
        }
        let is_stuck = quiet >= settings.request_timeout;
        let is_ending = state.has_ended || state.stopped.is_some();
        let over =
            if is_stuck && state.charged_bytes > ALLOWANCE_BYTES && common.budget.is_nearly_spent()
            {
                Closed::OverBudget
            } else if is_ending && has_passed(settings.half_close_timeout) {
                Closed::HalfCloseTimeout
            } else if common.is_draining && quiet >= DRAIN_GRACE[1] && state.is_answered() {
                Closed::Shutdown
            } else if has_passed(settings.idle_timeout) {
                Closed::IdleTimeout
            } else {
                if is_stuck && state.write_blocked && state.status == Status::Paused {
                    // It will not read until it has written, and may write no more. Its queued requests are
                    // dropped, and it finds out why after the replies to the earlier ones.
                    let limit = common.budget.room(client.input.len()).1;
                    let mut error = Vec::new();
                    client.session.write_failure(&limit.into(), &mut error);
                    state.replies.push_ready(&error, &mut common.buffers);
                    state.stop(Closed::OverBudget);
                    common.effects.failures[limit] += 1;
                    self.touch(id);
                }
                return;
            };
        state.status = Status::Over(over);
        common.effects.clients_to_wake.push(id);
    }
}
