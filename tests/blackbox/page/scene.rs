//! Long-lived connections, one hot key, and one cache that stalls for 300 ms at a time. The same four
//! caches are behind a relay and behind a pool that routes by request.

use std::io::{BufRead, BufReader};
use std::thread::sleep;
use std::time::Duration;

use crate::rig::*;

pub const HOT_KEY: &str = "viral";
/// It has the most connections to the relay, and they are idle.
pub const CROWDED_KEY: &str = "crowded";
const NAMES: [&str; 4] = ["cache-a", "cache-b", "cache-c", "cache-d"];
const STALL: Duration = Duration::from_millis(300);
const BETWEEN_STALLS: Duration = Duration::from_millis(200);

pub struct Scene {
    pub relay: Proxy,
    pub routed: Proxy,
    /// The hot key's ranking: its home, the cache that stalls, and the other two.
    pub names: Vec<String>,
    /// In the same order.
    pub caches: Vec<Cache>,
    homes: Homes,
}

impl Scene {
    /// `adjust` is given the configurations of the relay and of the routed pool, and the names.
    pub fn start(adjust: impl FnOnce([Config; 2], &[String], &[Cache]) -> [String; 2]) -> Self {
        let homes = Homes::equal(&NAMES);
        let names: Vec<_> = homes.order(HOT_KEY).into_iter().map(String::from).collect();
        let caches: Vec<_> = names.iter().map(|_| Cache::memcached()).collect();
        MemcachedClient(connect(caches[0].address)).set(HOT_KEY, [b'x'; 200]);
        // Pinned, because in bounded mode the hot key would be answered from copies.
        let routed = (Config::pinned().listener("key = 'request'")).pool("protocol = 'memcached'");
        let configs = [Config::bounded(), routed].map(|config| {
            let add = |config: Config, (name, cache): (&String, &Cache)| {
                config.backend(name, cache.address)
            };
            (names.iter().zip(&caches)).fold(config.health("interval = '1s'"), add)
        });
        let [relay, routed] = adjust(configs, &names, &caches).map(Proxy::start);
        Self {
            relay,
            routed,
            names,
            caches,
            homes,
        }
    }

    /// The clients and the stalls go on while `watch` runs.
    pub fn play(&self, watch: impl FnOnce()) {
        let mut actors: Vec<Box<dyn FnMut() + Send>> = Vec::new();
        let quiet = (self.names.iter()).map(|name| (self.homes.key_for(&[name]), 2, 50));
        for (key, reads, pause_ms) in quiet.chain([(HOT_KEY.to_owned(), 20, 20)]) {
            for stream in [self.relay.connect(&key), connect(self.routed.address)] {
                // The writes keep the reads from sharing one reply.
                let requests = format!("touch {key} 0\r\nget {key}\r\n").repeat(reads);
                let mut stream = BufReader::new(stream);
                actors.push(Box::new(move || {
                    stream.get_mut().send(&requests);
                    let lines = (&mut stream).lines().map(Result::unwrap);
                    assert_eq!(
                        lines.filter(|line| line == "END").take(reads).count(),
                        reads
                    );
                    sleep(Duration::from_millis(pause_ms));
                }));
            }
        }
        let slow: &Process = &self.caches[1];
        actors.push(Box::new(|| {
            slow.freeze();
            sleep(STALL);
            slow.thaw();
            sleep(BETWEEN_STALLS);
        }));
        under_load(actors, |_| {
            // Only now, so that they cannot crowd the others out of their homes.
            let _idle: Vec<_> = (0..60).map(|_| self.relay.connect(CROWDED_KEY)).collect();
            watch();
        });
    }
}
