//! The stages between being told to stop and exiting.

use std::sync::atomic::Ordering::Relaxed;

use sd_notify::NotifyState;
use tokio::time::Instant;

use super::port::Port;
use super::{Server, notify_systemd};

/// Whether the process may go on.
#[must_use]
#[derive(PartialEq, Eq)]
pub enum Next {
    Continue,
    Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Serving,
    /// Not ready, but accepting until this time, for load balancers that are slow to notice.
    Leaving(Instant),
    /// Not accepting. Connections still open at this time are closed.
    Draining(Instant),
}

impl Server {
    /// The first signal begins a drain, and the second ends it.
    pub(super) fn told_to_stop(&self, stage: &mut Stage) -> Next {
        let open = self.proxy.limiter.counts().open;
        if self.proxy.draining.swap(true, Relaxed) {
            tracing::warn!(open, "told to stop again; closing open connections");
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
    pub(super) fn advance(&mut self, stage: Stage) -> Option<Stage> {
        let (now, open) = (Instant::now(), || self.proxy.limiter.counts().open);
        match stage {
            Stage::Leaving(until) if now >= until => return Some(self.stop_accepting()),
            Stage::Draining(_) if self.acceptors.is_empty() && open() == 0 => {
                return None;
            }
            Stage::Draining(until) if now >= until => {
                tracing::warn!(
                    open = open(),
                    "drain_timeout has passed; closing open connections"
                );
                return None;
            }
            _ => {}
        }
        Some(stage)
    }

    /// Begins the drain of a process whose ports another process now serves.
    pub(super) fn drain_for_successor(&mut self) -> Stage {
        self.is_replaced = true;
        self.close_admin();
        self.stop_accepting()
    }

    fn stop_accepting(&mut self) -> Stage {
        (std::mem::take(&mut self.ports).into_values()).for_each(Port::close);
        self.acceptors.close();
        self.proxy.drain();
        Stage::Draining(Instant::now() + self.config.process.drain_timeout)
    }
}
