//! The proxy's own placement code, run over a trace with model caches behind it.

mod access_log;
mod chart;
mod meter;
mod replay;
mod request_model;
mod request_workload;
mod trace;
mod workload;

pub use access_log::{AccessLog, AccessLogError};
pub use chart::{Bar, chart};
pub use meter::{Meter, Reading, Usage};
pub use replay::{Change, Outcome, Scenario};
pub use request_model::{CopyRules, Request, RequestModel, RequestOutcome, busiest};
pub use request_workload::{Drawn, RequestWorkload, arrivals};
pub use trace::{Event, Trace};
pub use workload::Workload;

/// The most connections in a trace, which is held in memory.
pub const MAX_CONNECTIONS: usize = 20_000_000;
