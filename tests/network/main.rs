//! The built binary between real network namespaces, with packets dropped on the way. These tests need
//! root: run them with `scripts/test-network`.

#![cfg(target_os = "linux")]

#[expect(
    dead_code,
    unused_imports,
    reason = "these tests use a part of the rig"
)]
#[path = "../blackbox/rig/mod.rs"]
mod rig;

mod connecting;
mod host;
mod lab;
mod ports;
mod streams;
