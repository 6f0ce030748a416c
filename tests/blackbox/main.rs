//! Tests of the built binary, from outside. They share one executable to keep link time down.

#![cfg(target_os = "linux")]

#[allow(dead_code, unused_imports)]
mod rig;

mod configuration;
mod crowds;
mod exposition;
mod failover;
mod real_caches;
mod rig_checks;
mod routing_header;
mod shares;
mod stream;
