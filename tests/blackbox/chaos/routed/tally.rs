//! How often each counter was raised, by the caches' own account. Only one request names each.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use crate::rig::{Cache, Wire, connect};
use crate::routed::Protocol::{self, Memcached, Redis};

/// For each counter, its value in each process that has been seen to hold it.
#[derive(Default)]
pub struct Tally(HashMap<String, HashMap<u32, u64>>);

impl Tally {
    /// Reads the counters from a running cache.
    pub fn read(&mut self, protocol: Protocol, cache: &Cache, counters: &[String]) {
        let mut stream = BufReader::new(connect(cache.address));
        for counters in counters.chunks(500) {
            let requests = counters.iter().map(|name| match protocol {
                Redis => format!("GET {name}\r\n"),
                Memcached => format!("mg {name} v\r\n"),
            });
            stream.get_mut().send(requests.collect::<String>());
            let mut lines = (&mut stream).lines();
            let mut line = || lines.next().expect("a line").expect("a reply");
            for name in counters {
                if line() != protocol.either("$-1", "EN") {
                    let values = self.0.entry(name.clone()).or_default();
                    values.insert(cache.pid(), line().parse().expect("a number"));
                }
            }
        }
    }

    pub fn times_raised(&self, counter: &str) -> u64 {
        (self.0.get(counter)).map_or(0, |values| values.values().sum())
    }
}
