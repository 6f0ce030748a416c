//! memcached's text and meta commands.

mod exchange;
mod join;
mod line;
mod one_line;
mod refusal;
mod retrieval;
mod session;
mod storage;

pub(super) use exchange::{Ending, VERSION, Verb, command, judge_opening};
pub use exchange::{Exchange, Request};
pub use join::Join;
pub(super) use join::win_flag_at;
pub(super) use join::write_failure;
pub use session::Session;
pub(super) use storage::removal;
