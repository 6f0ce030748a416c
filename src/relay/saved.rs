//! A relay in the form in which another process takes it over.

use std::io;

use enum_map::EnumMap;
use serde::{Deserialize, Serialize};

use super::flow::{Flow, SavedFlow};
use super::{Relay, Scratch};
use crate::net::{Direction, Endpoint};

#[derive(Serialize, Deserialize)]
pub struct SavedRelay {
    to_backend: SavedFlow,
    to_client: SavedFlow,
    failed: Option<Direction>,
    stopped_first: Option<Direction>,
}

impl Relay {
    /// Also returns the client's socket and the backend's. What the pipes hold moves to memory.
    pub fn save(self, scratch: &mut Scratch) -> io::Result<(SavedRelay, [Endpoint; 2])> {
        let [to_backend, to_client] = self.flows.into_array();
        let saved = SavedRelay {
            to_backend: to_backend.save(scratch)?,
            to_client: to_client.save(scratch)?,
            failed: self.failed,
            stopped_first: self.stopped_first,
        };
        Ok((saved, self.sources.into_array()))
    }

    pub fn restore(saved: SavedRelay, ends: [Endpoint; 2]) -> Self {
        Self {
            sources: EnumMap::from_array(ends),
            flows: EnumMap::from_array([saved.to_backend, saved.to_client].map(Flow::restore)),
            failed: saved.failed,
            stopped_first: saved.stopped_first,
        }
    }
}
