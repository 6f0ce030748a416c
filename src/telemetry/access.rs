//! The access log: one JSON object for each connection, written when it closes.

use std::fs::OpenOptions;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};

use super::KeyLabel;
use super::sink::Sink;
use crate::config::Log;

const QUEUE_BYTES: usize = 8 << 20;

pub struct AccessLog(Sink);

/// What became of one connection.
#[derive(Serialize)]
pub struct Entry<'a> {
    pub listener: &'a str,
    pub client: SocketAddr,
    pub pool: &'a str,
    pub key: Option<KeyLabel>,
    pub backend: Option<&'a str>,
    pub placed: Option<&'static str>,
    pub bytes_to_backend: u64,
    pub bytes_to_client: u64,
    pub closed: &'static str,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(serialize_with = "rfc3339")]
    time: SystemTime,
    start_us: u64,
    duration_us: u64,
    #[serde(flatten)]
    entry: Entry<'a>,
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_rfc3339_micros(*time))
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open the access log {}: {error}; check log.access and its directory", .path.display())]
pub struct OpenError {
    path: PathBuf,
    error: io::Error,
}

impl AccessLog {
    /// `None` if the settings ask for no access log.
    pub fn open(settings: &Log) -> Result<Option<Self>, OpenError> {
        let open = |path: &Path| {
            Self::append_to(path).map_err(|error| OpenError {
                path: path.into(),
                error,
            })
        };
        settings.access.as_deref().map(open).transpose()
    }

    /// Appends to the file at `path`, or to standard output if the path is `stdout`.
    fn append_to(path: &Path) -> io::Result<Self> {
        if path == Path::new("stdout") {
            return Sink::new(io::stdout(), QUEUE_BYTES).map(Self);
        }
        // Not for everyone to read: it has client addresses, and may have keys.
        let file = OpenOptions::new()
            .append(true)
            .create(true)
            .mode(0o640)
            .open(path)?;
        Sink::new(file, QUEUE_BYTES).map(Self)
    }

    pub fn write(&self, entry: Entry<'_>, duration: Duration) {
        let time = SystemTime::now().max(UNIX_EPOCH);
        let end = time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let line = Line {
            time,
            start_us: end.saturating_sub(duration).as_micros() as u64,
            duration_us: duration.as_micros() as u64,
            entry,
        };
        let mut bytes = Vec::with_capacity(384);
        if serde_json::to_writer(&mut bytes, &line).is_ok() {
            bytes.push(b'\n');
            self.0.push(&bytes);
        }
    }

    /// Waits a little for queued lines to be written.
    pub fn flush(&self) {
        self.0.flush();
    }
}
