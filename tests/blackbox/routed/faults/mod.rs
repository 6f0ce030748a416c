//! What clients see of the router when something goes wrong: with a request, a backend, another
//! client or the configuration.

mod bad_requests;
mod blocking;
mod changes;
mod configuration;
mod connection_keys;
mod damage;
mod defaults;
mod endings;
mod failover;
mod framing;
mod health;
mod limits;
mod links;
mod logins;
mod outages;
pub(super) mod protocol;
mod records;
pub(super) mod site;
mod volume;

use protocol::{BOTH, Calls, Protocol, Protocol::*, resp};
use site::{FAILED, QUEUED, Scripted, Site, has, one_worker, wait_until_read};
