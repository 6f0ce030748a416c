//! What the black-box tests share, on blocking sockets and threads. Anything that goes wrong panics,
//! every wait ends after [`PATIENCE`], and everything started is stopped when it is dropped.
//!
//! ```ignore
//! let backend = Mock::named("a");
//! let proxy = Proxy::start(Config::bounded().backend("a", backend.address));
//! let mut client = proxy.connect("user:42");
//! assert_eq!(client.line(), "a");
//! proxy.wait_for_metric("hrw_backend_active_connections", &[("backend", "a")], 1.0);
//! ```

mod address;
mod browser;
mod cache;
mod config;
mod dns;
mod fleet;
mod http;
mod launch;
mod load;
mod metrics;
mod mock;
mod process;
mod proxy;
mod wait;
mod wire;

pub use address::{free_address, own_ip};
pub use browser::Browser;
pub use cache::{Cache, CacheClient, MemcachedClient, RedisClient};
pub use config::Config;
pub use dns::Dns;
pub use fleet::{Homes, NamedFleet};
pub use http::{Response, http_get};
pub use launch::{Launch, binary};
pub use load::under_load;
pub use metrics::{Labels, Metrics};
pub use mock::{BlackHole, Manual, Mock, echo, refusing};
pub use process::{
    Finished, Process, forbid_descriptors, in_repository, limit_descriptors, program, run, setting,
};
pub use proxy::Proxy;
pub use rustix::process::Signal;
pub use wait::{PATIENCE, assert_no_stall, eventually, eventually_eq, eventually_some};
pub use wire::{
    Ending, Wire, assert_same_bytes, connect, header, seeded_bytes, try_connect, uninterrupted,
};
