//! A TCP load balancer for cache fleets: weighted rendezvous hashing with bounded loads.
//!
//! [`placement`] is the library's interface, and builds with no runtime when the default `proxy`
//! feature is off. The other modules are the binary's own parts and may change in any release.

// Each module uses only those above it.
pub mod placement;

#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod simulate;

#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod key;

#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod protocol;

#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod config;

#[cfg(feature = "proxy")]
mod telemetry;

#[cfg(feature = "proxy")]
mod net;

#[cfg(feature = "proxy")]
mod discovery;

#[cfg(feature = "proxy")]
mod pool;

#[cfg(feature = "proxy")]
mod relay;

#[cfg(feature = "proxy")]
mod router;

#[cfg(feature = "proxy")]
mod proxy;

#[cfg(feature = "proxy")]
mod admin;

#[cfg(feature = "proxy")]
mod server;

#[cfg(feature = "proxy")]
mod demo;

#[cfg(feature = "proxy")]
mod prune;

#[cfg(feature = "proxy")]
#[doc(hidden)]
pub mod cli;

/// The unit tests' models and invariants, for the targets in fuzz/.
#[cfg(feature = "fuzzing")]
pub mod fuzzing {
    pub use crate::protocol::tests::invariants::{any_replies, any_requests, any_saved_session};
    pub use crate::router::tests::{dialogue, simulation};
    pub use crate::server::tests::any_state;
}
