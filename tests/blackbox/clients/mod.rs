//! Real client libraries and programs, before real caches.

mod examples;
mod sidecar;

use std::path::PathBuf;
use std::process::Command;

use crate::rig::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

pub fn prepared(path: &str) -> PathBuf {
    let path = in_repository(path);
    assert!(
        path.exists(),
        "{path:?} is missing: run scripts/prepare-clients"
    );
    path
}

fn python() -> Command {
    let mut command = Command::new(prepared("target/python/bin/python3"));
    command.current_dir(in_repository("examples/clients"));
    command
}

/// Caches that each hold their own name under `who`.
struct Caches([Cache; 3]);

impl Caches {
    fn redis() -> Self {
        Self(NAMES.map(|name| {
            let cache = Cache::redis();
            RedisClient(connect(cache.address)).call(&format!("SET who {name}"));
            cache
        }))
    }

    fn memcached() -> Self {
        Self(NAMES.map(|name| {
            let cache = Cache::memcached();
            MemcachedClient(connect(cache.address)).set("who", name);
            cache
        }))
    }

    fn add_to(&self, config: Config) -> Config {
        (NAMES.iter().zip(&self.0)).fold(config, |config, (name, cache)| {
            config.backend(name, cache.address)
        })
    }

    fn named(&self, name: &str) -> &Cache {
        &self.0[NAMES.iter().position(|&other| other == name).unwrap()]
    }
}
