//! The log on standard error: non-blocking and rate-limited.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use parking_lot::Mutex;
use tracing::callsite::Identifier;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::outcome::Dropped;
use super::process::COUNTERS;
use super::sink::Sink;
use crate::config::{Log, LogFormat, LogLevel};

const QUEUE_BYTES: usize = 256 << 10;

/// Writes out what is still queued when it is dropped.
pub struct LogGuard(Arc<Sink>);

impl LogGuard {
    /// Waits a little for queued lines to be written.
    pub fn flush(&self) {
        self.0.flush();
    }
}

impl Drop for LogGuard {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Makes this the process's log.
pub fn install(settings: &Log) -> io::Result<LogGuard> {
    let sink = Arc::new(Sink::new(io::stderr(), QUEUE_BYTES)?);
    let level = match settings.level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(Arc::clone(&sink));
    let lines = match settings.format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(RateLimit::default())
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .try_init()
        .map_err(io::Error::other)?;
    Ok(LogGuard(sink))
}

/// Limits each logging statement on its own, so that a flood of one message hides no other.
#[derive(Default)]
struct RateLimit(Mutex<AHashMap<Identifier, Instant>>);

impl RateLimit {
    /// Clients can cause warnings at will; only operators and backends cause the rest.
    fn burst_and_spacing(level: Level) -> (u32, Duration) {
        match level {
            Level::WARN => (20, Duration::from_secs(1)),
            _ => (200, Duration::from_millis(20)),
        }
    }
}

impl<S: Subscriber> Layer<S> for RateLimit {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let (burst, spacing) = Self::burst_and_spacing(*event.metadata().level());
        let now = Instant::now();
        let mut statements = self.0.lock();
        // Each line moves its statement's deadline one `spacing` later. Lines are dropped while the
        // deadline is a whole burst ahead of now.
        let deadline = statements.entry(event.metadata().callsite()).or_insert(now);
        let allowed = deadline.saturating_duration_since(now) < spacing * burst;
        match allowed {
            true => *deadline = now.max(*deadline) + spacing,
            false => COUNTERS.dropped_lines.add(Dropped::RateLimit, 1),
        }
        allowed
    }
}
