//! Host names and SRV records: looking them up, and the members that the answers give a pool.
//!
//! A [`Round`] asks the [`Resolver`] for the names of a configuration. The [`DnsCache`] takes in its
//! [`Answers`] and makes each pool's [`MemberList`], which is all that the data path sees.

mod answer;
mod cache;
mod loops;
mod members;
mod name_servers;
mod once;
mod progress;
mod resolv_conf;
mod resolver;
mod round;
mod saved;
mod system;

pub use answer::Answers;
pub use cache::DnsCache;
pub use members::MemberList;
pub use once::{member_list_now, members_now};
pub use resolver::Resolver;
pub use round::{Round, Scope};
pub use saved::SavedAnswers;
