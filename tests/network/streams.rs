//! Partitions and loss in the middle of a stream.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use crate::lab::{BACKEND_A, Lab};
use crate::rig::{Config, Ending, Manual, Proxy, Wire, eventually_eq, seeded_bytes};

const RELAYS: [&str; 2] = ["relay = 'copy'", "relay = 'splice'"];

/// One connection through the proxy, whose two ends the test plays.
struct Scene {
    proxy: Proxy,
    idle_descriptors: usize,
    client: TcpStream,
    backend: TcpStream,
    lab: Lab,
}

#[derive(Clone, Copy)]
enum Side {
    Client,
    Backend,
}

impl Scene {
    fn new(config: Config) -> Self {
        let lab = Lab::new();
        let server = lab.backends.within(|| Manual::start_at(BACKEND_A));
        let proxy = lab.start_proxy(&config.backend("a", BACKEND_A));
        let idle_descriptors = proxy.open_descriptors();
        let (mut client, mut backend) = (proxy.connect("key"), server.accept());
        backend.send("hello");
        client.expect_bytes("hello");
        Self {
            proxy,
            idle_descriptors,
            client,
            backend,
            lab,
        }
    }

    /// The port that this side's packets go through.
    fn port(&self, side: Side) -> SocketAddr {
        match side {
            Side::Client => self.proxy.address,
            Side::Backend => BACKEND_A,
        }
    }

    /// Cuts one side off, and gives the other.
    fn cut_off(&mut self, side: Side) -> &mut TcpStream {
        self.lab.partition(self.port(side));
        match side {
            Side::Client => &mut self.backend,
            Side::Backend => &mut self.client,
        }
    }

    #[track_caller]
    fn expect_freed(&self, reason: &str) {
        let closed = "hrw_pool_closed_connections_total";
        self.proxy
            .wait_for_metric(closed, &[("reason", reason)], 1.0);
        self.proxy.wait_until_idle();
        eventually_eq("descriptors over the idle count", 0, || {
            self.proxy
                .open_descriptors()
                .saturating_sub(self.idle_descriptors)
        });
    }

    /// Streams both ways. `halfway` runs between the two halves, and `meanwhile` during the second.
    fn exchange(&self, length: usize, halfway: impl FnOnce(), meanwhile: impl FnOnce()) {
        let streams = [seeded_bytes(1, length), seeded_bytes(2, length)];
        let ends = [&self.client, &self.backend].map(|end| end.try_clone().expect("clone"));
        thread::scope(|scope| {
            for (mut end, expected) in ends.into_iter().zip(streams.iter().rev()) {
                scope.spawn(move || end.expect_rest(expected, Ending::Eof));
            }
            let senders = || [&self.client, &self.backend].into_iter().zip(&streams);
            for (mut end, stream) in senders() {
                end.write_all(&stream[..length / 2]).expect("send");
            }
            halfway();
            for (mut end, stream) in senders() {
                scope.spawn(move || {
                    end.write_all(&stream[length / 2..]).expect("send");
                    end.finish();
                });
            }
            meanwhile();
        });
        self.expect_freed("finished");
    }
}

const SIDES: [(Side, &str); 2] = [
    (Side::Client, "client_reset"),
    (Side::Backend, "backend_reset"),
];

fn quick_keepalive() -> Config {
    Config::bounded().pool("keepalive = '1s'")
}

/// Each case mostly waits for the kernel's timers, so they run side by side.
fn in_parallel<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for case in cases {
            scope.spawn(|| test(case));
        }
    });
}

#[test]
fn a_short_partition_heals_with_the_stream_intact() {
    let cases = RELAYS.map(|relay| SIDES.map(|(side, _)| (relay, side)));
    in_parallel(cases.into_iter().flatten(), |(relay, side)| {
        let scene = Scene::new(Config::bounded().process(relay));
        let partition = || scene.lab.partition(scene.port(side));
        scene.exchange(16 << 20, partition, || {
            // The fault's length: several retransmissions, and past the proxy's first check.
            thread::sleep(Duration::from_millis(1500));
            scene.lab.wait_for_drops(1);
            scene.lab.heal();
        });
    });
}

#[test]
fn streams_are_whole_under_packet_loss() {
    in_parallel(RELAYS, |relay| {
        let scene = Scene::new(Config::bounded().process(relay));
        for (side, _) in SIDES {
            (scene.lab).drop_packets(scene.port(side), "numgen random mod 100 < 3");
        }
        scene.exchange(2 << 20, || {}, || {});
        scene.lab.wait_for_drops(100);
    });
}

#[test]
fn keepalive_frees_an_idle_connection_whose_peer_has_vanished() {
    in_parallel(SIDES, |(side, reason)| {
        let mut scene = Scene::new(quick_keepalive());
        scene.cut_off(side).expect_reset();
        scene.expect_freed(reason);
    });
}

/// The kernel sends no keepalive probe while it has bytes to deliver.
#[test]
fn a_peer_that_vanishes_with_bytes_unacknowledged_is_dropped_too() {
    // A new connection, and one that has been idle for long enough to have no timer.
    let cases = [0, 2].map(|idle_seconds| SIDES.map(|side| (idle_seconds, side)));
    in_parallel(
        cases.into_iter().flatten(),
        |(idle_seconds, (side, reason))| {
            let mut scene = Scene::new(quick_keepalive());
            thread::sleep(Duration::from_secs(idle_seconds));
            let survivor = scene.cut_off(side);
            survivor.send("never acknowledged");
            survivor.expect_reset();
            scene.expect_freed(reason);
        },
    );
}

#[test]
fn a_peer_that_vanishes_behind_a_closed_window_is_dropped_too() {
    in_parallel(RELAYS, |relay| {
        let mut scene = Scene::new(quick_keepalive().process(relay));
        fill(&scene.backend);
        scene.cut_off(Side::Client).expect_reset();
        scene.expect_freed("client_reset");
    });
}

#[test]
fn keepalive_spares_a_peer_that_is_there_but_does_not_read() {
    let mut scene = Scene::new(quick_keepalive());
    let length = fill(&scene.backend);
    // Well past the five seconds in which a vanished peer is dropped.
    thread::sleep(Duration::from_secs(12));
    scene.backend.finish();
    scene.client.expect_rest(vec![0; length], Ending::Eof);
}

#[test]
fn deadlines_free_a_partitioned_connection_without_keepalive() {
    let config = Config::bounded().pool("keepalive = 'off'");
    let mut scene = Scene::new(config.clone().pool("idle_timeout = '2s'"));
    scene.cut_off(Side::Backend).expect_close();
    scene.expect_freed("idle_timeout");

    let mut scene = Scene::new(config.pool("half_close_timeout = '500ms'"));
    let client = scene.cut_off(Side::Backend);
    client.send("a last request");
    client.finish();
    client.expect_reset();
    scene.expect_freed("half_close_timeout");
}

/// Sends zeros until every buffer on the way is full, and says how many.
fn fill(mut sender: &TcpStream) -> usize {
    sender
        .set_write_timeout(Some(Duration::from_millis(500)))
        .expect("set a timeout");
    std::iter::from_fn(|| sender.write(&[0; 64 << 10]).ok()).sum()
}
