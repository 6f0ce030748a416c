//! The probe that knows no protocol.
//!
//! The kernel completes a connect even for a server that is frozen or full, so the probe also looks at
//! what the server does next. A running server answers a FIN with its own, and a full one hangs up
//! first. Some healthy servers never answer a FIN, so silence counts only against one that has before.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::failure::Failure;
use crate::config;
use crate::net::{DialError, Endpoint, dial_fresh};
use crate::pool::view::BackendView;

/// How long a probe stays open to see whether the server hangs up on it.
const HOLD: Duration = Duration::from_millis(250);
/// A server that has never answered a FIN is waited for on only one probe in this many.
const WAIT_EVERY: u8 = 8;
const MAX_READ_BYTES: usize = 256;

/// What probes have learned about the server at a backend's address.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct CloseBehavior {
    /// It has answered a probe with a FIN or with bytes.
    answers: bool,
    /// It hung up on a probe, and has yet to let one stay open.
    hangs_up: bool,
    probes: u8,
}

/// With `prompted`, clients are being hung up on, and the probe waits to see whether it is too.
pub async fn ask(
    backend: BackendView<'_>,
    settings: &config::Pool,
    habits: &mut CloseBehavior,
    prompted: bool,
) -> Result<(), Failure> {
    let result = connect_and_close(backend, settings, habits, prompted).await;
    match &result {
        // The server has gone, and the next one at this address may behave differently.
        Err(Failure::Dial(DialError::Failed(error)))
            if error.kind() == ErrorKind::ConnectionRefused =>
        {
            *habits = CloseBehavior::default();
        }
        Err(failure) => habits.hangs_up |= failure.is_hang_up(),
        Ok(()) => habits.hangs_up &= !backend.up,
    }
    result
}

async fn connect_and_close(
    backend: BackendView<'_>,
    settings: &config::Pool,
    habits: &mut CloseBehavior,
    prompted: bool,
) -> Result<(), Failure> {
    let (limit, mut preamble) = (settings.health.timeout, settings.preamble);
    preamble.header = None;
    let first_bytes = preamble.before(&[], &[], None);
    let endpoint = dial_fresh(backend.addresses, &first_bytes, limit)
        .await?
        .endpoint;
    let mut said = Vec::new();
    if prompted || habits.hangs_up {
        let hung_up = timeout(limit.min(HOLD), read_more(&endpoint, &mut said)).await == Ok(false);
        Failure::check_full(&said)?;
        // A server may rightly close after a greeting, or after a PROXY header that names no client.
        if hung_up && !preamble.proxy_protocol {
            return Err(Failure::HungUp);
        }
    }

    // If the server has reset the connection already, the read below finds that out.
    let _ = endpoint.socket().shutdown(Shutdown::Write);
    let waits = habits.answers || habits.probes.is_multiple_of(WAIT_EVERY);
    habits.probes = habits.probes.wrapping_add(1);
    if waits && said.is_empty() {
        match timeout(limit, read_more(&endpoint, &mut said)).await {
            Ok(_) => {
                habits.answers = true;
                Failure::check_full(&said)?;
            }
            Err(_) if habits.answers => return Err(Failure::Frozen),
            Err(_) => {}
        }
    }
    endpoint.finish();
    Ok(())
}

/// Appends one read to `said`, or returns false if the server has closed or reset the connection.
pub async fn read_more(endpoint: &Endpoint, said: &mut Vec<u8>) -> bool {
    let mut buffer = [0; MAX_READ_BYTES];
    let length = poll_fn(|cx| endpoint.poll_recv(cx, &mut buffer))
        .await
        .unwrap_or(0);
    said.extend_from_slice(&buffer[..length]);
    length > 0
}

impl CloseBehavior {
    /// Whether the next probe will last as long as the server takes to answer, and no longer.
    pub fn times_the_server(self, prompted: bool) -> bool {
        self.answers && !self.hangs_up && !prompted
    }
}
