//! Finding a backend that will take a connection.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use crate::config::Timeouts;
use crate::net::{DialError, Dialed, Spares, dial};
use crate::pool::{Assignment, Pool};
use crate::telemetry::KeyLabel;
use crate::telemetry::outcome::{Operation, Rejected};
use crate::telemetry::process::COUNTERS;

pub struct Reached {
    pub assignment: Assignment,
    pub dialed: Dialed,
}

/// Goes down the key's ranking until a backend answers. A failed dial has sent nothing, so moving on
/// cannot repeat a request. In pinned mode the pool offers no second backend.
pub async fn reach_backend(
    pool: &Arc<Pool>,
    key: &KeyLabel,
    first_bytes: &[u8],
    timeouts: &Timeouts,
    spares: &Spares,
) -> Result<Reached, Rejected> {
    let (mut tried, began) = (Vec::new(), Instant::now());
    let (mut attempt_began, mut local) = (began, None);
    let reason = loop {
        let (assignment, addresses) = match pool.admit(key, &mut tried) {
            Ok(admitted) => admitted,
            Err(refusal) => break refusal.into(),
        };
        match dial(&addresses, first_bytes, timeouts.connect, spares).await {
            Ok(dialed) => {
                assignment.connected(attempt_began.elapsed());
                return Ok(Reached { assignment, dialed });
            }
            Err(error @ DialError::Exhausted(_)) => {
                return Err(local_error(Operation::Connect, &error));
            }
            Err(error) if error.is_local() => local = Some(local_error(Operation::Connect, &error)),
            Err(error) => pool.report_failure(&assignment.backend, error.blame(), &error),
        }
        drop(assignment);
        // Refusals come at once, so without this a dead fleet would keep the worker from other work.
        tokio::task::yield_now().await;
        attempt_began = Instant::now();
        if attempt_began - began >= timeouts.failover {
            break Rejected::NoBackend;
        }
    };
    Err(local.unwrap_or_else(|| {
        let (pool, tried, why): (_, _, &str) = (&pool.name, tried.len(), reason.into());
        tracing::warn!(
            pool,
            tried,
            reason = why,
            "reset a client: no backend could take it"
        );
        reason
    }))
}

/// Reports a shortage on this host. No backend is blamed for it.
pub fn local_error(operation: Operation, error: &dyn Display) -> Rejected {
    COUNTERS.local_errors.add(operation, 1);
    tracing::warn!(%error, "local error while serving a client");
    Rejected::LocalError
}
