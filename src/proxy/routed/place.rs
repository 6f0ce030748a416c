//! Where a routed connection's requests go.

use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use super::Routed;
use crate::placement::{BackendId, Mode, Refusal};
use crate::pool::{Assignment, Pool, View};
use crate::protocol::{Cause, Protocol};
use crate::proxy::record::ConnectionRecord;
use crate::router::Placement;
use crate::telemetry::KeyLabel;

/// How many of a pool's connections may move home in a second. A move costs the client nothing.
const MOVES_PER_SECOND: u32 = 1000;
const FIRST_LOOK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attempt {
    First,
    /// Its backend cannot be reached, and has been sent nothing.
    AfterFailure,
    /// The requests that it has queued are to fail.
    Refused(Cause),
}

/// The search for a backend that answers, as the relay makes it when it dials.
#[derive(Default)]
pub struct Search {
    /// The last is the connection's present backend.
    tried: Vec<BackendId>,
    failing_since: Option<Instant>,
}

impl Search {
    pub fn succeeded(&mut self) {
        if self.failing_since.take().is_some() {
            self.tried.drain(..self.tried.len().saturating_sub(1));
        }
    }
}

/// Whether the pool can serve a client that came with this protocol, and with or without a key.
pub fn suits(view: &View, protocol: Protocol, record: &ConnectionRecord) -> bool {
    (view.settings.routing).is_some_and(|routing| {
        routing.protocol == protocol && routing.by_request == record.key.is_none()
    })
}

impl Routed {
    /// Moves a connection that is away to its key's home, once that has room.
    pub(super) fn poll_homeward(&mut self, cx: &mut Context<'_>, record: &mut ConnectionRecord) {
        while let Some(assignment) = record
            .assignment
            .as_ref()
            .filter(|assignment| assignment.is_away())
        {
            let timer = self
                .homeward
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(FIRST_LOOK)));
            if timer.as_mut().poll(cx).is_pending() {
                return;
            }
            let now = Instant::now();
            let claim = match self.client.has_own_link() {
                true => Err(FIRST_LOOK),
                false => assignment.claim_rebalance(MOVES_PER_SECOND, now),
            };
            timer
                .as_mut()
                .reset((now + claim.err().unwrap_or(FIRST_LOOK)).into());
            if claim.is_ok() {
                record.assignment = None;
                self.place(record, Attempt::First);
            }
        }
        self.homeward = None;
    }

    pub(super) fn place(&mut self, record: &mut ConnectionRecord, attempt: Attempt) {
        let (pool, view) = record.listener.current_pool();
        if !Arc::ptr_eq(&pool, self.client.pool()) || !suits(&view, self.client.protocol(), record)
        {
            self.is_leaving = true;
            return self.client.release();
        }
        let refused = |cause, key: &KeyLabel| Placement::Refused {
            cause,
            home: view.home(key.hash).map_or(0, |home| home.index as u32),
        };
        let placement = match (&record.key, attempt) {
            (None, _) => Placement::ByRequest,
            (Some(key), Attempt::Refused(cause)) => refused(cause, key),
            (Some(key), _) => {
                let kept = record
                    .assignment
                    .take()
                    .filter(|_| attempt == Attempt::First);
                let kept = kept.and_then(|assignment| keep(assignment, &pool, &view, key));
                match kept.map_or_else(
                    || {
                        self.search
                            .get_or_insert_default()
                            .admit(&pool, &view, key, attempt)
                    },
                    Ok,
                ) {
                    Ok(assignment) => {
                        match view.find(&record.assignment.insert(assignment).backend.name) {
                            Some(backend) => Placement::On(backend.index as u32),
                            // It was picked under a newer view, so the router will ask again.
                            None => return,
                        }
                    }
                    Err(cause) => refused(cause, key),
                }
            }
        };
        self.client.place(&view, placement);
    }
}

/// The assignment, if its backend should go on serving the key. A bounded pool's connection leaves a
/// backend that drains. A pinned pool's has nowhere else to go, and stays as a relayed one would.
fn keep(
    mut assignment: Assignment,
    pool: &Arc<Pool>,
    view: &View,
    key: &KeyLabel,
) -> Option<Assignment> {
    let (backend, home) = (
        view.find(&assignment.backend.name)?,
        view.home(key.hash)?.index,
    );
    let may_stay = match view.settings.rules.mode {
        Mode::Pinned => backend.index == home,
        Mode::Bounded => !backend.draining,
    };
    match backend.index == home {
        true => assignment.set_at_home(),
        false => assignment.set_away(Some(home)),
    }
    (may_stay && backend.up && Arc::ptr_eq(pool, &assignment.pool)).then_some(assignment)
}

impl Search {
    fn admit(
        &mut self,
        pool: &Arc<Pool>,
        view: &View,
        key: &KeyLabel,
        attempt: Attempt,
    ) -> Result<Assignment, Cause> {
        if attempt == Attempt::First {
            *self = Self::default();
        } else if self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            >= view.settings.timeouts.failover
        {
            return Err(Cause::NoBackend);
        }
        let (assignment, _) =
            pool.admit(key, &mut self.tried)
                .map_err(|refusal| match refusal {
                    Refusal::NoBackend => Cause::NoBackend,
                    Refusal::HomeDown => Cause::HomeDown,
                    Refusal::HomeDraining => Cause::HomeDraining,
                    Refusal::HomeFull => Cause::HomeFull,
                })?;
        assignment.backend.connections.add(assignment.placement, 1);
        Ok(assignment)
    }
}
