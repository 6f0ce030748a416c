//! Logs and metrics: every name, label and reason is defined here, once.

pub mod access;
mod key_label;
pub mod log;
mod membership;
pub mod outcome;
pub mod process;
mod scrape;
pub mod series;
mod sink;
mod timing;

pub use key_label::KeyLabel;
pub use membership::{MembershipFingerprint, resolved_addresses};
pub use outcome::Tally;
pub use scrape::{Labels, Scrape};
pub use timing::Timing;
