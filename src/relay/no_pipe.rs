//! Where there is no `splice(2)`, there is never a pipe, and everything is copied.

use std::io;
use std::sync::Arc;

use super::PipeCounts;
use crate::net::Endpoint;

pub enum Pipe {}

impl Pipe {
    pub const SUPPORTED: bool = false;

    pub fn open(_: &Arc<PipeCounts>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn is_empty(&self) -> bool {
        match *self {}
    }

    pub fn fill_from(&mut self, _: &Endpoint, _: usize) -> io::Result<usize> {
        match *self {}
    }

    pub fn take_bytes(&mut self, _: usize) -> io::Result<Option<Box<[u8]>>> {
        match *self {}
    }

    pub fn drain_into(&mut self, _: &Endpoint) -> io::Result<usize> {
        match *self {}
    }
}
