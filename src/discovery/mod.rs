//! Host names and SRV records: looking them up, and the members that the answers give a pool.

mod cache;
mod lookup;

pub use cache::{DnsCache, MemberList};
pub use lookup::{Answers, look_up};
