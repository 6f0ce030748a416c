//! Redis and Valkey: RESP2, RESP3 and inline commands.

mod call;
mod commands;
mod connection;
mod forward;
mod inline;
mod join;
mod keys;
mod link;
mod login;
mod queued;
mod reply;
mod request;
mod resp;
mod scan;
mod session;
mod split;
mod transaction;
mod version;

pub use join::Join;
pub(super) use link::{RECHECK, judge, judge_opening, opening};
pub(super) use reply::count_found;
pub use reply::{Elements, Replies, integer, string};
pub use resp::command;
pub(super) use resp::failure;
pub use session::{Session, Workspace};
