//! Serving requests over links that a worker's clients share.
//!
//! [`core`] decides everything and does no I/O. The other files are its driver: a task for each client
//! and each link reads into it, and one task for the pool runs it and writes. That task is woken by the
//! first reader and so runs after all that were ready, which makes one write of many requests.

mod client;
mod core;
mod driver;
mod link;
mod saved;
mod seen;
mod takeover;

#[cfg(feature = "fuzzing")]
pub use self::core::tests;
pub use self::core::{LinkPermit, Placement, Status, Usage};
pub use client::{Parted, RoutedClient};
pub use driver::Routers;
pub use saved::SavedClient;
pub use takeover::{TakeoverError, take_over};
