//! Tests of the built binary, from outside. They share one executable to keep link time down.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports)]
mod rig;

mod rig_checks;
