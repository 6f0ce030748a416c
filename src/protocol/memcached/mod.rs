//! memcached's text and meta commands.

mod exchange;
mod join;
mod line;
mod one_line;
mod refusal;
mod retrieval;
mod session;
mod storage;

#[cfg(test)]
pub(super) use exchange::{Ending, command};
pub use exchange::{Exchange, Request};
pub(super) use exchange::{VERSION, Verb, judge_opening};
pub use join::Join;
pub(super) use join::win_flag_at;
pub(super) use join::write_failure;
pub use session::Session;
pub(super) use storage::removal;
