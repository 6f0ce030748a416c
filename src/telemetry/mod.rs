//! Logs and metrics: every name, label and reason is defined here, once.

pub mod access;
mod exposition;
mod key_label;
pub mod log;
mod membership;
pub mod outcome;
pub mod process;
pub mod series;
mod sink;
mod timing;

pub use exposition::{Exposition, labels};
pub use key_label::KeyLabel;
pub use membership::MembershipFingerprint;
pub use outcome::Tally;
pub use timing::Timing;
