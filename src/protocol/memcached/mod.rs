//! memcached's text and meta commands.

mod exchange;
mod join;
mod line;
mod session;
mod storage;

pub use exchange::{Exchange, Request};
pub(super) use exchange::{VERSION, judge_opening};
pub use join::Join;
pub(super) use join::write_failure;
pub use session::Session;
