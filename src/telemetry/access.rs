//! The access log: one JSON object for each connection, written when it closes.

use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Serialize, Serializer};

use super::KeyLabel;
use super::sink::Sink;
use crate::config::{AccessTarget, Log};

const QUEUE_BYTES: usize = 8 << 20;

pub struct AccessLog(Sink);

/// One connection's fields in the access log.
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
#[error("cannot open the access log {target}: {error}; check log.access and its directory")]
pub struct OpenError {
    target: AccessTarget,
    error: io::Error,
}

impl AccessLog {
    /// `None` if the settings ask for no access log.
    pub fn open(settings: &Log) -> Result<Option<Self>, OpenError> {
        let open = |target| {
            let sink = output(target).and_then(|output| Sink::new(output, QUEUE_BYTES));
            sink.map(Self).map_err(|error| OpenError {
                target: target.clone(),
                error,
            })
        };
        settings.access.as_ref().map(open).transpose()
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

fn output(target: &AccessTarget) -> io::Result<Box<dyn Write + Send>> {
    Ok(match target {
        AccessTarget::Stdout => Box::new(io::stdout()),
        AccessTarget::Stderr => Box::new(io::stderr()),
        // `/dev/stdout` cannot be opened when it is a socket, as under systemd, or another user's pipe.
        AccessTarget::File(path) if is_same_file(path, io::stdout()) => Box::new(io::stdout()),
        AccessTarget::File(path) if is_same_file(path, io::stderr()) => Box::new(io::stderr()),
        AccessTarget::File(path) => {
            let mut options = OpenOptions::new();
            // Not for everyone to read: it has client addresses, and may have keys.
            Box::new(options.append(true).create(true).mode(0o640).open(path)?)
        }
    })
}

fn is_same_file(path: &Path, stream: impl AsFd) -> bool {
    let identity = |file: Metadata| (file.dev(), file.ino());
    let stream = stream.as_fd().try_clone_to_owned().map(File::from);
    match (path.metadata(), stream.and_then(|file| file.metadata())) {
        (Ok(named), Ok(open)) => identity(named) == identity(open),
        _ => false,
    }
}
