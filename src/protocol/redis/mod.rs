//! Redis and Valkey: RESP2, RESP3 and inline commands.

mod commands;
mod connection;
mod forward;
mod inline;
mod join;
mod keys;
mod link;
mod reply;
mod request;
mod resp;
mod scan;
mod session;
mod split;
mod transaction;

pub use join::Join;
pub(super) use link::{RECHECK, judge, judge_opening, opening};
pub use reply::Replies;
pub(super) use resp::write_failure;
pub use session::{Session, Workspace};
