//! Replacing the running code with the binary on disk.
//!
//! The process executes the new binary in place, so its id stays and no supervisor has to follow it.
//! Every socket stays open across the `exec`, and a [`State`](state::State) in memory says what each is.
//! Since there is no way back from an `exec`, the new binary is first tried in child processes.
//!
//! A binary that cannot read the state is started beside this one instead, which then drains.

mod beside;
mod channel;
mod in_place;
mod process;
mod program;
mod resume;
mod state;
#[cfg(any(test, feature = "fuzzing"))]
pub mod tests;

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;

pub use channel::Predecessor;
pub use resume::{Handover, answer_check};

use super::Server;
use super::signals::StopSignals;
use super::stopping::{Next, Stage};
use crate::config::Host;
use crate::proxy::Frozen;
use crate::telemetry::process::COUNTERS;
use program::Program;

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// On the last, requests that are still in flight are answered with errors.
const FREEZE_ATTEMPTS: u32 = 3;

#[derive(Debug, thiserror::Error)]
enum UpgradeError {
    #[error("it is already stopping")]
    Stopping,
    #[error("it was told to stop")]
    ToldToStop,
    #[error(
        "{} does not resolve now, and the new binary would lack backends that this one has; mend \
         DNS, or take the name out of the file and reload", .0.without_final_dot()
    )]
    Unresolved(Host),
    #[error("cannot run {program:?}: {error}")]
    Spawn { program: PathBuf, error: io::Error },
    #[error("the new binary ended before it was ready ({status}); it said {message:?}")]
    Failed { status: ExitStatus, message: String },
    #[error("the new process ended before it was ready; its own message is above")]
    Ended,
    #[error("the new binary was not ready within {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("the binary on disk changed while it was being tried; send SIGUSR2 again")]
    Replaced,
    #[error("some connections could not be paused; send SIGUSR2 again")]
    NotPaused,
    #[error("the new binary cannot read the state of the open connections; restart instead")]
    Unreadable,
    #[error(
        "the new binary and the open connections need {needed} descriptors, and the limit is {limit}; \
         raise the hard limit, or use fewer workers"
    )]
    Descriptors { needed: u64, limit: u64 },
    #[error("cannot write down the state for the new binary: {0}")]
    State(#[from] io::Error),
    #[error(
        "the new binary cannot take over in place, and the container would end with this process, \
         which is PID 1; replace the container instead"
    )]
    InitProcess,
    #[error("the process that this one replaced is still draining pinned connections; wait for it")]
    PredecessorDrains,
}

impl Server {
    /// It does not return if the new binary takes over in place.
    pub(super) async fn upgrade(&mut self, stage: &mut Stage, stop: &mut StopSignals) -> Next {
        let upgraded = match stage {
            Stage::Serving => self.try_upgrade(stop).await,
            _ => Err(UpgradeError::Stopping),
        };
        let Err(error) = upgraded else {
            *stage = self.drain_for_successor();
            return Next::Continue;
        };
        if *stage == Stage::Serving {
            self.proxy.stop_freezing();
            self.accept();
        }
        COUNTERS.upgrade_failures.fetch_add(1, Relaxed);
        tracing::error!("no upgrade, this process serves on: {error}");
        match error {
            UpgradeError::ToldToStop => self.told_to_stop(stage),
            _ => Next::Continue,
        }
    }

    /// `Ok` means that another process has the ports. After `Err` they may be paused.
    async fn try_upgrade(&mut self, stop: &mut StopSignals) -> Result<(), UpgradeError> {
        let program = Program::find()?;
        let takes_over = match self.state(&[]).write() {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => false,
            state => unless_stopped(stop, program.can_read(&state?)).await?,
        };
        match takes_over {
            true => match self.replace_in_place(&program, stop).await? {},
            false => self.start_beside(&program, stop).await,
        }
    }

    /// Pauses the ports and every connection, and says since when. While slow requests are awaited, the
    /// other clients are served.
    async fn freeze(
        &mut self,
        stop: &mut StopSignals,
    ) -> Result<(Vec<Frozen>, SystemTime), UpgradeError> {
        for attempt in 1..=FREEZE_ATTEMPTS {
            self.pause_accepting().await;
            let since = SystemTime::now();
            if let Some(frozen) = self.proxy.freeze(attempt == FREEZE_ATTEMPTS).await {
                return Ok((frozen, since));
            }
            tracing::info!(attempt, "the upgrade waits for slow requests");
            self.accept();
            unless_stopped(stop, self.proxy.settled().map(Ok)).await?;
        }
        Err(UpgradeError::NotPaused)
    }
}

/// Dropping `work` kills the child process that it waits for.
async fn unless_stopped<T>(
    stop: &mut StopSignals,
    work: impl Future<Output = Result<T, UpgradeError>>,
) -> Result<T, UpgradeError> {
    tokio::select! {
        biased;
        () = stop.recv() => Err(UpgradeError::ToldToStop),
        result = work => result,
    }
}
