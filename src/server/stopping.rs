//! The stages between being told to stop and exiting.

use std::sync::atomic::Ordering::Relaxed;

use sd_notify::NotifyState;
use tokio::time::Instant;

use super::apply::Next;
use super::channel::UpgradeChannel;
use super::{Server, notify_systemd};
use crate::proxy::Stop;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Serving,
    /// Not ready, but accepting until this time, for load balancers that are slow to notice.
    Leaving(Instant),
    /// Not accepting. Connections still open at this time are reset.
    Draining(Instant),
}

impl Server {
    /// The first signal begins a drain, and the second ends it.
    pub(super) fn told_to_stop(&self, stage: &mut Stage) -> Next {
        let open = self.proxy.limiter.counts().open;
        if self.proxy.draining.swap(true, Relaxed) {
            tracing::warn!(open, "told to stop again; resetting open connections");
            return Next::Exit;
        }
        tracing::info!(open, "draining; a second signal stops at once");
        if *stage == Stage::Serving {
            notify_systemd(&[NotifyState::Stopping]);
            *stage = Stage::Leaving(Instant::now() + self.config.process.drain_delay);
        }
        Next::Continue
    }

    /// Does what is due, and returns the next stage, or `None` when the drain is over.
    pub(super) fn advance(&mut self, stage: Stage, has_successor: bool) -> Option<Stage> {
        let (now, open) = (Instant::now(), || self.proxy.limiter.counts().open);
        // An older process hears of the newest one's reloads only through this one.
        let is_needed = has_successor
            && self
                .predecessor
                .as_ref()
                .is_some_and(UpgradeChannel::is_open);
        match stage {
            Stage::Leaving(until) if now >= until => return Some(self.stop_accepting(Stop::Close)),
            Stage::Draining(_) if self.acceptors.is_empty() && open() == 0 && !is_needed => {
                return None;
            }
            Stage::Draining(until) if now >= until => {
                tracing::warn!(
                    open = open(),
                    "drain_timeout has passed; resetting open connections"
                );
                return None;
            }
            _ => {}
        }
        Some(stage)
    }

    pub(super) fn stop_accepting(&mut self, how: Stop) -> Stage {
        std::mem::take(&mut self.ports)
            .into_values()
            .for_each(|port| port.stop(how));
        self.acceptors.close();
        if how == Stop::HandOver {
            self.close_admin();
        }
        Stage::Draining(Instant::now() + self.config.process.drain_timeout)
    }
}
