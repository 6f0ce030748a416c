//! What one binary tells the next. It is written to a file that exists only in memory and has no name,
//! because it holds keys, values and clients' passwords.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::fd::RawFd;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::discovery::SavedAnswers;
use crate::pool::SavedPool;

/// MessagePack with named fields follows it. A new field with a default needs no new version. Any
/// other change does, and binaries of different versions then drain instead of handing over.
const HEADER: &[u8] = b"hrw-proxy hand-over 1\n";
const BUFFER_BYTES: usize = 256 << 10;
/// Far above any real state's. The decoder's own limit would take megabytes of stack.
const MAX_DEPTH: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct State<Connection> {
    /// The text of the configuration in force, which the file may no longer have.
    pub config: String,
    pub answers: SavedAnswers,
    pub pools: Vec<(String, SavedPool)>,
    /// In the configuration's order, which is how sockets bound to port 0 are told apart.
    pub ports: Vec<SavedPort>,
    pub connections: Vec<(Connection, Vec<RawFd>)>,
    pub paused_at: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub struct SavedPort {
    pub socket: RawFd,
    /// A client that has been accepted and waits for a place.
    pub held: Option<RawFd>,
}

impl<Connection: Serialize> State<Connection> {
    pub fn write(&self) -> io::Result<File> {
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, memory_file()?);
        file.write_all(HEADER)?;
        rmp_serde::encode::write_named(&mut file, self).map_err(io::Error::other)?;
        Ok(file.into_inner()?)
    }
}

impl<Connection: for<'a> Deserialize<'a>> State<Connection> {
    pub fn read(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let (mut file, mut header) = (
            BufReader::with_capacity(BUFFER_BYTES, file),
            [0; HEADER.len()],
        );
        let invalid = |problem| io::Error::new(ErrorKind::InvalidData, problem);
        file.read_exact(&mut header)?;
        if header != HEADER {
            return Err(invalid("it has another version"));
        }
        let mut decoder = rmp_serde::Deserializer::new(file);
        decoder.set_max_depth(MAX_DEPTH);
        // The decoder's own message could quote a password.
        Self::deserialize(&mut decoder).map_err(|_| invalid("it is damaged"))
    }
}

#[cfg(target_os = "linux")]
pub(super) fn memory_file() -> io::Result<File> {
    use rustix::fs::{MemfdFlags, memfd_create};
    Ok(memfd_create("hrw-proxy hand-over", MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
pub(super) fn memory_file() -> io::Result<File> {
    Err(ErrorKind::Unsupported.into())
}
