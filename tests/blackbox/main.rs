//! Tests of the built binary, from outside. They share one executable to keep link time down.

#![cfg(target_os = "linux")]

mod rig;

mod chaos;
mod clients;
mod configuration;
mod crowds;
mod demo;
mod deploy;
mod discovery;
mod drain;
mod exposition;
mod failover;
mod handbook;
mod health;
mod homecoming;
mod key_sources;
mod limits;
mod logs;
mod manual;
mod page;
mod parsers;
mod pinned;
mod real_caches;
mod reload;
mod replicas;
mod rig_checks;
mod routed;
mod routing_header;
mod shares;
mod shortages;
mod signals;
mod stream;
mod tools;
mod upgrade;
