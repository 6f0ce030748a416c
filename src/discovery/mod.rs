//! Host names and SRV records: looking them up, and the members that the answers give a pool.

mod cache;
mod lookup;
mod once;

pub use cache::{DnsCache, MemberList};
pub use lookup::{Answers, look_up};
pub use once::members_now;
