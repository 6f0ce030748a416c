//! The directions of a connection, and the ways in which it ends. The names are metric labels.

use enum_map::Enum;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

/// Which way bytes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    ToBackend,
    ToClient,
}

/// Why a connection ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Closed {
    Finished,
    ClientReset,
    BackendReset,
    IdleTimeout,
    HalfCloseTimeout,
    KeyMoved,
    Rebalanced,
    OverBudget,
    Shutdown,
}
